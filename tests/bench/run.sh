#!/usr/bin/env bash
# Builds trun and runs benchmarks beside their peers, as root, on a machine that is otherwise idle.
#
#   tests/bench/run.sh                  all of them
#   tests/bench/run.sh NAME [PART...]   one of those named below
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=packaging/tools.sh
source packaging/tools.sh

packaging/setup.sh bench
cmake --preset release --log-level=WARNING >/dev/null
cmake --build --preset release --parallel "$(nproc)" --target all sim_scale >/dev/null

names=(launch open_mpi files checkpoints submit sharing watching collectives faults scale operating pool loader)
(($# == 0)) || names=("$1")
for name in "${names[@]}"; do
  echo "== $name"
  PYTHONPATH=tests "$TRUN_TOOLS/python/bin/python" -m "bench.$name" "${@:2}"
done
