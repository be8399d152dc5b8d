"""A calibration file's syntax (YAML, JSON, XML or INI-like lines) as flat, named entries."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from mtdepth.errors import UserError

MAX_DEPTH = 16
MAX_ARRAY_SIZE = 64  # larger arrays are maps or a board's corners
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# A dotted name and the words under it. A matrix's `data` counts as the matrix's own words.
Entry = tuple[str, list[str]]


def plain(name: str) -> str:
    """`name` without case or punctuation, so that LEFT.K, left_k and a nested K are one key."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


class Document:
    """The entries of one file, looked up by any spelling of their names."""

    def __init__(self, path: Path, entries: Iterable[Entry]) -> None:
        self.path = path
        self.names: dict[str, str] = {}  # from a plain name to the file's spelling
        self._values: dict[str, set[str]] = {}
        for name, words in entries:
            if text := " ".join(" ".join(words).split()):
                self.names[plain(name)] = name
                self._values.setdefault(plain(name), set()).add(text)

    def __contains__(self, name: str) -> bool:
        return plain(name) in self.names

    def text(self, name: str) -> str:
        if name not in self:
            raise UserError(f"{self.path} has no {name}. Give the whole file, as it was written.")
        text, *others = self._values[plain(name)]
        if others:
            raise UserError(f"{self.path} gives {name} twice, with two values. Keep one.")
        return text

    def numbers(self, name: str, *counts: int) -> np.ndarray:
        """The entry's numbers, flat. There must be one of `counts` of them."""
        text = self.text(name)
        try:
            values = np.array(re.findall(r'[^\s,;"\[\]()]+', text), np.float64)
        except ValueError:
            values = np.empty(0)
        if values.size not in counts or not (abs(values) < 1e9).all():
            noun = "number" if counts == (1,) else "numbers"
            expected = f"{' or '.join(map(str, counts))} {noun}"
            raise UserError(
                f"{self.path}: {name} must be {expected}, and is {text[:80]!r}. Correct it there."
            )
        return values

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and name not in self:
            return default
        return self.numbers(name, 1).item()


def parse_lines(text: str, path: Path) -> Document:
    """`[section]`s of `name=value` lines, or of names that have their numbers below them."""
    entries: list[Entry] = []
    section = ""
    for line in text.split("\n"):
        line = line.partition("#")[0].strip()
        if line.startswith("["):
            section = line[:80].strip("[]")
        elif entries and re.match(r"[-+.\d]", line):
            entries[-1][1].append(line)
        elif line and not line.startswith(";"):
            name, _, value = line.partition("=")
            entries.append((_child(section, name.strip()), [value.partition(" ;")[0]]))
    return Document(path, entries)


def parse_tree(text: str, path: Path) -> Document:
    """XML, or YAML, of which JSON is a part. Tags are ignored, so nothing is ever constructed."""
    xml = text.lstrip().startswith("<")
    try:
        return Document(path, _xml_entries(text.strip()) if xml else _yaml_entries(text))
    except (yaml.YAMLError, ElementTree.ParseError, ValueError) as error:
        cause = str(error)
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            cause = f"line {error.problem_mark.line + 1}: {error.problem}"
        raise UserError(
            f"{path} cannot be parsed as {'XML' if xml else 'YAML or JSON'} "
            f"({' '.join(cause.split())[:200]}). Give the calibration as its tool wrote it."
        ) from error


def flatten(values: Mapping[Any, Any], parent: str = "", depth: int = 0) -> Iterator[Entry]:
    """The entries of nested mappings of arrays, lists and scalars. Matrices go row by row."""
    for key, value in values.items():
        name = _child(parent, str(key))
        if isinstance(value, Mapping):
            if depth < MAX_DEPTH:
                yield from flatten(value, name, depth + 1)
            continue
        try:
            array = np.asarray(value)
        except ValueError:  # rows of unequal length
            continue
        if array.size <= MAX_ARRAY_SIZE and array.dtype.kind in "biufU":
            yield name, [str(item) for item in array.ravel().tolist()]


def _child(parent: str, name: str) -> str:
    return f"{parent}.{name[:80]}" if parent else name[:80]


def _open_entry(entries: list[Entry], parent: Entry, name: str) -> Entry:
    if name == "data":
        return parent
    entries.append((_child(parent[0], name), []))
    return entries[-1]


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")


def _xml_entries(text: str) -> list[Entry]:
    if "<!ENTITY" in text:
        raise ValueError("it defines entities")
    entries: list[Entry] = []

    def visit(element: ElementTree.Element, entry: Entry, depth: int) -> None:
        _check_depth(depth)
        entry[1].append((element.text or "").replace('"', ""))
        for child in element:
            visit(child, _open_entry(entries, entry, child.tag), depth + 1)

    visit(ElementTree.fromstring(text), ("", []), 0)
    return entries


def _yaml_entries(text: str) -> list[Entry]:
    # OpenCV's dialect has "%YAML:1.0" and // comments, and needs no space in "data:[".
    text = re.sub(r"(?m)^ *(%|//).*", "", text.replace("\t", "    "))
    text = re.sub(r"(?m)^( *[\w.]+:)(?=\S)", r"\1 ", text)
    # libyaml's composer recurses in C, so the depth is checked on its events first.
    depth = 0
    for event in yaml.parse(text, _YAML_LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        _check_depth(depth)
    entries: list[Entry] = []
    budget = 2 * len(text) + 10_000

    def visit(node: yaml.Node, entry: Entry, depth: int) -> None:
        nonlocal budget
        _check_depth(depth)
        budget -= 1 + len(node.value)
        if budget < 0:
            raise ValueError("its aliases expand to more than twice its size")
        if isinstance(node, yaml.ScalarNode):
            entry[1].append(node.value)
        elif isinstance(node, yaml.SequenceNode):
            for child in node.value:
                visit(child, entry, depth + 1)
        else:
            for key, child in node.value:
                if isinstance(key, yaml.ScalarNode):
                    visit(child, _open_entry(entries, entry, key.value), depth + 1)

    for root in yaml.compose_all(text, _YAML_LOADER):
        visit(root, ("", []), 0)
    return entries
