"""The tests of Open MPI again, with conda-forge's build of version 5."""

import pytest
from cluster.test_open_mpi import *  # noqa: F403
from support.running import TOOLS


@pytest.fixture
def open_mpi():
    home = TOOLS / "open-mpi-5"
    return ["env", "OMPI_CC=gcc", home / "bin/mpicc"], home / "bin/python"
