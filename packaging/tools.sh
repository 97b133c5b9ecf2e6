# shellcheck shell=bash
# Sets TRUN_TOOLS, where the tests' Python tools and PyTorch live. Under root it is outside any home
# and /tmp, because the test hosts hide those.
if ((EUID == 0)); then
  export TRUN_TOOLS=${TRUN_TOOLS:-/var/cache/trun-tools}
else
  export TRUN_TOOLS=${TRUN_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/trun-tools}
fi

# On a machine without NCCL's header, the tests bring their own.
if [[ -z ${CUDA_HOME:-} && ! -e /usr/local/cuda/include/nccl.h && ! -e /usr/include/nccl.h ]]; then
  export CUDA_HOME=$TRUN_TOOLS/cuda/nvidia/cu13 NCCL_HOME=$TRUN_TOOLS/cuda/nvidia/nccl
fi
