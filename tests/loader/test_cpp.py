"""The loader's C++ API."""

import subprocess

import pytest
from support.running import BUILD, ROOT

pytestmark = pytest.mark.skipif(BUILD.name != "release", reason="links against the release build")

CPP_PROGRAM = """
#include <iostream>
#include <trun/trun.hpp>
int main() {
  const trun::Worker worker;
  trun::LoaderOptions options;
  options.batch_size = 2;
  options.tail = trun::Tail::exact;
  trun::ShuffleLoader loader(worker, {"*.csv"}, options);
  for (const auto& batch : loader.epoch(0)) {
    for (const auto record : batch) std::cout << loader.header() << " " << record << "\\n";
    break;
  }
  trun::ShuffleLoader resumed(worker, {"*.csv"}, options);
  resumed.load_state_dict(loader.state_dict());
  for (const auto& batch : resumed.epoch(0)) {
    for (const auto record : batch) std::cout << resumed.header() << " " << record << "\\n";
  }
  try {
    const trun::ShuffleLoader lacking(worker, {"*.tar"}, options);
  } catch (const trun::Error& error) {
    return error.status() != TRUN_ERROR_USAGE;
  }
  return 1;
}
"""

OPTIONS_PROGRAM = """
#include <iostream>
#include <trun/loader.hpp>

int main() {
  trun::Worker worker;
  const auto show = [&](const std::string& file, trun::LoaderOptions options) {
    options.batch_size = 2;
    options.tail = trun::Tail::exact;
    trun::ShuffleLoader loader(worker, {file}, options);
    for (const auto& batch : loader.epoch(0)) {
      for (const std::string_view record : batch) std::cout << file << ' ' << record << '\\n';
    }
  };
  trun::LoaderOptions tokens;
  tokens.format = TRUN_FORMAT_TOKENS;
  tokens.dtype = "uint16";
  tokens.window = 2;
  tokens.stride = 3;
  tokens.header_bytes = 1;
  show("tokens", tokens);
  trun::LoaderOptions table;
  table.skip_rows = 1;
  table.quoting = TRUN_QUOTING_OFF;
  show("table.csv", table);
}
"""


def build(local, source):
    local.write("main.cpp", source)
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/worker/include"]
    command = ["c++", *flags, "main.cpp", BUILD / "lib/libtrun.a", "-o", "main"]
    subprocess.run(command, cwd=local.folder, check=True)


def test_an_epoch_gives_every_row_once(local):
    build(local, CPP_PROGRAM)
    local.write("data.csv", "n\n" + "".join(f"{at}\n" for at in range(10, 21)))
    assert local.run("-n", "2", "--prefix=", "./main").lines == [f"n {at}" for at in range(10, 21)]


def test_the_options_for_tokens_and_tables_take_effect(local):
    build(local, OPTIONS_PROGRAM)
    local.write("tokens", "#aabbccddeeffgg")
    local.write("table.csv", 'A title\nx,y\n"1,2\n3,4"\n')
    rows = ['table.csv "1,2', 'table.csv 3,4"', "tokens aabb", "tokens ddee"]
    assert local.run("-n", "2", "--prefix=", "./main").lines == rows
