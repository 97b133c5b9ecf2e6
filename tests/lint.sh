#!/usr/bin/env bash
# Checks formatting and runs the linters. Needs a finished build of the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
source packaging/tools.sh
python_tools=$TRUN_TOOLS/python/bin

files() { find . \( -name build -o -name .git \) -prune -o -type f \( "$@" \) -print0; }

files -name '*.cpp' -o -name '*.hpp' -o -name '*.h' -o -name '*.c' -o -name '*.cu' |
  xargs -0 clang-format-19 --dry-run --Werror
files -name '*.sh' -o -path ./.ci/run -o -path ./tests/stand_ins/nvidia-smi | xargs -0 shellcheck -x
"$python_tools/ruff" check --quiet
"$python_tools/ruff" format --quiet --check
"$python_tools/mypy" worker/python/trun worker/hook packaging/manual
# Each template is a project of its own, and they share file names.
for script in templates/*/*.py; do MYPYPATH=worker/python "$python_tools/mypy" "$script"; done
"$python_tools/python" tests/tidy.py "${1:-build/release}"
