"""The paper's tables: their rows, and how a table of results is written."""

from __future__ import annotations

import csv
import io
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from mtdepth.evaluation.summary import METRICS
from mtdepth.gate.outputs import OutputFolder

FOLDER = Path(__file__).parent
SUFFIXES = ".csv", ".tex", ".md"


@dataclass(frozen=True)
class Row:
    title: str
    flags: str  # a flag file in this folder, without its suffix
    same_as: str | None = None  # another table's row, whose run this one shares
    pretraining: str | None = None  # the flag file of a first stage on Cityscapes

    @property
    def name(self) -> str:
        return Path(self.flags).name


@dataclass(frozen=True)
class Table:
    benchmark: str
    caps_m: tuple[float, ...]
    metrics: tuple[str, ...]
    rows: tuple[Row, ...]


TABLES = {
    "2": Table(
        "eigen",
        (80,),
        METRICS[:7],
        (
            Row("monodepth", "table2/monodepth"),
            Row("Eigen, depth only", "table2/eigen_depth", "table3/depth_ff"),
            Row("Eigen, with semantics", "table2/eigen_semantic", "table3/all"),
            Row(
                "Cityscapes + Eigen, depth only",
                "table2/cityscapes_eigen_depth",
                pretraining="table2/pretrain_depth",
            ),
            Row(
                "Cityscapes + Eigen, with semantics",
                "table2/cityscapes_eigen_semantic",
                pretraining="table2/pretrain_semantic",
            ),
        ),
    ),
    "3": Table(
        "eigen",
        (80, 50),
        METRICS[:7],
        (
            Row("Ramirez et al.", "table3/ramirez"),
            Row("depth only + FF", "table3/depth_ff"),
            Row("depth + semantic", "table3/depth_semantic"),
            Row("depth + semantic + FF", "table3/depth_semantic_ff"),
            Row("all", "table3/all"),
        ),
    ),
    "4": Table(
        "kitti2015",
        (80,),
        ("miou",),
        (
            Row("semantic only", "table4/semantic"),
            Row("+ depth", "table4/semantic_depth"),
            Row("+ FF", "table4/semantic_depth_ff"),
            Row("+ multi-task loss", "table4/all"),
        ),
    ),
}

Scored = tuple[str, list[dict[str, Any]]]  # a row's title, and its result for each seed


def write_table(stem: Path, caption: str, metrics: Sequence[str], rows: Sequence[Scored]) -> str:
    """Write STEM.md, .csv and .tex: mean and deviation over seeds. Returns the Markdown."""
    heads, records, cells = ["row", "max_depth_m"], [], []
    for title, results in rows:
        record: list[Any] = [title, f"{results[0]['max_depth_m']:g}"]
        cells.append(record.copy())
        for values in ([result[name] for result in results] for name in metrics):
            mean, spread = statistics.mean(values), statistics.stdev(values) if values[1:] else None
            record += [mean, spread]
            cells[-1].append(f"{mean:.3f}" + ("" if spread is None else f" ± {spread:.3f}"))
        records.append([*record, len(results), results[0]["frames"]])
    sheet = io.StringIO()
    pairs = [column for name in metrics for column in (name, f"{name}_std")]
    csv.writer(sheet).writerows([[*heads, *pairs, "seeds", "frames"], *records])

    columns = [*heads, *metrics]
    tabular = tabulate(cells, columns, "latex", disable_numparse=True).replace("±", r"$\pm$")
    latex = f"\\begin{{table}}\n\\caption{{{_latex(caption)}}}\n{tabular}\n\\end{{table}}\n"
    escaped = "".join(f"\\{c}" if c in "\\`*_<>[]|&" else c for c in caption)
    markdown = f"{escaped}\n\n{tabulate(cells, columns, 'github', disable_numparse=True)}\n"
    outputs = OutputFolder(stem.parent, "run_table")
    for suffix, text in zip(SUFFIXES, (sheet.getvalue(), latex, markdown), strict=True):
        with outputs.write(stem.name + suffix) as partial:
            partial.write_bytes(text.encode())
    return markdown


def _latex(text: str) -> str:
    return "".join(LATEX_ESCAPE_RULES.get(character, character) for character in text)
