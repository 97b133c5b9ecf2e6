"""The released library: its symbols, its C ABI, and its C++ and Python APIs."""

import json
import re
from pathlib import Path

from support.running import BUILD, PACKAGE, ROOT

RELEASED = ROOT / "tests/fixtures/api-v1"
FUNCTIONS = set(re.findall(r"^FUNCTION\([^,]+,\s+(\w+)", (RELEASED / "abi.c").read_text(), re.M))
COMPILE = ("-fsyntax-only", "-I", ROOT / "worker/include")
ATTRIBUTES = """
import trun

with trun.Worker() as w, trun.ShuffleLoader(w, "rows.csv", 1) as loader:
    print(w.rank, w.world_size, w.local_rank, w.local_world_size, w.node_rank, w.attempt)
    print(w.is_main, w.backend, w.device, loader.header)
print(trun.Error("", [1]).ranks, trun.TimeoutError("", [2]).missing_ranks, trun.__version__)

def drive(pool):
    pool.imap([]).close()
    print(pool.workers, pool.hosts)

trun.run_pool(driver=drive, worker=print)
"""


def defined_in(local, library, option):
    listing = local.spawn("nm", option, "--defined-only", BUILD / "lib" / library).expect(0).out
    return set(re.findall(r" T (\S+)", listing))


def test_shared_library_keeps_its_name_and_versioned_symbols(local):
    assert len(FUNCTIONS) == 55
    found = {name.replace("@@", "@") for name in defined_in(local, "libtrun.so.1", "--dynamic")}
    assert {f"{name}@TRUN_1" for name in FUNCTIONS} <= found
    assert all(name.startswith("trun_") for name in found)
    head = local.spawn("objdump", "-p", BUILD / "lib/libtrun.so.1").expect(0).out
    assert re.search(r"SONAME +libtrun\.so\.1\n", head)


def test_static_library_keeps_its_symbols(local):
    found = defined_in(local, "libtrun.a", "--extern-only")
    assert found >= FUNCTIONS and all(name.startswith("trun_") for name in found)


def test_headers_keep_the_c_abi(local):
    assert local.spawn("cc", "-std=c99", *COMPILE, RELEASED / "abi.c").expect(0).err == ""


def test_headers_keep_the_cpp_api(local):
    run = local.spawn("c++", "-std=c++17", "-w", *COMPILE, RELEASED / "api.cpp")
    assert run.expect(0).err == ""


def test_python_package_keeps_its_names_and_parameters(local):
    script = Path(__file__).with_name("python_api.py")
    found = local.spawn("python3", "-B", script, env=PACKAGE).expect(0).json()
    for name, released in json.loads((RELEASED / "python.json").read_text()).items():
        assert name in found
        if name.endswith("__mro__"):
            assert set(released) <= set(found[name]), name
        elif released is not None:
            by_position = [each for each in released if each[1] != "KEYWORD_ONLY"]
            assert found[name][: len(by_position)] == by_position, name
            assert all(each in found[name] for each in released), name
            for added, kind, default in (each for each in found[name] if each not in released):
                assert default is not None or kind.startswith("VAR_"), f"{name} needs {added}"


def test_python_objects_keep_their_attributes(local):
    local.write("rows.csv", "a,b\n1,2\n")
    run = local.spawn("python3", "-B", "-c", ATTRIBUTES, env=PACKAGE).expect(0)
    version = local.run("--version").out.split()[1]
    assert run.out.splitlines() == [
        "0 1 0 1 0 0",
        "True cpu None b'a,b'",
        f"[1] [2] {version}",
        "1 ['localhost']",
    ]
