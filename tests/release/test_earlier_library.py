"""A program that was built with the last release's library runs under this launcher.

packaging/released-commit names that release. Its library is built from git's history, once.
"""

import os
import subprocess

import pytest
from support.running import ROOT

COMMIT = (ROOT / "packaging/released-commit").read_text().strip()
CACHE = ROOT / "build/released" / COMMIT
PROGRAM = r"""
#include <unistd.h>

#include <iostream>
#include <trun/trun.hpp>

void collectives(const trun::Worker& w) {
  w.barrier("step");
  std::vector<int> values(100000, w.rank() + 1);
  w.allreduce(values);
  int last = w.rank();
  w.broadcast(&last, 1, 2);
  std::cout << w.broadcast_object("from " + std::to_string(w.rank()), 1) << ' ' << values.back()
            << ' ' << last << ' ' << w.gather_object("a", 0).size() << '\n';
}

void load(const trun::Worker& w) {
  trun::ShuffleLoader loader(w, {"lines.txt"}, {2, 7, trun::Tail::exact});
  for (const auto& batch : loader.epoch(0)) {
    for (const auto record : batch) std::cout << record << '\n';
  }
}

int drive(trun::Pool& pool) {
  for (const auto& result : pool.map({"a", "die", "hang"}, {{}, "!"})) std::cout << result << '\n';
  return 0;
}

std::string work(trun::Task& task) {
  if (task.attempt == 0 && task.payload == "die") _exit(3);
  if (task.attempt == 0 && task.payload == "hang") pause();
  return std::string(task.payload) + std::string(task.shared);
}

int main(int, char** argv) {
  const std::string name = argv[1];
  if (name == "pool") return trun::run_pool(drive, work);
  try {
    const trun::Worker w;
    std::vector<int> values(name == "both-send" ? 16 << 20 : 1);
    if (name == "collectives") collectives(w);
    if (name == "loader") load(w);
    if (name == "both-send") w.send(values.data(), values.size(), 1 - w.rank());
    if (name.find("late-") == 0 && w.rank() == 1) pause();
    if (name == "late-barrier") w.barrier("step", {trun::Seconds(0.3)});
    if (name == "late-allreduce") w.allreduce(values, trun::Op::sum, {trun::Seconds(0.3)});
  } catch (const trun::TimeoutError& error) {
    std::cout << "absent: " << error.missing_ranks().at(0) << std::endl;
    return 9;
  } catch (const trun::MismatchError& error) {
    std::cout << "mismatch: " << error.what() << std::endl;
    return 9;
  }
}
"""


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout[-3000:] + done.stderr[-3000:]).decode()
    return done.stdout


@pytest.fixture(scope="module")
def released():
    """The folders of the released headers and libraries."""
    source, build, finished = CACHE / "source", CACHE / "build", CACHE / "finished"
    if not finished.exists():
        source.mkdir(parents=True, exist_ok=True)
        # A shallow clone lacks the commit; git fetch --unshallow brings it.
        call("tar", "-x", "-C", source, input=call("git", "-C", ROOT, "archive", COMMIT))
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DTRUN_WORKER_ONLY=ON", "-DTRUN_NCCL=OFF"]
        call("cmake", "-S", source, "-B", build, "-G", "Ninja", *options)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
        call("cmake", "--build", build, "-j", jobs, "--target", "trun_static", "trun_shared")
        finished.touch()
    return source / "worker/include", build / "lib"


@pytest.fixture(scope="module")
def compiled(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    (folder / "main.cpp").write_text(PROGRAM)
    call("c++", "-std=c++17", "-I", released[0], "-c", "main.cpp", cwd=folder)
    return folder / "main.o"


@pytest.fixture(scope="module", params=["libtrun.a", "libtrun.so.1"])
def program(request, released, compiled):
    """The first keeps the released code. The second runs with the launcher's own library."""
    path = compiled.with_name(f"with-{request.param}")
    call("c++", compiled, released[1] / request.param, "-pthread", "-o", path)
    return path


def test_collectives(local, program):
    lines = local.run("-n3", "--prefix=", program, "collectives").lines
    assert lines == ["from 1 6 2 0", "from 1 6 2 0", "from 1 6 2 3"]


@pytest.mark.parametrize("call_name", ["barrier", "allreduce"])
def test_an_absent_rank_is_named(local, program, call_name):
    run = local.run("-n2", "--prefix=", program, f"late-{call_name}", status=124)
    assert run.out == "absent: 1\n" and local.status()["failure"]["rank"] == 1


def test_two_sends_to_each_other_are_reported(local, program):
    run = local.run("-n2", "--prefix=", program, "both-send", status=1)
    assert run.out.startswith("mismatch: ") and run.lines[0].count("send of") == 2


def test_a_pool_replaces_workers_that_die_or_hang(local, program):
    run = local.run("pool", "-n2", "--task-timeout=1", program, "pool")
    assert run.out == "a!\ndie!\nhang!\n"
    assert local.status()["tasks"].items() >= {"succeeded": 3, "failed": 0, "total": 3}.items()


def test_the_loader_gives_each_line_once(local, program):
    lines = [f"line {number:02}" for number in range(50)]
    local.write("lines.txt", "\n".join(lines) + "\n")
    assert local.run("-n3", "--prefix=", program, "loader").lines == lines
