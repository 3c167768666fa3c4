"""Plots as inline SVG. Their text stays text, so the browser's fonts draw it in any script."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from millside_compile.features.inputs import Floats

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


def plot(draw: Callable[Concatenate[Axes, Arguments], object]) -> Callable[Arguments, Markup]:
    """Turns a function that draws on axes into one that returns the figure."""

    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Markup:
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
        return Markup(re.sub(r"(?s)^.*?<svg [^>]*?(viewBox=\"[^\"]*\")[^>]*>", r"<svg \1>", svg.getvalue()))

    return drawn


@plot
def agreement(axes: Axes, measured: ArrayLike, predicted: ArrayLike, label: str) -> None:
    """Predicted against measured, around the line on which they are equal."""
    shown = _on_scale(axes, {"measured": measured, "predicted": predicted})
    _dots(axes, shown["measured"], shown["predicted"])
    middle = float(np.nanmedian(shown["measured"]))
    axes.axline((middle, middle), slope=1, color="#444", linewidth=0.8)
    axes.set(xlabel=f"measured {label}", ylabel="predicted")


@plot
def histogram(axes: Axes, series: Series, label: str) -> None:
    shown = _on_scale(axes, series)
    every = np.concatenate(list(shown.values()))
    edges = np.histogram_bin_edges(every[np.isfinite(every)], 40)
    for index, (name, values) in enumerate(shown.items()):
        axes.stairs(np.histogram(values, edges)[0], edges, label=name, fill=index == 0, alpha=0.8)
    axes.set(xlabel=label, ylabel="rows")


@plot
def over_time(
    axes: Axes,
    when: ArrayLike,
    series: Series,
    label: str,
    xlabel: str,
    band: tuple[float, float] | None = None,
) -> None:
    """Each series as dots, over a shaded band."""
    for name, values in _on_scale(axes, series).items():
        _dots(axes, when, values, name)
    if band:
        axes.axhspan(*band, color="#000", alpha=0.07, linewidth=0)
    axes.set(xlabel=xlabel, ylabel=label)


@plot
def lines(axes: Axes, series: Series, label: str, xlabel: str) -> None:
    """Each series against its count from 1."""
    for name, values in _on_scale(axes, series).items():
        axes.plot(np.arange(len(values)) + 1, values, label=name, marker="." if len(values) < 60 else "")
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


def _on_scale(axes: Axes, series: Series) -> dict[str, Floats]:
    """Moves wild values in to the plot's edge, so that they do not flatten the rest, and says how many."""
    values = {name: np.asarray(each, dtype=float) for name, each in series.items()}
    every = np.concatenate(list(values.values()))
    ordered = np.sort(every[np.isfinite(every)])
    skipped = max(len(values), len(ordered) // 50)
    if len(ordered) <= 3 * skipped:
        return values
    usual_low, usual_high = ordered[skipped], ordered[-1 - skipped]
    reach = usual_high - usual_low or np.inf
    low, high = usual_low - reach, usual_high + reach
    if wild := np.count_nonzero((every < low) | (every > high)):
        axes.set_title(f"Off the scale, and drawn at its edge: {wild}", loc="left", fontsize=8, color="#555")
    return {name: each.clip(low, high) for name, each in values.items()}


def _dots(axes: Axes, x: ArrayLike, y: ArrayLike, name: str | None = None) -> None:
    step = max(1, -(-np.size(x) // MAX_POINTS))
    axes.scatter(
        np.asarray(x)[::step], np.asarray(y)[::step], 7, alpha=0.5, linewidths=0, label=name, rasterized=True
    )
