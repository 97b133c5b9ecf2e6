"""Open MPI's programs, which trun serves through PMIx. The release tests repeat them with 5."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.running import wait_until

HOSTS = ("-H", "node1:2,node2:1", "--prefix=")
SUMS = ["sum 3, 1 here"] + ["sum 3, 2 here"] * 2


@pytest.fixture
def open_mpi():
    """The command that compiles a program, and a Python that has mpi4py."""
    return ["mpicc.openmpi"], "/usr/bin/python3"


@pytest.fixture
def program(lab, open_mpi):
    path = lab.shared / "sum"
    subprocess.run([*open_mpi[0], Path(__file__).with_name("mpi_sum.c"), "-o", path], check=True)
    return path


def test_a_program_runs_across_hosts_and_leaves_nothing(lab, program):
    run = lab.run(*HOSTS, "-q", program)
    assert run.lines == SUMS and run.err == ""
    assert lab.run("-n3", "--prefix=", "sh", "-c", program).lines == ["sum 3, 3 here"] * 3
    lab.assert_clean()
    assert lab.run(program).out == "sum 0, 1 here\n"


def test_mpi4py(lab, open_mpi):
    script = "from mpi4py import MPI; print(*MPI.COMM_WORLD.allgather(MPI.Get_processor_name()))"
    assert lab.run(*HOSTS, open_mpi[1], "-c", script).lines == ["node1 node1 node2"] * 3


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("exec ./sum abort", 42, "called MPI_Abort with code 42"),
        ("exec ./sum exit", 1, "without calling MPI_Finalize"),
        ("exec ./sum misuse", 6, "MPI_ERR_RANK: invalid rank"),
        ("exec ./sum kill", 137, "SIGKILL"),
        ("[ $RANK = 1 ] || exec ./sum", 1, "MPI_Init or MPI_Finalize cannot finish"),
    ],
)
def test_a_faulty_rank_is_named(lab, program, command, status, words):
    run = lab.run(*HOSTS, "--workdir", program.parent, "sh", "-c", command, status=status)
    assert words in run.err
    assert lab.status()["failure"]["rank"] == 1
    lab.assert_clean()


def test_a_restart_forms_a_new_world(lab, program):
    script = f"[ $TRUN_ATTEMPT = 0 ] && exec {program} abort; exec {program}"
    assert lab.run(*HOSTS, "--max-restarts=1", "sh", "-c", script).lines == SUMS


def test_spawning_is_refused_in_words(lab, program):
    run = lab.start(*HOSTS, program, "spawn")
    assert run.process.wait(60) != 0
    assert "MPI_Comm_spawn, which trun does not serve" in run.err
    assert lab.status()["failure"]["rank"] == 1


def test_ranks_never_run_alone_in_silence(lab, program):
    # Lone Open MPI processes race to make and remove their session folder, if they share one.
    alone = ("sh", "-c", f"TMPDIR=$(mktemp -d) exec env -i HOME=$HOME PATH=$PATH {program}")
    run = lab.run("-H", lab.all, *alone)
    assert run.out.count("sum 0") == 2 and "it ran alone" in run.err
    run = lab.run("-H", lab.all, "-x", "OMPI_MCA_pml=", program)
    assert run.out.count("sum 0") == 2 and "alone" not in run.err


def test_only_a_rank_can_start_the_helper(lab):
    run = lab.start("-H", "node1:2", "sh", "-c", "echo $PMIX_SERVER_URI4; exec sleep 600")
    port = re.search(r":(\d+)$", run.wait_for("tcp4", 2).out, re.MULTILINE)[1]
    stranger = f"""
import socket
caller = socket.create_connection(("127.0.0.1", {port}))
caller.sendall(b"\\0" * 24 + b"native\\0trun-" + b"0" * 32 + b"\\0")
try:
    print(caller.recv(1))
except ConnectionResetError:
    print(b"")
"""
    assert lab.spawn_as_root(lab[1], "python3", "-c", stranger).expect(0).out == "b''\n"
    assert lab[1].pid_of("trun-pmix") is None and run.process.poll() is None


def test_the_death_of_the_helper_ends_the_job(lab, program):
    run = lab.start(*HOSTS, program, "wait").wait_for("waiting")
    os.kill(wait_until(lambda: lab[2].pid_of("trun-pmix"), "the helper"), signal.SIGKILL)
    assert "PMIx helper" in run.expect(125).err


def test_a_sites_choice_of_interfaces_wins(lab, program):
    for node in lab.nodes:
        node.write(".openmpi/mca-params.conf", "btl_tcp_if_exclude = lo\n")
    assert lab.run(*HOSTS, program).lines == SUMS


def test_starting_makes_no_shared_memory_that_a_kill_would_leave(lab, program):
    def times_of_change():
        return [node.shared_memory.stat().st_mtime_ns for node in lab.nodes]

    # A rank that is alone on its host needs none, but Open MPI may still try out each kind.
    before = times_of_change()
    assert lab.run("-H", lab.all, "--prefix=", program).lines == ["sum 1, 1 here"] * 2
    assert times_of_change() == before
    lab.run("-H", lab.all, "-x", "OMPI_MCA_shmem=posix", program)
    assert times_of_change() != before
