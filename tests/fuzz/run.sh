#!/usr/bin/env bash
# Builds the libFuzzer targets and runs each: tests/fuzz/run.sh [SECONDS]
# It needs Debian's clang-19 and libclang-rt-19-dev. Inputs and crashes stay in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
mkdir -p build/fuzz
cd build/fuzz
compile=(clang++-19 -std=c++20 -O1 -g -I"$root" "-fsanitize=address,undefined" -fno-sanitize-recover=all)
"${compile[@]}" -fsanitize=fuzzer-no-link -c "$root"/orchestrator/hosts/*.cpp \
  "$root"/base/{descriptor,error,folders,format,text}.cpp \
  "$root"/transport/{io/ip_address,protocol/frames,protocol/agent/messages}.cpp \
  "$root"/orchestrator/rendezvous/{pmi,store_request,torch_store}.cpp \
  "$root"/worker/pool/parcel_socket.cpp
for target in frames parcels host_list host_file torch_store pmi; do
  "${compile[@]}" -fsanitize=fuzzer -DTRUN_FUZZ_TARGET=$target "$root/tests/fuzz/main.cpp" ./*.o -o $target
  mkdir -p $target.inputs
  cp "$root"/tests/fixtures/hosts-v1.toml $target.inputs
  printf 'cmd=put key=a value=b\ncmd=barrier_in\ncmd=get key=a\ncmd=abort exitcode=1\n' >$target.inputs/pmi
  ./$target -max_total_time="${1:-60}" -max_len=512 -verbosity=0 -print_final_stats=1 $target.inputs
done
