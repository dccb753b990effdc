"""The README's picture: how long each of the guest's writes took, during each contender's copy."""
import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .meters import Trace

TICKS_MS = [1, 10, 100, 1000]


def draw(file: Path, traces: dict[str, Trace]) -> None:
    matplotlib.rcParams.update({"font.size": 10, "axes.spines.top": False, "axes.spines.right": False})
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    panels = figure.subplots(len(traces), sharex=True, sharey=True)
    for panel, (name, trace), colour in zip(panels, traces.items(), ("#1f6fb2", "#c8551b")):
        during = [took for at, took in trace.writes if 0 <= at <= trace.seconds]
        panel.axvspan(0, trace.seconds, color=colour, alpha=0.08, linewidth=0)
        panel.plot(*zip(*trace.writes), ".", color=colour, markersize=3)
        panel.set_title(f"{name}: {trace.seconds:.0f} s, with writes of {statistics.median(during):.0f} ms at the "
                        f"median and {max(during):.0f} ms at most", loc="left", fontsize=10)
        panel.set_yscale("log")
        panel.set_yticks(TICKS_MS, map(str, TICKS_MS))
        panel.set_ylim(TICKS_MS[0], max(TICKS_MS[-1], max(during) * 1.2, panel.get_ylim()[1]))
        panel.grid(axis="y", alpha=0.3)
    figure.supylabel("A guest's write, ms", fontsize=10)
    panels[-1].set_xlabel("Seconds since the command began. It runs in the shaded part")
    figure.savefig(file, dpi=110, metadata={"Software": None})
