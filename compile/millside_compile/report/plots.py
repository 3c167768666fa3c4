"""Plots as inline SVG. Their text stays text, so the browser's fonts draw it in any script."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from millside_compile.report.page import Html

Arguments = ParamSpec("Arguments")
Series = Mapping[str, ArrayLike]

MAX_POINTS = 5000
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "millside",
    "text.parse_math": False,  # a $ in a column's name is only a $
    "font.size": 9,
    "axes.prop_cycle": "cycler(color=['#2f6690', '#c8551b', '#888888', '#5b8c5a'])",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "date.converter": "concise",
}


def plot(draw: Callable[Concatenate[Axes, Arguments], object]) -> Callable[Arguments, Html]:
    """Turns a function that draws on axes into one that returns the figure."""

    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Html:
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the font here only measures the text
            figure, svg = Figure(figsize=(5.4, 3.5), layout="constrained"), io.StringIO()
            axes = figure.subplots()
            draw(axes, *args, **kwargs)
            if len(axes.get_legend_handles_labels()[1]) > 1:
                figure.legend(loc="outside upper right", ncols=4)
            figure.savefig(
                svg, format="svg", dpi=160, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        return Html(re.sub(r"(?s)^.*?<svg [^>]*?(viewBox=\"[^\"]*\")[^>]*>", r"<svg \1>", svg.getvalue()))

    return drawn


@plot
def agreement(axes: Axes, measured: ArrayLike, predicted: ArrayLike, label: str) -> None:
    """Predicted against measured, around the line on which they are equal."""
    _dots(axes, measured, predicted)
    axes.axline((float(np.nanmean(np.asarray(measured))),) * 2, slope=1, color="#444", linewidth=0.8)
    axes.set(xlabel=f"measured {label}", ylabel="predicted")


@plot
def histogram(axes: Axes, series: Series, label: str) -> None:
    """The outer half percent at each end is counted in the last bar, so that one outlier hides nothing."""
    values = {name: np.asarray(each, dtype=float) for name, each in series.items()}
    low, high = np.nanquantile(np.concatenate(list(values.values())), [0.005, 0.995])
    edges = np.histogram_bin_edges([low, high], 40)
    for index, (name, each) in enumerate(values.items()):
        axes.stairs(
            np.histogram(each.clip(low, high), edges)[0], edges, label=name, fill=not index, alpha=0.8
        )
    axes.set(xlabel=label, ylabel="rows")


@plot
def over_time(
    axes: Axes, when: ArrayLike, series: Series, label: str, xlabel: str = "", band: float | None = None
) -> None:
    """Each series as dots. `band` shades that far to each side of zero."""
    for name, values in series.items():
        _dots(axes, when, values, name)
    if band is not None:
        axes.axhspan(-band, band, color="#000", alpha=0.07, linewidth=0)
    axes.set(xlabel=xlabel, ylabel=label)


@plot
def lines(axes: Axes, series: Series, label: str, xlabel: str) -> None:
    """Each series against its count from 1."""
    for name, values in series.items():
        axes.plot(
            np.arange(np.size(values)) + 1, values, label=name, marker="." if np.size(values) < 60 else ""
        )
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=xlabel, ylabel=label)


@plot
def bars(axes: Axes, names: Sequence[str], series: Series, label: str) -> None:
    """A row for each name, with a bar for each series."""
    height = 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        axes.barh(np.arange(len(names)) - 0.4 + index * height, values, height, align="edge", label=name)
    axes.set_yticks(range(len(names)), [name if len(name) <= 28 else f"{name[:27]}…" for name in names])
    axes.invert_yaxis()
    axes.axvline(0, color="#444", linewidth=0.8)
    axes.set(xlabel=label)


def _dots(axes: Axes, x: ArrayLike, y: ArrayLike, name: str | None = None) -> None:
    step = max(1, -(-np.size(x) // MAX_POINTS))
    axes.scatter(
        np.asarray(x)[::step], np.asarray(y)[::step], 7, alpha=0.5, linewidths=0, label=name, rasterized=True
    )
