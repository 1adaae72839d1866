"""Figures for the docs."""

from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.harness import ROOT


@contextmanager
def create_plot(name: str, panel_count: int) -> Iterator[list[Axes]]:
    """Yield `panel_count` axes in one row, then save the figure as docs/images/`name`.png."""
    figure = Figure(figsize=(3.8 * panel_count + 1, 3.4), layout="constrained")
    axes = list(figure.subplots(1, panel_count))
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    yield axes
    (ROOT / "docs" / "images").mkdir(exist_ok=True)
    figure.savefig(ROOT / "docs" / "images" / f"{name}.png", dpi=80)
