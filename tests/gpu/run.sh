#!/usr/bin/env bash
# On a machine with a GPU: runs the conformance suite on real NCCL, then times trun beside
# torch.distributed. It builds nothing, and needs a python3 with NumPy, and PyTorch for the timing.
#
#   tests/gpu/run.sh [TRUN]      the static binary; by default build/release/trun
set -euo pipefail
trun=$(realpath "${1:-$(dirname "$0")/../../build/release/trun}")
cd "$(dirname "$0")"
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
gpus=$(nvidia-smi --list-gpus | wc -l)
run() { "$trun" run --timeout 5m "$@"; }

echo "== One rank"
run -n 1 python3 ../python/conformance.py nccl
echo "== Two ranks on one GPU, which NCCL takes for two hosts"
# shellcheck disable=SC2016 # Each rank's shell expands the variable.
run -n 2 --gpus-per-rank 0.5 sh -c 'NCCL_HOSTID=trun-$RANK exec python3 ../python/conformance.py nccl'
if ((gpus > 1)); then
  echo "== A rank on each GPU"
  run -n "$gpus" python3 ../python/conformance.py nccl
fi
echo "== trun bench"
"$trun" bench allreduce --backend nccl -f 8 -e 1G --timeout 5m
echo "== Beside torch.distributed"
if ((gpus > 1)); then
  run -n "$gpus" python3 beside_torch.py
else
  # shellcheck disable=SC2016
  run -n 2 --gpus-per-rank 0.5 sh -c 'NCCL_HOSTID=trun-$RANK exec python3 beside_torch.py'
fi
