#!/usr/bin/env bash
# Runs real jobs over SSH with random faults, and counts what went wrong. It needs root.
#
#   tests/chaos/run.sh SEEDS [LABS]    SEEDS is a count, or a range such as 100-199
#
# Each seed is one job. From 100000 on it is a submitted one, with another queued behind it.
# LABS of them (4) run at once, because a job mostly waits for timeouts.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=packaging/tools.sh
source packaging/tools.sh

packaging/setup.sh test
cmake --preset release --log-level=WARNING >/dev/null
cmake --build --preset release --parallel "$(nproc)"
PYTHONPATH=tests exec "$TRUN_TOOLS/python/bin/python" -B -m chaos.campaign "$@"
