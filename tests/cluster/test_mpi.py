import subprocess
from pathlib import Path

import pytest

HOSTS = ("-H", "node1:2,node2:1", "--prefix=")


def build(lab, mpi):
    source = Path(__file__).with_name("mpi_sum.c")
    subprocess.run([f"mpicc.{mpi}", source, "-o", lab.head.home / "sum"], check=True)


def test_an_mpich_program_runs_across_hosts(lab):
    build(lab, "mpich")
    assert lab.run("-H", "node1:3", "--prefix=", "./sum").lines == ["sum 3, 3 here"] * 3
    # Over TCP, MPICH 4.0 itself deadlocks in one MPI_Finalize of six, under Hydra too.
    run = lab.start(*HOSTS, "./sum").wait_for("here", 3)
    assert run.lines == ["sum 3, 1 here"] + ["sum 3, 2 here"] * 2
    lab.run("stop", "last")
    lab.assert_clean()


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("exec ./sum abort", 42, "called MPI_Abort with code 42"),
        ("exec ./sum exit", 1, "without calling MPI_Finalize"),
        ("exec ./sum kill", 137, "SIGKILL"),
        ("[ $RANK = 1 ] || exec ./sum", 1, "MPI_Init or MPI_Finalize cannot finish"),
    ],
)
def test_a_faulty_mpi_rank_is_named(lab, command, status, words):
    build(lab, "mpich")
    (lab.head.home / "sum").rename(lab.shared / "sum")
    assert words in lab.run(*HOSTS, "--workdir", lab.shared, "sh", "-c", command, status=status).err
    assert lab.status()["failure"]["rank"] == 1
