"""The two builds of Open MPI that the benchmarks run: Debian's and conda-forge's."""

from collections import namedtuple

from support.running import TOOLS

OpenMpi = namedtuple("OpenMpi", "mpicc mpirun shared_memory")
FIVE = TOOLS / "open-mpi-5/bin"
VERSIONS = {
    "4.1": OpenMpi(["mpicc.openmpi"], "mpirun.openmpi", "vader"),
    "5": OpenMpi(["env", "OMPI_CC=gcc", FIVE / "mpicc"], FIVE / "mpirun", "sm"),
}
