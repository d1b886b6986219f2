"""The results as a chart: a panel of bars for each model."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from results import PRICE_ALONE, Results

# The background is transparent, so these must show on both white and black.
INK, OURS, PRICE, THEIRS = "#768390", "#2f81f7", "#8fbcf9", "#a0a8b0"
STYLE: dict[str, object] = {
    "font.size": 10,
    "text.color": INK,
    "ytick.labelcolor": INK,
    "svg.fonttype": "none",
    # With no date either, the same results give the same file.
    "svg.hashsalt": "peers",
}


def draw(results: Results, path: Path) -> None:
    """Write the chart as SVG."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(1.6 + 2.4 * len(results), 2.7), layout="constrained")
        panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
        for panel, (model, rows) in zip(panels, results.items(), strict=True):
            times = [row.nanoseconds / 1000 for row in rows]
            colours = [PRICE if r.name == PRICE_ALONE else OURS if r.ours else THEIRS for r in rows]
            bars = panel.barh([row.name for row in rows], times, height=0.7, color=colours)
            labels = [f"{time:,.{2 if time < 10 else 1 if time < 100 else 0}f}" for time in times]
            panel.bar_label(bars, labels, padding=3)
            panel.set(xlim=(0, 1.25 * max(times)), xticks=[], frame_on=False)
            panel.yaxis.set_inverted(True)
            panel.tick_params(left=False)
            panel.set_title(model, loc="left", fontsize=11, fontweight="bold")
        figure.supxlabel(
            "Microseconds a scenario for the price and its gradient, on one core", fontsize=10
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, format="svg", transparent=True, metadata={"Date": None})
