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
  shift
fi
export TRUN_BUILD=$PWD/build/$preset

packaging/setup.sh test
cmake --preset "$preset" --log-level=WARNING
cmake --build --preset "$preset" --parallel "$(nproc)" --target all test_programs
[[ $preset != release ]] || tests/lint.sh
"$TRUN_BUILD/tests/unit_tests"
"$TRUN_TOOLS/python/bin/pytest" -q --numprocesses 2 "$@"
