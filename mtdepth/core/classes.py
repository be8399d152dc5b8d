"""The class table, `classes.json`: one table drives the head, palette, metrics and exports."""

from __future__ import annotations

import collections
import colorsys
import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, StringConstraints, field_validator

from mtdepth.errors import UserError
from mtdepth.io.files import read_json, write_json
from mtdepth.io.validation import validated

MODEL_LABELLED = "model-labelled"  # how the "source" of pseudo-labels begins
IGNORE = 255  # the index of a pixel that counts nowhere
# Classes by what their names say of them. Movers may move, and stand on the ground.
PEOPLE = frozenset(
    {"person", "pedestrian", "people", "human", "rider", "cyclist", "bicyclist", "motorcyclist"}
    | {"motorcycle", "motorbike", "bicycle", "bike", "scooter"}  # what they ride is part of them
)
VEHICLES = frozenset(
    {"car", "van", "truck", "bus", "train", "tram", "caravan", "trailer", "vehicle"}
    | {"forklift", "tractor"}
)
MOVERS = PEOPLE | VEHICLES
THIN = frozenset({"pole", "traffic light", "traffic sign", "light", "sign"})
THINGS = MOVERS | THIN
GROUNDS = frozenset(
    {"road", "sidewalk", "terrain", "ground", "floor", "parking", "pavement", "grass", "path"}
    | {"lane", "lane marking", "crosswalk", "rail track"}
)

Color = tuple[int, ...]

_Id = Annotated[int, Field(strict=True, ge=0, lt=2**16)]
_Level = Annotated[int, Field(strict=True, ge=0, le=255)]
_Color = tuple[_Level, _Level, _Level]


class _Row(BaseModel):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    id: _Id
    color: _Color | None = None


class _ClassFile(BaseModel):
    classes: list[_Row] = Field(min_length=1, max_length=IGNORE)
    ignore: list[_Id | _Color] | None = None

    @field_validator("classes", mode="before")
    @classmethod
    def with_ids(cls, rows: Any) -> Any:
        """A bare name has its position as its id."""
        if not isinstance(rows, list):
            return rows
        return [{"name": x, "id": i} if isinstance(x, str) else x for i, x in enumerate(rows)]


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

    def indices(self, names: Collection[str]) -> list[int]:
        """Of the classes that have one of these lower-case names. An underscore is a space."""
        return [i for i, name in enumerate(self.names) if name.lower().replace("_", " ") in names]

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
        origin = str(values.get("source", ""))
        if values.get("classes") in ("cityscapes_label_ids", "cityscapes_train_ids"):
            table = CITYSCAPES_LABEL_IDS
            if values["classes"] == "cityscapes_train_ids":
                table = table.by_index()
            return dataclasses.replace(table, source=origin, ignored_colors=_CITYSCAPES_VOID_COLORS)
        fix = (
            f'List 1 to {IGNORE} "classes", each like {{"id": 0, "name": "road", "color": '
            '[128, 64, 128]}, and the values or colours to "ignore", such as [255].'
        )
        file = validated(_ClassFile, values, source, fix)
        names, ids = tuple(row.name for row in file.classes), tuple(row.id for row in file.classes)
        colors = tuple(row.color or _usual_color(row.name, i) for i, row in enumerate(file.classes))
        ignored = file.ignore
        if ignored is None:
            ignored = [] if IGNORE in ids else [IGNORE]
        ignored_ids = tuple(value for value in ignored if isinstance(value, int))
        ignored_colors = tuple(value for value in ignored if isinstance(value, tuple))
        for kind, used in ("name", names), ("id", (*ids, *set(ignored_ids))):
            value, uses = collections.Counter(used).most_common(1)[0]
            if uses > 1:
                raise UserError(f"{source} uses the {kind} {value!r} twice. Keep one.")
        return cls(names, ids, colors, ignored_ids, origin, ignored_colors)

    @classmethod
    def read(cls, path: Path) -> ClassTable:
        return cls.from_json(read_json(path), path)

    def write(self, path: Path) -> None:
        write_json(path, self.to_json())


def _usual_color(name: str, index: int) -> Color:
    """Cityscapes' colour for its classes. Others get hues that lie far apart."""
    if name in _CITYSCAPES:
        return _CITYSCAPES[name][1]
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 0.9))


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
