"""What each section of a report holds. page.html lays it out."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mtdepth.evaluation.breakdown import BAND_NAMES, Group
from mtdepth.evaluation.regions import CLASS_SOURCES
from mtdepth.reporting import advice, charts
from mtdepth.reporting.advice import Finding
from mtdepth.reporting.measure import Measured
from mtdepth.reporting.worst import Shown

CHARTED_GROUPS = 12

Models = Sequence[Measured]
Column = tuple[str, str]  # a title, and the format of its figures


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Gallery(NamedTuple):
    model: str
    scales: str  # a chart
    frames: list[Shown]


@dataclass(frozen=True)
class Section:
    title: str
    text: str  # how to read it
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # by model
    chart: str = ""
    table: Table | None = None
    galleries: Sequence[Gallery] = ()


def overview(models: Models) -> Section:
    columns = {
        "recipe": ("Recipe", ""),
        "abs_rel": ("abs_rel", ".3f"),
        "delta1": ("delta1", ".3f"),
        "rmse": ("RMSE (m)", ".2f"),
        "median_ratio": ("Scale", ".3f"),
        "miou": ("mIoU", ".3f"),
        "frames": ("Frames", ","),
    }
    text = (
        "abs_rel is the mean error as a share of the depth, so 0.1 is 10%. delta1 is the share of "
        "pixels within a factor of 1.25, and a scale of 1.05 is 5% too far."
    )
    scored = [pair for pair in _numbered(models).items() if pair[1].scores["abs_rel"] is not None]
    if len(scored) > 1:
        ranking = sorted(scored, key=lambda pair: pair[1].scores["abs_rel"])
        text += (
            f" Model {ranking[0][0]} has the lowest error. Two seeds of one recipe can differ by "
            "several percent, so do not choose by a small gap."
        )
    return Section("Overview", text, _each(models, advice.overview), table=_table(models, columns))


def distance(models: Models) -> Section:
    text = (
        "The headline is a mean over all pixels, and few of them are near, although those matter "
        "most. A bias as large as the error means that the model is always wrong the same way."
    )
    groups = [model.by_distance for model in models]
    names = [name for name in BAND_NAMES if any(g.name == name for own in groups for g in own)]
    return _breakdown("Error by distance", text, advice.distance, models, groups, names)


def classes(models: Models) -> Section:
    groups, shares = [model.by_class for model in models], collections.Counter[str]()
    for own in groups:
        shares.update({group.name: group.share for group in own})
    sources = {model.scores["classes_from"] for model in models if model.by_class}
    text = "The chart has the commonest classes, and the figures under it have all."
    for source in sources:  # one at most, as the folder's labels serve every model
        text += f" Pixels are sorted into them by {CLASS_SOURCES[source]}"
        text += "." if source == "truth" else ", which may be wrong."
    names = [name for name, _ in shares.most_common()]
    return _breakdown("Error by class", text, advice.classes, models, groups, names)


def uncertainty(models: Models) -> Section:
    text = "A model's uncertainty is the error that it expects at each pixel."
    chart = ""
    if any(model.calibration for model in models):
        text += " Where its curve is above the dashed line, it is surer than it should be."
        chart = charts.calibration(models)
    return Section("Is the uncertainty right?", text, _each(models, advice.uncertainty), chart)


def flicker(models: Models) -> Section:
    title, steps = "Flicker", models[0].scores["flicker_steps"]
    if not steps:
        text = (
            "No consecutive frames were found. To measure flicker, report on a stereo or video "
            "folder that has every frame of a recording."
        )
        return Section(title, text)
    text = (
        "How much depth and labels change from one frame to the next, after following each pixel "
        f"and allowing for the camera's travel, over {steps} pairs of frames. Things that move by "
        "themselves add to it."
    )
    columns = {
        "flicker_median": ("Depth change, median", ".1%"),
        "flicker_p95": ("Depth change, 95th percentile", ".1%"),
        "flicker_labels": ("Labels that flip", ".1%"),
    }
    return Section(title, text, _each(models, advice.flicker), table=_table(models, columns))


def worst(models: Models) -> Section:
    galleries = []
    for name, model in _numbered(models).items():
        if model.worst:
            scales = charts.color_scales(model.nearest_m, "uncertainty_mean" in model.scores)
            galleries.append(Gallery(name, scales, model.worst))
    text = (
        "Look for what the strong colours of the errors have in common, such as glare, glass or "
        "things close by, and record more of that to train on. Dark pixels are not scored."
    )
    return Section(
        "Worst frames", text if galleries else "No depth was scored.", galleries=galleries
    )


def training(models: Models) -> Section:
    text = (
        "Each run logged these on its own data, so read their trend, and compare models by the "
        "figures above."
    )
    tags = [tag for tag in charts.CURVES if any(tag in model.curves for model in models)]
    chart = charts.curves(models, tags) if tags else ""
    return Section("Training curves", text, _each(models, advice.training), chart)


def speed(models: Models) -> Section:
    text = "One frame at a time, from its file to its maps. Other busy programs slow it down."
    table = _table(models, {"ms_per_frame": ("Milliseconds a frame", ".0f")})
    return Section("Speed", text, _each(models, advice.speed), table=table)


SECTIONS = {
    section.__name__: section
    for section in (overview, distance, classes, uncertainty, flicker, worst, training, speed)
}


def _breakdown(
    title: str,
    text: str,
    advise: Callable[[Measured], list[Finding]],
    models: Models,
    groups: list[list[Group]],
    names: list[str],
) -> Section:
    if not names:
        return Section(title, "", _each(models, advise))
    rows = []
    for name in names:
        found = [next((group for group in own if group.name == name), None) for own in groups]
        share = max(group.share for group in found if group)
        cells = [f"{group.abs_rel:.1%} ({group.bias:+.0%})" if group else "" for group in found]
        rows.append([name, f"{share:.1%}", *cells])
    chart = charts.errors(models, groups, names[:CHARTED_GROUPS])
    table = Table(["Error (bias)", "Pixels", *_numbered(models)], rows)
    return Section(title, text, _each(models, advise), chart, table)


def _numbered(models: Models) -> dict[str, Measured]:
    return {f"{number}. {model.name}": model for number, model in enumerate(models, 1)}


def _each(models: Models, advise: Callable[[Measured], list[Finding]]) -> dict[str, list[Finding]]:
    """Models of which the same is said share an entry."""
    names = collections.defaultdict(list)
    for name, model in _numbered(models).items():
        names[tuple(advise(model))].append(name)
    return {"\n".join(alike): list(findings) for findings, alike in names.items()}


def _table(models: Models, columns: Mapping[str, Column]) -> Table:
    """A row for each model, and those of `columns` that any has a figure for."""
    keys = [key for key in columns if any(model.scores.get(key) is not None for model in models)]
    rows = []
    for name, model in _numbered(models).items():
        values = ((model.scores.get(key), columns[key][1]) for key in keys)
        rows.append([name, *("" if x is None else format(x, form) for x, form in values)])
    return Table(["Model", *(columns[key][0] for key in keys)], rows)
