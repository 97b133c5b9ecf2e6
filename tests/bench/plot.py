"""Bus bandwidth against size, as nccl-tests defines it for an allreduce."""

import matplotlib.pyplot as plt

COLOURS = {
    "trun": "#0072b2",
    "Open MPI 4.1": "#d55e00",
    "Open MPI 5": "#e69f00",
    "MPICH": "#009e73",
    "Gloo": "#888888",
}
TICKS = {8: "8 B", 4096: "4 KiB", 256 << 10: "256 KiB", 64 << 20: "64 MiB"}


def plot_bus_bandwidth(sweeps, sizes, path):
    """`sweeps` has microseconds for each size, by layout and contender."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "trun", "font.size": 9})
    figure, (panels,) = plt.subplots(
        1, len(sweeps), figsize=(3.2 * len(sweeps), 3), squeeze=False, layout="constrained"
    )
    for panel, (layout, times) in zip(panels, sweeps.items()):
        hosts, each = map(int, layout.split("x"))
        factor = 2 * (hosts * each - 1) / (hosts * each)
        for name, microseconds in times.items():
            rates = [factor * size / time / 1000 for size, time in zip(sizes, microseconds)]
            panel.plot(sizes, rates, marker=".", label=name, color=COLOURS[name])
        panel.set(xscale="log", ylim=(0, None), title=f"{hosts} x {each} (hosts x ranks)")
        panel.set_xticks(list(TICKS), TICKS.values())
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Bus bandwidth, GB/s")
    panels[0].legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
