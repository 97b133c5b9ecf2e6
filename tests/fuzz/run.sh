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
  "$root"/transport/{agent_messages,descriptor,error,folders,format,frames,ip_address,text}.cpp
for target in frames host_list host_file; do
  "${compile[@]}" -fsanitize=fuzzer -DTRUN_FUZZ_TARGET=$target "$root/tests/fuzz/main.cpp" ./*.o -o $target
  mkdir -p $target.inputs
  cp "$root"/tests/fixtures/hosts-v1.toml $target.inputs
  ./$target -max_total_time="${1:-60}" -max_len=512 -verbosity=0 -print_final_stats=1 $target.inputs
done
