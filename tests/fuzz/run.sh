#!/usr/bin/env bash
# Builds the libFuzzer targets and runs each: tests/fuzz/run.sh [SECONDS]
# Inputs and crashes stay in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
packaging/setup.sh fuzz
root=$PWD
mkdir -p build/fuzz
cd build/fuzz

targets=(frames parcels host_list host_file trun_toml manifest torch_store pmi)
sources=("$root"/orchestrator/hosts/*.cpp
  "$root"/orchestrator/files/{content,manifest}.cpp
  "$root"/orchestrator/rendezvous/{pmi,store_request,torch_store}.cpp
  "$root"/base/{descriptor,digest,error,folders,format,text}.cpp
  "$root"/transport/{io/ip_address,protocol/frames,protocol/agent/messages}.cpp
  "$root"/worker/pool/parcel_socket.cpp)
compile=(clang++-19 -std=c++20 -O1 -g -I"$root" "-fsanitize=address,undefined" -fno-sanitize-recover=all)

# Runs a command for each line of stdin, which takes the place of {}, on all cores.
for_each() { xargs -d '\n' -P "$(nproc)" -I{} env "$@"; }

printf '%s\n' "${sources[@]}" | for_each "${compile[@]}" -fsanitize=fuzzer-no-link -c {}
printf '%s\n' "${targets[@]}" |
  for_each "${compile[@]}" -fsanitize=fuzzer "-DTRUN_FUZZ_TARGET={}" "$root/tests/fuzz/main.cpp" ./*.o -lcrypto -o {}
for target in "${targets[@]}"; do
  mkdir -p "$target.inputs"
  cp "$root"/tests/fixtures/{hosts,trun}-v1.toml "$target.inputs"
  printf 'cmd=put key=a value=b\ncmd=barrier_in\ncmd=get key=a\ncmd=abort exitcode=1\n' >"$target.inputs/pmi"
done
printf '%s\n' "${targets[@]}" |
  for_each "./{}" -max_total_time="${1:-60}" -max_len=512 -verbosity=0 -print_final_stats=1 "{}.inputs"
