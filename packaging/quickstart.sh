#!/usr/bin/env bash
# Installs what the build lacks, builds build/release/trun, and runs a 4-rank job on this machine
# and then an allreduce.
set -euo pipefail
cd "$(dirname "$0")/.."

packaging/setup.sh
cmake --preset release --log-level=WARNING
cmake --build --preset release --parallel "$(nproc)"

# shellcheck disable=SC2016 # Each rank's shell expands the variables.
build/release/trun -n 4 sh -c 'trun barrier && echo "hello from rank $RANK of $WORLD_SIZE"'
build/release/trun bench allreduce --backend cpu -n 4 -b 1K -e 16M -f 8
