"""The report's charts, each as the text of an SVG file. A model has one colour in all of them."""

from __future__ import annotations

import functools
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mtdepth.evaluation.breakdown import Group
from mtdepth.io.colors import COLORS, depth_ticks
from mtdepth.reporting import worst
from mtdepth.reporting.measure import Measured

P = ParamSpec("P")

WIDTH_INCHES = 10
NAME_LETTERS = 36
CURVES = {
    "train/loss": "Training loss",
    "val/abs_rel": "Depth error on held-out frames",
    "val/miou": "mIoU on held-out frames",
}
STYLE = {
    "text.parse_math": False,  # a name may hold $ and \
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "mtdepth",
    "font.size": 9,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}


def _as_svg(draw: Callable[P, Figure]) -> Callable[P, str]:
    @functools.wraps(draw)
    def drawn(*arguments: P.args, **keywords: P.kwargs) -> str:
        text = io.StringIO()
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*arguments, **keywords).savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()

    return drawn


@_as_svg
def errors(models: Sequence[Measured], groups: Sequence[list[Group]], names: list[str]) -> Figure:
    """Bars of each model's `groups`, with a row for each of `names`."""
    row_inches = 0.16 + 0.08 * len(models)
    figure = Figure((WIDTH_INCHES, 0.9 + row_inches * len(names)))
    error, bias = figure.subplots(1, 2, sharey=True)
    height = 0.8 / len(models)
    for number, (model, own) in enumerate(zip(models, groups, strict=True)):
        if shown := [group for group in own if group.name in names]:
            rows = [names.index(group.name) - 0.4 + (number + 0.5) * height for group in shown]
            error.barh(rows, [group.abs_rel for group in shown], height, **_look(number, model))
            bias.barh(rows, [group.bias for group in shown], height, color=f"C{number}")
    error.set_yticks(range(len(names)), [_fitted(name) for name in names])
    error.set(title="Error (abs_rel)", ylim=(len(names) - 0.5, -0.5))
    bias.set(title="Bias: too near to the left of 0, too far to the right")
    bias.axvline(0, color="black", linewidth=0.8)
    for axes in error, bias:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.grid(False)
    return _with_legend(figure, [error])


@_as_svg
def calibration(models: Sequence[Measured]) -> Figure:
    figure = Figure((WIDTH_INCHES * 0.6, 4))
    axes = figure.subplots()
    for number, model in enumerate(models):
        if model.calibration:
            axes.plot(*zip(*model.calibration.items(), strict=True), "o-", **_look(number, model))
    axes.axline((0, 0), slope=1, color="0.4", linestyle="--", label="as expected")
    axes.set(xlabel="Error that the model expects (uncertainty)", ylabel="Error that it makes")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
        axis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    return _with_legend(figure, [axes])


@_as_svg
def curves(models: Sequence[Measured], tags: Sequence[str]) -> Figure:
    figure = Figure((WIDTH_INCHES * max(len(tags), 2) / len(CURVES), 3))
    panels = list(figure.subplots(1, len(tags), squeeze=False)[0])
    for tag, axes in zip(tags, panels, strict=True):
        for number, model in enumerate(models):
            if points := sorted(model.curves.get(tag, {}).items()):
                line = ".-" if len(points) < 30 else "-"
                axes.plot(*zip(*points, strict=True), line, **_look(number, model))
        axes.set(title=CURVES[tag], xlabel="Step")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _with_legend(figure, panels)


@_as_svg
def color_scales(nearest_m: float, with_uncertainty: bool) -> Figure:
    """What the colours mean in the pictures of the worst frames."""
    limit = f"{worst.LARGEST_ERROR:.0%}"
    depths = {place: f"{metres:g}" for place, metres in depth_ticks(nearest_m)}
    signs = {0: f"-{limit}", 0.25: "too near", 0.5: "0", 0.75: "too far", 1: f"+{limit}"}
    scales: list[tuple[str, Any, dict[float, str]]] = [
        ("Predicted depth (m)", ListedColormap(COLORS[::-1, 0] / 255), depths),
        ("Error", worst.ERROR_COLORS, signs),
    ]
    if with_uncertainty:
        scales.append(("Uncertainty", worst.UNCERTAINTY_COLORS, {0: "0%", 1: limit}))
    figure, column = Figure((WIDTH_INCHES, 0.6)), 1 / (1 + len(scales))
    figure.set_layout_engine("none")
    for number, (title, colors, ticks) in enumerate(scales, 1):  # each under its picture
        axes = figure.add_axes(((number + 0.08) * column, 0.42, 0.84 * column, 0.2))
        axes.imshow([np.arange(256)], colors, aspect="auto", extent=(0, 1, 0, 1))
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set(yticks=[])
        axes.set_title(title, fontsize="medium")
        axes.grid(False)
    return figure


def _look(number: int, model: Measured) -> dict[str, Any]:
    return {"color": f"C{number}", "label": f"{number + 1}. {_fitted(model.name)}"}


def _with_legend(figure: Figure, panels: Sequence[Axes]) -> Figure:
    lines: dict[str, Any] = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        lines |= dict(zip(labels, handles, strict=True))
    columns = max(1, int(figure.get_figwidth() * 12) // (max(map(len, lines)) + 8))
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=columns)
    return figure


def _fitted(name: str) -> str:
    """On one short line, and without characters that an SVG file cannot hold."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= NAME_LETTERS else f"…{name[1 - NAME_LETTERS :]}"
