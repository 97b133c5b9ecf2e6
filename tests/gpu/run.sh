#!/usr/bin/env bash
# Proves trun on a machine with a GPU. It builds nothing, and needs a python3 with NumPy and PyTorch.
# Every part has a time limit, and a failure does not stop the later ones.
#
#   tests/gpu/run.sh [BUILD [PART...]]    BUILD (build/release) holds trun and tests/beside_nccl
#
# LARGE_MIB (256) is the size of the largest buffers.
set -uo pipefail
build=$(realpath "${1:-$(dirname "$0")/../../build/release}")
cd "$(dirname "$0")" || exit
trun=$build/trun
large=${LARGE_MIB:-256}
export PYTHONDONTWRITEBYTECODE=1

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || exit
gpus=$(nvidia-smi --query-gpu=index --format=csv,noheader | wc -l)

# Usage: two_ranks SECONDS [OPTION...] -- PROGRAM...
two_ranks() {
  local options=(-n 2 --timeout "$1")
  shift
  while [[ $1 != -- ]]; do
    options+=("$1")
    shift
  done
  shift
  if ((gpus > 1)); then
    "$trun" run "${options[@]}" "$@"
  else
    # NCCL takes two ranks on one GPU for two hosts.
    # shellcheck disable=SC2016 # Each rank's shell expands the variables.
    "$trun" run "${options[@]}" --gpus-per-rank 0.5 sh -c 'NCCL_HOSTID=trun-$RANK exec "$@"' - "$@"
  fi
}
cases() { two_ranks 40 -- python3 cases.py "$@"; }

part_check() {
  timeout 40 "$trun" check &&
    "$trun" run --timeout 20 --prefix= --gpus-per-rank all printenv TRUN_GPUS |
    grep -x "$(seq -s, 0 $((gpus - 1)))"
}
part_conformance() {
  "$trun" run --timeout 60 -n "$gpus" python3 ../python/conformance.py nccl &&
    two_ranks 90 -- python3 ../python/conformance.py nccl &&
    two_ranks 90 -- python3 ../python/conformance.py nccl queued
}
part_streams() { cases busy_sendrecv busy_receiver barrier stream_order queued graph own_nccl_call; }
part_timeouts() { cases stuck_gpu && cases stuck_gpu_queued && cases absent_rank_queued; }
part_killed_peer() {
  local said
  said=$(two_ranks 40 --grace 30 -- python3 cases.py killed_peer)
  [[ $? == 137 && $said == *"passed: killed_peer"* ]] && echo "$said"
}
part_ddp() { two_ranks 90 --max-restarts 1 -- python3 ddp.py; }
part_bench() { "$trun" bench allreduce --backend nccl -f 8 -e "${large}M" --timeout 40; }
part_beside_nccl() {
  for blocking in 0 1; do
    echo "NCCL_COMM_BLOCKING=$blocking"
    two_ranks 40 -x "NCCL_COMM_BLOCKING=$blocking" -- "$build/tests/beside_nccl" "$large" || return
  done
}

parts=("${@:2}")
((${#parts[@]})) || parts=(check conformance streams timeouts killed_peer ddp bench beside_nccl)
failed=()
for part in "${parts[@]}"; do
  echo "== $part, at $SECONDS s"
  "part_$part" || failed+=("$part")
done
echo "== $SECONDS s in all; failed: ${failed[*]:-nothing}"
((${#failed[@]} == 0))
