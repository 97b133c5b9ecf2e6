"""An Open MPI program under trun, beside the same program under mpirun."""

import statistics
import subprocess
from functools import partial
from pathlib import Path

from bench.collectives import PIN
from bench.launch import report
from bench.measuring import alternate, medians, seconds_to_run
from bench.open_mpi_versions import VERSIONS
from support.lab import Lab
from support.running import write_file

HERE = Path(__file__).parent
EMPTY = "#include <mpi.h>\nint main() { MPI_Init(0, 0); return MPI_Finalize(); }\n"
SIZES = ["8", "4096", str(1 << 20), str(16 << 20)]
# Both launchers get these, which spare each rank the search for other networks.
SETTINGS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "eth0",
}
EXPORTS = [word for name, value in SETTINGS.items() for word in ("-x", f"{name}={value}")]
SAME_KEY_EXCHANGE = "Host *\n KexAlgorithms curve25519-sha256\n"


def launchers(lab, mpirun, count):
    hosts = ",".join(node.name for node in lab.nodes[:count])
    return {
        "trun": [lab.trun, "-q", "--prefix=", "-H", hosts, *EXPORTS],
        "mpirun": [mpirun, "--bind-to", "none", "-H", hosts, *EXPORTS],
    }


def start_and_end(lab, version, mpirun):
    # The hosts share two cores, which each of them takes for its own.
    program = ("-x", "OMPI_MCA_mpi_yield_when_idle=1", lab.shared / "empty")
    commands = launchers(lab, mpirun, 8)

    def timed(launcher, config):
        for host in lab.hosts:  # mpirun's daemons start each other.
            host.write(".ssh/config", config, 0o600)
        return seconds_to_run(lab, *commands[launcher], *program)

    contenders = {
        "trun": partial(timed, "trun", ""),
        "mpirun": partial(timed, "mpirun", ""),
        "mpirun, same key exchange": partial(timed, "mpirun", SAME_KEY_EXCHANGE),
    }
    report(f"Open MPI {version}: MPI_Init and MPI_Finalize on 8 hosts", medians(contenders, 9))


def allreduce(lab, mpirun):
    def timed(command):
        run = lab.spawn(*command, lab.shared / "pin", lab.shared / "sums", *SIZES).expect(0, 300)
        return [float(line) for line in run.out.split()]

    commands = launchers(lab, mpirun, 2)
    runs = alternate({name: partial(timed, command) for name, command in commands.items()}, 7)
    ours, theirs = ([statistics.median(at) for at in zip(*runs[name])] for name in commands)
    for size, under_trun, under_mpirun in zip(SIZES, ours, theirs):
        ratio = under_trun / under_mpirun
        print(
            f"  allreduce of {size:>8} B on 2 hosts {under_trun:9.1f} us, {ratio:.2f}x", flush=True
        )


if __name__ == "__main__":
    with Lab(8) as cluster:
        write_file(cluster.shared / "pin", PIN)
        empty = write_file(cluster.shared / "empty.c", EMPTY)
        for name, version in VERSIONS.items():
            for source, program in ((empty, "empty"), (HERE / "mpi_collectives.c", "sums")):
                subprocess.run(
                    [*version.mpicc, "-O2", source, "-o", cluster.shared / program], check=True
                )
            start_and_end(cluster, name, version.mpirun)
            allreduce(cluster, version.mpirun)
