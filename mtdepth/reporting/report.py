"""`mtdepth report`, and the same comparison for a notebook."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from mtdepth import __version__
from mtdepth.errors import UserError
from mtdepth.evaluation.bench import Bench, open_bench
from mtdepth.gate.outputs import Inputs, OutputFile, check_apart
from mtdepth.gate.ownership import PAGE
from mtdepth.io.files import StrPath
from mtdepth.reporting.hints import hinted_bench
from mtdepth.reporting.measure import Measured, measure
from mtdepth.reporting.page import render
from mtdepth.reporting.sections import SECTIONS
from mtdepth.reporting.steps import find_steps

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """Some models' errors on one dataset."""

    models: list[Measured]
    about: dict[str, Any]  # the settings that they share

    @property
    def scores(self) -> list[dict[str, Any]]:
        """One flat dictionary for each model, as `report` returns."""
        return [model.scores | self.about for model in self.models]

    def html(self, section: str | None = None) -> str:
        """The report's page, or one section of it: overview, distance, classes, uncertainty,
        flicker, worst, training or speed."""
        if section is None:
            sections = {name: make(self.models) for name, make in SECTIONS.items()}
            paths = [model.scores["model"] for model in self.models]
            return render(sections, self.about | {"models": paths})
        if section not in SECTIONS:
            raise UserError(f"There is no section {section!r}. Choose from: {', '.join(SECTIONS)}.")
        return render({section: SECTIONS[section](self.models)})


def report(
    model: StrPath | Sequence[StrPath],
    data: StrPath,
    out: StrPath,
    *,
    json: StrPath | None = None,
    benchmark: str | None = None,
    list_name: StrPath | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Write one HTML page on the errors of one model or several. The arguments are the flags.

    A folder without depth/ is scored against hints. `options` are `evaluate`'s `max_depth_m`,
    `depth_unit`, `camera_height_m` and `pitch_deg`.

    Returns:
        One flat dictionary for each model, in the order given, each with "abs_rel".
    """
    paths, bench = _paths(model), open_bench(benchmark, data, list_name, **options)
    check_apart(out=out, json=json)
    inputs = Inputs(*paths, list_name, dataset=bench.dataset)
    page = OutputFile(out, "--out", PAGE, inputs)
    scores_file = json and OutputFile(json, "--json", "report", inputs)
    comparison = _compare(paths, bench, list_name)
    with page.write() as partial:
        partial.write_bytes(comparison.html().encode(errors="replace"))
    if scores_file:
        scores_file.write_json(comparison.scores)
    return comparison.scores


def compare(
    model: StrPath | Sequence[StrPath],
    data: StrPath,
    *,
    benchmark: str | None = None,
    list_name: StrPath | None = None,
    **options: Any,
) -> Comparison:
    """Measure what `report` does, and write nothing."""
    return _compare(_paths(model), open_bench(benchmark, data, list_name, **options), list_name)


def summary(scores: Sequence[dict[str, Any]]) -> str:
    """What `report` returned, as text."""
    rows = [(row["model"], row["abs_rel"]) for row in scores]
    header = "model", f"abs_rel against {scores[0]['truth']}"
    lines = [tabulate(rows, header, "plain", ".4f", disable_numparse=[0])]
    for row in scores:
        if row["overlapping_frames"]:
            lines.append(f"{row['model']} trained on {row['overlapping_frames']} of these frames.")
    return "\n".join(lines)


def _paths(model: StrPath | Sequence[StrPath]) -> list[Path]:
    names = [model] if isinstance(model, str | os.PathLike) else list(model)
    if not names or not all(names):
        raise UserError("--model has an empty name. Give run folders or exports, as --model=A,B.")
    paths = [Path(name) for name in names]
    for path in paths:  # now, and not after the others have been scored
        if not path.exists():
            raise UserError(f"--model: {path} does not exist. Check the path.")
    return paths


def _compare(paths: list[Path], bench: Bench, list_name: StrPath | None) -> Comparison:
    truth = "depth" if bench.has_depth else "hints"
    if truth == "hints":
        bench = hinted_bench(bench, list_name)
    steps = find_steps(bench.dataset) if bench.is_folder else []
    models = []
    for path, name in zip(paths, _short_names(paths), strict=True):
        log.info("Measuring %s.", path)
        models.append(measure(path, name, bench, steps))
    about = {
        "benchmark": bench.name,
        "data": str(bench.dataset.root),
        "list": str(list_name or bench.protocol.default_list or "all"),
        "truth": truth,
        "max_depth_m": bench.max_depth_m,
        "mtdepth_version": __version__,
    }
    return Comparison(models, about)


def _short_names(paths: list[Path]) -> list[str]:
    """Without the folders that all of them begin with."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    common = os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(common).as_posix() for path in whole]
