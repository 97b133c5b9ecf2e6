#!/usr/bin/env bash
# Builds trun and runs one benchmark beside its peers, as root: tests/bench/run.sh NAME [ARG...]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=packaging/tools.sh
source packaging/tools.sh

packaging/setup.sh bench
cmake --preset release --log-level=WARNING >/dev/null
cmake --build --preset release --parallel "$(nproc)" --target all sim_scale >/dev/null
PYTHONPATH=tests exec "$TRUN_TOOLS/python/bin/python" -m "bench.${1:?name a benchmark}" "${@:2}"
