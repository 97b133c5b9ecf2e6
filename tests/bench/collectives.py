"""Allreduce and barrier, beside Open MPI, MPICH and PyTorch. Arguments: layouts such as 2x2.

It also plots the allreduces, in busbw.svg in the build folder.
"""

import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from bench.measuring import alternate
from bench.open_mpi_versions import VERSIONS
from bench.plot import plot_bus_bandwidth
from support.gpus import PYTHON
from support.lab import Lab
from support.running import BUILD, wait_until

HERE = Path(__file__).parent
SIZES = [8, 256, 4096, 32 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20]
# A virtual machine's cores share a cache in some runs and not in others, which changes small sums
# within a host threefold. It takes many rounds for the contenders' medians to see the same mix.
ROUNDS = {"1x2": 15, "8x8": 3}

# The hosts share this machine's cores, so binding within each host would stack the ranks.
PIN = """#!/bin/sh
exec taskset -c $((${OMPI_COMM_WORLD_RANK:-$PMI_RANK} % $(nproc --all))) "$@"
"""


def contenders_for(lab, hosts, each, sizes):
    slots = ",".join(f"{node.name}:{each}" for node in lab.nodes[:hosts])
    ranks, words = hosts * each, [str(size) for size in sizes]

    def printed(*command):
        def measure():
            # MPICH 4.0 sometimes deadlocks in MPI_Finalize, so no peer's exit is waited for.
            run = lab.spawn(*command, *words)
            wait_until(lambda: len(run.lines) == len(sizes), run.__str__, 600)
            times = [float(line) for line in run.out.splitlines()]
            run.process.terminate()
            run.process.wait()
            wait_until(lambda: not any(node.job_processes() for node in lab.nodes[:hosts]), "rest")
            return times

        return measure

    def trun():
        test = ["allreduce", "-e", words[-1]] if sizes[0] else ["barrier"]
        rows = lab.run("bench", *test, "-H", slots, "--json").json()["results"]
        return [row["time_us"] for row in rows if row["bytes"] in sizes]

    def open_mpi(version):
        command = [VERSIONS[version].mpirun, "--oversubscribe", "--bind-to", "none"]
        settings = {
            "pml": "ob1",
            "btl": f"{VERSIONS[version].shared_memory},tcp,self",
            "btl_tcp_if_include": "eth0",
            "mpi_yield_when_idle": int(ranks > 2),
        }
        for setting in settings.items():
            command += ["--mca", *setting]
        program = lab.shared / f"open-mpi-{version}"
        return printed(*command, "-H", slots, "-n", ranks, lab.shared / "pin", program)

    mpich = ["mpiexec.hydra", "-hosts", slots, "-n", ranks, "-genv", "UCX_TLS", "sm,tcp,self"]
    mpich += ["-genv", "UCX_NET_DEVICES", "eth0"]
    torch = [lab.trun, "-H", slots, "--prefix=", PYTHON, lab.shared / "torch_collectives.py"]
    contenders = {
        "trun": trun,
        **{f"Open MPI {version}": open_mpi(version) for version in VERSIONS},
        "Gloo" if sizes[0] else "TCPStore": printed(*torch),
    }
    if ranks <= 2:  # It spins, so it is no fair peer when ranks outnumber cores.
        contenders["MPICH"] = printed(*mpich, lab.shared / "pin", lab.shared / "mpich")
    return contenders


def compare(lab, layout):
    hosts, each = map(int, layout.split("x"))
    sizes = SIZES if hosts * each < 64 else [0]
    runs = alternate(contenders_for(lab, hosts, each, sizes), ROUNDS.get(layout, 9))
    times = {name: [statistics.median(at) for at in zip(*each)] for name, each in runs.items()}
    best = [min(at) for at in zip(*(each for name, each in times.items() if "MPI" in name))]
    print(f"{layout + ', us':12}" + "".join(f"{size or 'barrier':>12}" for size in sizes))
    for name, each in times.items():
        print(f"{name:12}" + "".join(f"{time:12.2f}" for time in each))
    print(f"{'trun / MPI':12}" + "".join(f"{a / b:12.2f}" for a, b in zip(times["trun"], best)))
    sys.stdout.flush()
    return times


if __name__ == "__main__":
    with Lab(8) as cluster:
        # trun avoids BBR's pacing by itself, and the peers must not lose for lack of that.
        for node in cluster.nodes:
            node.as_root("sysctl -qw net.ipv4.tcp_congestion_control=reno")
        compilers = {f"open-mpi-{version}": each.mpicc for version, each in VERSIONS.items()}
        for name, mpicc in {**compilers, "mpich": ["mpicc.mpich"]}.items():
            source = HERE / "mpi_collectives.c"
            subprocess.run([*mpicc, "-O2", source, "-o", cluster.shared / name], check=True)
        shutil.copy(HERE / "torch_collectives.py", cluster.shared)
        (cluster.shared / "pin").write_text(PIN)
        (cluster.shared / "pin").chmod(0o755)
        layouts = sys.argv[1:] or ["1x2", "2x1", "2x2", "8x8"]
        results = {layout: compare(cluster, layout) for layout in layouts}
    if sweeps := {layout: times for layout, times in results.items() if len(times["trun"]) > 1}:
        plot_bus_bandwidth(sweeps, SIZES, BUILD / "busbw.svg")
