"""A grid of pictures with titles, colour bars and a legend, for the demo and the paper."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox

from mtdepth.core.classes import IGNORE, ClassTable, Color
from mtdepth.data.labels import indices_in
from mtdepth.io.colors import (
    COLORS,
    UNCERTAINTY_COLORS,
    color_disparity,
    color_uncertainty,
    depth_ticks,
    uncertainty_ticks,
)

# Lengths are in inches. A figure is as wide as a page's text, so its type prints at its own size.
WIDTH, GAP, LINE, SWATCH = 7.0, 0.03, 0.16, 0.1
BAR_WIDTH, BAR_HEIGHT = 3.0, 0.09
LOWEST_DPI, WIDEST_PANEL_PX = 200, 640
CAPTION_LETTERS, NAME_LETTERS = 110, 40  # on one line
DEPTH_TITLE = "Depth (m)"
STYLE = {
    "font.size": 8,
    "axes.linewidth": 0.5,
    "text.parse_math": False,  # a class's name may hold $ and \
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3
}


@dataclass(frozen=True)
class Scale:
    """What a colour bar shows, from left to right. Panels with equal scales share a bar."""

    title: str
    colors: tuple[Color, ...]
    ticks: tuple[tuple[float, str], ...]  # each one's place from 0 to 1, and its text


@dataclass(frozen=True)
class Panel:
    pixels: np.ndarray  # uint8 RGB
    scale: Scale | None = None
    legend: tuple[tuple[int, str, Color], ...] = ()  # the index, name and colour of its classes


Row = Mapping[str, Panel]  # by the title of each column


def depth_panel(depth_m: np.ndarray, nearest_m: float, title: str = DEPTH_TITLE) -> Panel:
    """Bright at `nearest_m` and nearer; black far away, and where the depth is 0."""
    inverse = np.divide(1, depth_m, out=np.zeros_like(depth_m), where=depth_m > 0)
    colors = tuple(map(tuple, COLORS[::-1, 0].tolist()))
    ticks = tuple((place, f"{metres:g}") for place, metres in depth_ticks(nearest_m))
    return Panel(color_disparity(inverse, 1 / nearest_m), Scale(title, colors, ticks))


def uncertainty_panel(uncertainty: np.ndarray) -> Panel:
    colors = tuple(map(tuple, UNCERTAINTY_COLORS[:, 0].tolist()))
    scale = Scale("Likely error of the depth", colors, tuple(uncertainty_ticks()))
    return Panel(color_uncertainty(uncertainty), scale)


def labels_panel(labels: np.ndarray, classes: ClassTable) -> Panel:
    palette = classes.palette
    legend = tuple(
        (index, "no label" if index == IGNORE else classes.names[index], tuple(palette[index]))
        for index in indices_in(labels)
    )
    return Panel(palette[labels], legend=legend)


def save_grid(path: Path, rows: Sequence[Row], caption: str = "") -> None:
    """Write a .png, or a .pdf whose text is text and whose pictures keep all their pixels."""
    panels = [panel for row in rows for panel in row.values()]
    scales = list(dict.fromkeys(panel.scale for panel in panels if panel.scale))
    classes = sorted({entry for panel in panels for entry in panel.legend})
    legend = list(dict.fromkeys((name, color) for _, name, color in classes))
    panel_px = min(panels[0].pixels.shape[1], WIDEST_PANEL_PX)
    dpi = max(LOWEST_DPI, round(panel_px * len(rows[0]) / WIDTH))
    is_pdf = path.suffix == ".pdf"
    with matplotlib.style.context(["default", STYLE]):
        # In a figure of one inch, coordinates are inches. Each part is drawn below the last,
        # from y = 0 down, and returns its lower edge.
        figure = Figure((1, 1), dpi=dpi)
        y = _draw_caption(figure, caption)
        y = _draw_rows(figure, y, rows, "none" if is_pdf else "antialiased")
        y = _draw_bars(figure, y, scales)
        y = _draw_legend(figure, y, legend)
        page = Bbox.from_extents(0, y, WIDTH, 0).padded(GAP)
        figure.savefig(path, bbox_inches=page, metadata={"CreationDate": None} if is_pdf else None)


def _draw_caption(figure: Figure, caption: str) -> float:
    y = 0.0
    for line in textwrap.wrap(caption, CAPTION_LETTERS):
        figure.text(WIDTH / 2, y, line, ha="center", va="top")
        y -= LINE + GAP
    return y


def _draw_rows(figure: Figure, y: float, rows: Sequence[Row], interpolation: str) -> float:
    step = (WIDTH + GAP) / len(rows[0])
    width = step - GAP
    y -= LINE - GAP
    for column, title in enumerate(rows[0]):
        figure.text(column * step + width / 2, y + GAP, title, ha="center", va="baseline")
    for row in rows:
        height_px, width_px = next(iter(row.values())).pixels.shape[:2]
        height = width * height_px / width_px
        y -= GAP + height
        for column, panel in enumerate(row.values()):
            axes = figure.add_axes((column * step, y, width, height))
            axes.imshow(panel.pixels, interpolation=interpolation)
            axes.set_axis_off()
    return y


def _draw_bars(figure: Figure, y: float, scales: Sequence[Scale]) -> float:
    if not scales:
        return y
    y -= LINE / 2 + BAR_HEIGHT
    step = WIDTH / len(scales)
    width = min(BAR_WIDTH, 0.85 * step)
    for index, scale in enumerate(scales):
        axes = figure.add_axes((index * step + (step - width) / 2, y, width, BAR_HEIGHT))
        axes.imshow(np.array([scale.colors], np.uint8), aspect="auto", extent=(0, 1, 0, 1))
        axes.set_xticks([place for place, _ in scale.ticks], [text for _, text in scale.ticks])
        axes.set_yticks([])
        axes.tick_params(length=2, width=0.5, pad=2)
        axes.set_xlabel(scale.title, labelpad=1)
    return y - 2 * LINE


def _draw_legend(figure: Figure, y: float, legend: Sequence[tuple[str, Color]]) -> float:
    """In as many columns as the longest name leaves room for."""
    if not legend:
        return y
    names = [textwrap.fill(name, NAME_LETTERS) for name, _ in legend]
    texts = [figure.text(0, 0, name, va="center") for name in names]
    step_x = max(text.get_window_extent().width for text in texts) / figure.dpi + 3 * SWATCH
    step_y = LINE * max(len(name.splitlines()) for name in names)
    lines = math.ceil(len(legend) / max(1, WIDTH // step_x))
    columns = math.ceil(len(legend) / lines)
    left, top = (WIDTH - columns * step_x) / 2 + SWATCH, y - LINE / 2
    for index, (text, (_, color)) in enumerate(zip(texts, legend, strict=True)):
        line, column = divmod(index, columns)
        x, middle = left + column * step_x, top - (line + 0.5) * step_y
        swatch = Rectangle((x, middle - SWATCH / 2), SWATCH, SWATCH, transform=figure.transFigure)
        swatch.set(facecolor=np.divide(color, 255), edgecolor="black", linewidth=0.3)
        figure.add_artist(swatch)
        text.set_position((x + 1.4 * SWATCH, middle))
    return top - lines * step_y
