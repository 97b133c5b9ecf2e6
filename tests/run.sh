#!/usr/bin/env bash
# Installs what is missing, builds, lints and runs every test.
#
#   tests/run.sh [PYTEST_ARG...]                     against the static binary
#   tests/run.sh sanitize [PYTEST_ARG...]            with the address and undefined-behaviour
#   tests/run.sh sanitize-threads [PYTEST_ARG...]    or thread sanitizers, and without the linters
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
source packaging/tools.sh

preset=release
if [[ ${1:-} == sanitize || ${1:-} == sanitize-threads ]]; then
  preset=$1
  export TRUN_SEEDS=${TRUN_SEEDS:-1-500} # The simulators are far slower in such a build.
  shift
fi
export TRUN_BUILD=$PWD/build/$preset

# Downloads and tests that wait leave the cores idle, so each runs beside other work.
packaging/setup.sh compile
packaging/setup.sh test &
installing=$!
trap wait EXIT
cmake --preset "$preset" --log-level=WARNING
cmake --build --preset "$preset" --parallel "$(nproc)" --target all test_programs
wait "$installing"

run_unit_tests_and_linters() {
  nice -n 19 "$TRUN_BUILD/tests/unit_tests"
  [[ $preset != release ]] || nice -n 19 tests/lint.sh
}
run_unit_tests_and_linters >"$TRUN_BUILD/checks.log" 2>&1 &
checking=$!
status=0
"$TRUN_TOOLS/python/bin/pytest" -q --numprocesses 3 "$@" || status=$?
wait "$checking" || status=$?
cat "$TRUN_BUILD/checks.log"
exit "$status"
