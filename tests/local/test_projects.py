"""What users build on: the templates, and the installed libraries."""

import os
import shutil

import pytest
from support.projects import C_PROGRAM, CMAKE_PROJECT
from support.running import BUILD, TORCH_BIN

pytestmark = pytest.mark.skipif(BUILD.name != "release", reason="links against the release build")


def shell(local, script, **env):
    return local.spawn("sh", "-ec", script, env={"PATH": os.environ["PATH"], **env}).expect(0, 300)


def test_init_writes_a_host_file_and_replaces_nothing(local):
    local.run("init")
    assert local.run("-H", "hosts.toml", "echo", "hi").out == "hi\n"
    local.write("worker.py", "mine")
    assert "already has worker.py" in local.run("init", "python", status=2).err
    assert "already has hosts.toml" in local.run("init", status=2).err
    assert (local.folder / "worker.py").read_text() == "mine"


def test_python_template(local):
    local.run("init", "python")
    assert local.run("-n", "4", "worker.py").out.count("the sum is 10") == 4


def test_torch_template(local):
    local.run("init", "torch")
    run = local.run("-n", "2", "train.py", env={"PATH": f"{TORCH_BIN}:/usr/bin:/bin"})
    assert "step 100: loss 0.0000" in run.out


def test_cpp_template(local):
    local.run("init", "cpp")
    shell(local, "cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON; cmake --build build")
    shell(
        local, f"clang-tidy-22 --quiet --config-file={BUILD}/../../.clang-tidy -p build worker.cpp"
    )
    shutil.rmtree(local.folder / "libtrun")  # As on another host.
    assert local.run("-n", "4", "build/worker").out.count("the sum is 10") == 4


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA compiler")
def test_cuda_template_builds_and_says_what_it_lacks(local):
    local.run("init", "cuda")
    shell(local, "cmake -B build; cmake --build build")
    assert "no GPU" in local.run("--gpus-per-rank=0", "build/worker", status=1).err


def test_installed_libraries(local):
    local.write("main.c", C_PROGRAM)
    local.write("CMakeLists.txt", CMAKE_PROJECT)
    script = f"""
        cmake --install {BUILD} --prefix $PWD/first
        mv first moved
        cmake -B build -DCMAKE_PREFIX_PATH=$PWD/moved
        cmake --build build
        cc -std=c99 -Wall -Werror main.c -o build/with_pkg $(pkg-config --cflags --libs trun)
    """
    shell(local, script, PKG_CONFIG_PATH=str(local.folder / "moved/lib/pkgconfig"))
    for program in ("with_trun", "with_trun_static", "with_pkg"):
        assert local.run("-n", "3", "--prefix=", f"build/{program}").lines == ["6"] * 3
    for listing in ("nm -D moved/lib/libtrun.so.1", "nm -g moved/lib/libtrun.a"):
        names = shell(local, f"{listing} --defined-only -j").out.split()
        assert any(name.startswith("trun_allreduce") for name in names)
        assert [name for name in names if not name.startswith(("trun_", "TRUN_1"))] == []
