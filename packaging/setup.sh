#!/usr/bin/env bash
# Installs whatever is missing on Debian 12 or later, and does nothing when nothing is.
#
#   packaging/setup.sh          what the build needs
#   packaging/setup.sh fuzz     also clang with libFuzzer
#   packaging/setup.sh compile  also what it takes to compile the tests
#   packaging/setup.sh test     also what the tests and linters need
#   packaging/setup.sh bench    also the peers that the benchmarks run beside
#   packaging/setup.sh release  what the tests need, and what packaging/release.sh does
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
source packaging/tools.sh

torch_version=2.13.0
numpy_version=2.4.6

level=${1:-build}
packages=(g++ cmake ninja-build ccache libssh-dev libssl-dev zlib1g-dev libzstd-dev libcli11-dev
  libtomlplusplus-dev libfmt-dev nlohmann-json3-dev libpmix-dev libhwloc-dev libevent-dev)
# Debian 12's default Boost is older than 1.81.
if grep -qx 'VERSION_ID="12"' /etc/os-release; then
  packages+=(libboost1.81-dev)
else
  packages+=(libboost-dev)
fi
case $level in
  build) ;;
  fuzz) packages+=(clang-19 libclang-rt-19-dev) ;;
  compile | test | bench | release) packages+=(doctest-dev librapidcheck-dev python3-venv) ;;
  *) echo "usage: packaging/setup.sh [build|fuzz|compile|test|bench|release]" >&2; exit 2 ;;
esac
if [[ $level == test || $level == bench || $level == release ]]; then
  packages+=(clang-format-19 clang-tidy-22 shellcheck git openssh-server openssh-client pkg-config
    iproute2 nftables hostname zsh tcsh fish gdb strace tmux busybox-static make mandoc curl mpich
    libmpich-dev openmpi-bin libopenmpi-dev python3-mpi4py
    slurmctld slurmd slurm-client chromium libfaketime parallel zstd)
fi
if [[ $level == bench ]]; then packages+=(pdsh rsync time); fi
if [[ $level == release ]]; then packages+=(debootstrap patchelf xz-utils); fi

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed ]] || missing+=("$package")
done
if ((${#missing[@]} > 0)); then
  echo "Installing ${missing[*]}"
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi
[[ $level != build && $level != fuzz ]] || exit 0

umask 022 # The test hosts' user runs these tools.
if ! cmp -s tests/requirements.txt "$TRUN_TOOLS/python/requirements.txt"; then
  echo "Installing the Python tools in $TRUN_TOOLS/python"
  /usr/bin/python3 -m venv --clear "$TRUN_TOOLS/python"
  "$TRUN_TOOLS/python/bin/pip" install -q -r tests/requirements.txt
  cp tests/requirements.txt "$TRUN_TOOLS/python/"
fi

if [[ ${CUDA_HOME:-} == "$TRUN_TOOLS"/* && ! -e $TRUN_TOOLS/cuda/complete ]]; then
  echo "Installing CUDA's headers and NCCL in $TRUN_TOOLS/cuda"
  "$TRUN_TOOLS/python/bin/pip" install -q --upgrade --target "$TRUN_TOOLS/cuda" \
    nvidia-cuda-{runtime,crt,cccl}=='13.0.*' nvidia-nccl-cu13==2.28.9
  touch "$TRUN_TOOLS/cuda/complete"
fi
[[ $level != compile ]] || exit 0

if [[ $level == bench ]] && ! "$TRUN_TOOLS/python/bin/pip" show -qq matplotlib; then
  "$TRUN_TOOLS/python/bin/pip" install -q matplotlib
fi

install_torch() {
  local folder=$TRUN_TOOLS/$1 version=$2
  [[ ! -e $folder/complete ]] || return 0
  echo "Installing PyTorch $version in $folder"
  rm -rf "$folder"
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$folder" -c conda-forge \
      python=3.11 "pytorch-cpu=$version" "numpy=$numpy_version" pip
  else
    /usr/bin/python3 -m venv "$folder"
    "$folder/bin/pip" install -q "torch==$version" "numpy==$numpy_version"
  fi
  touch "$folder/complete"
}
install_torch torch "$torch_version"
if [[ $level == release ]]; then
  install_torch torch-oldest-watched 2.8.0
  install_torch torch-unwatched 2.7.1
fi

if ! cmp -s tests/frameworks.txt "$TRUN_TOOLS/torch/frameworks.txt"; then
  echo "Installing the frameworks that run beside PyTorch"
  # DeepSpeed would look for nvcc in CUDA_HOME, which may hold only headers.
  env -u CUDA_HOME DS_ACCELERATOR=cpu \
    "$TRUN_TOOLS/torch/bin/python" -m pip install -q --root-user-action=ignore -r tests/frameworks.txt
  cp tests/frameworks.txt "$TRUN_TOOLS/torch/"
fi

if [[ $level == bench && ! -e $TRUN_TOOLS/peers/complete ]]; then
  echo "Installing Ray and Hugging Face's datasets in $TRUN_TOOLS/peers"
  /usr/bin/python3 -m venv --clear "$TRUN_TOOLS/peers"
  "$TRUN_TOOLS/peers/bin/pip" install -q datasets ray zstandard
  touch "$TRUN_TOOLS/peers/complete"
fi

if [[ ($level == bench || $level == release) && ! -e $TRUN_TOOLS/open-mpi-5/complete ]]; then
  echo "Installing Open MPI 5 in $TRUN_TOOLS/open-mpi-5"
  rm -rf "$TRUN_TOOLS/open-mpi-5"
  micromamba create -q -y -p "$TRUN_TOOLS/open-mpi-5" -c conda-forge python=3.11 openmpi=5 mpi4py
  touch "$TRUN_TOOLS/open-mpi-5/complete"
fi

if [[ $level == release && ! -e $TRUN_TOOLS/portable/complete ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "The compiler for glibc 2.28 comes from conda-forge; put micromamba on the PATH" >&2
    exit 1
  fi
  echo "Installing a compiler for glibc 2.28 in $TRUN_TOOLS/portable"
  rm -rf "$TRUN_TOOLS/portable"
  platform=linux-$(uname -m | sed s/x86_64/64/)
  micromamba create -q -y -p "$TRUN_TOOLS/portable" -c conda-forge \
    "gxx_$platform=12" "sysroot_$platform=2.28"
  touch "$TRUN_TOOLS/portable/complete"
fi
