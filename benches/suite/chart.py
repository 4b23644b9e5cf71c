"""Draws each engine's total time over DuckDB's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLOURS = {"costql": "#1a66c2", "costql, CBO off": "#a9c7ec", "DuckDB": "#555555", "DataFusion": "#b5b5b5"}


def draw(totals: dict[str, dict[str, float]], path: Path) -> None:
    """Draws a panel for each workload in `totals`, with a bar for each engine."""
    figure = Figure(figsize=(2.5 * len(totals) + 1.2, 2.2), layout="constrained")
    panels = figure.subplots(1, len(totals), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (title, ratios) in zip(panels, totals.items(), strict=True):
        bars = panel.barh(list(ratios), list(ratios.values()), color=[COLOURS[name] for name in ratios])
        panel.bar_label(bars, fmt="%.2f", padding=3)
        panel.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        panel.set_xticks([])
        panel.tick_params(length=0)
        panel.margins(x=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Total time over DuckDB's, on the same Parquet files. Shorter is faster.", fontsize="medium")

    # With a fixed salt and no date, the same figures give the same file.
    metadata = {"Date": None, "Creator": None} if path.suffix == ".svg" else None
    with matplotlib.rc_context({"svg.hashsalt": "costql"}):
        figure.savefig(path, metadata=metadata)
