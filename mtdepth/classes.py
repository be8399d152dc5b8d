"""The class table, `classes.json`: one table drives the head, palette, metrics and exports."""

from __future__ import annotations

import colorsys
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.errors import UserError
from mtdepth.files import read_json, write_json

MODEL_LABELLED = "model-labelled"  # how the "source" of pseudo-labels begins
IGNORE = 255  # the index of a pixel that counts nowhere

Color = tuple[int, ...]


@dataclass(frozen=True)
class ClassTable:
    """Class i is the network's output i, and has the pixel value `ids[i]` in label PNGs."""

    names: tuple[str, ...]
    ids: tuple[int, ...]
    colors: tuple[Color, ...]
    ignore: tuple[int, ...] = (IGNORE,)
    source: str = dataclasses.field(default="", compare=False)
    ignored_colors: tuple[Color, ...] = ()  # for labels stored as colours

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def from_names(cls, names: Sequence[str], source: str = "") -> ClassTable:
        return cls.from_json({"classes": list(names), "source": source}, source)

    @property
    def sky(self) -> int | None:
        """The index of the class that lies at infinity, if there is one."""
        return next((i for i, name in enumerate(self.names) if name.lower() == "sky"), None)

    @property
    def palette(self) -> np.ndarray:
        """uint8 [256, 3]: the colour of each index, black past the last class."""
        return np.pad(np.array(self.colors, np.uint8), [(0, 256 - len(self)), (0, 0)])

    def by_index(self, source: str | None = None) -> ClassTable:
        """This table for PNGs that hold indices, as all that mtdepth writes do."""
        source = self.source if source is None else source
        return ClassTable(self.names, tuple(range(len(self))), self.colors, source=source)

    def to_json(self) -> dict[str, Any]:
        classes = [
            {"id": value, "name": name, "color": list(color)}
            for value, name, color in zip(self.ids, self.names, self.colors, strict=True)
        ]
        ignore = [*self.ignore, *map(list, self.ignored_colors)]
        return {"source": self.source, "ignore": ignore, "classes": classes}

    @classmethod
    def from_json(cls, values: dict[str, Any], source: object) -> ClassTable:
        rows, ignore = values.get("classes"), values.get("ignore")
        if rows in ("cityscapes_label_ids", "cityscapes_train_ids"):
            table = dataclasses.replace(CITYSCAPES_LABEL_IDS, source=str(values.get("source", "")))
            if rows == "cityscapes_train_ids":
                table = table.by_index()
            return dataclasses.replace(table, ignored_colors=_CITYSCAPES_VOID_COLORS)
        if not isinstance(rows, list) or not 1 <= len(rows) <= IGNORE:
            raise UserError(
                f'{source}: "classes" must list 1 to {IGNORE} classes, each like '
                '{"id": 0, "name": "road", "color": [128, 64, 128]}.'
            )
        names, ids, colors = zip(*(_row(row, i, source) for i, row in enumerate(rows)), strict=True)
        if ignore is None:
            ignore = [] if IGNORE in ids else [IGNORE]
        if not isinstance(ignore, list) or not all(
            _is_below(value, 2**16) or _is_color(value) for value in ignore
        ):
            raise UserError(
                f'{source}: "ignore" must list pixel values or colours, such as [255, [0, 0, 0]].'
            )
        ignored_colors = tuple(tuple(value) for value in ignore if _is_color(value))
        ignore = [value for value in ignore if not _is_color(value)]
        for kind, used in ("name", names), ("id", (*ids, *set(ignore))):
            if repeated := [
                value for i, value in enumerate(used[: len(ids)]) if value in used[i + 1 :]
            ]:
                raise UserError(f"{source} uses the {kind} {repeated[0]!r} twice. Keep one.")
        return cls(names, ids, colors, tuple(ignore), str(values.get("source", "")), ignored_colors)

    @classmethod
    def read(cls, path: Path) -> ClassTable:
        return cls.from_json(read_json(path), path)

    def write(self, path: Path) -> None:
        write_json(path, self.to_json())


def _is_below(value: Any, limit: int) -> bool:
    return type(value) is int and 0 <= value < limit


def _is_color(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 3 and all(_is_below(c, 256) for c in value)


def _row(row: Any, index: int, source: object) -> tuple[str, int, Color]:
    row = row if isinstance(row, dict) else {"name": row, "id": index}
    name, value = row.get("name"), row.get("id")
    if not isinstance(name, str) or not name.strip() or not _is_below(value, 2**16):
        raise UserError(
            f'{source}: class {index} needs a "name" (text) and an "id" (its pixel value, '
            "0 to 65535)."
        )
    spread = [round(255 * part) for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 0.9)]
    color = row.get("color", list(_CITYSCAPES[name][1]) if name in _CITYSCAPES else spread)
    if not _is_color(color):
        raise UserError(f'{source}: the "color" of {name!r} must be [R, G, B], each 0 to 255.')
    return name.strip(), row["id"], tuple(color)


_CITYSCAPES = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}
# Of the classes that Cityscapes draws but does not score.
_CITYSCAPES_VOID_COLORS = (
    *((0, 0, 0), (111, 74, 0), (81, 0, 81), (250, 170, 160), (230, 150, 140)),
    *((180, 165, 180), (150, 100, 100), (150, 120, 90), (0, 0, 90), (0, 0, 110)),
)
_LABEL_IDS = tuple(value for value, _ in _CITYSCAPES.values())

# The 19 evaluated classes, as the truth PNGs of Cityscapes and KITTI 2015 store them.
CITYSCAPES_LABEL_IDS = ClassTable(
    tuple(_CITYSCAPES),
    _LABEL_IDS,
    tuple(color for _, color in _CITYSCAPES.values()),
    tuple(value for value in range(256) if value not in _LABEL_IDS),
)
