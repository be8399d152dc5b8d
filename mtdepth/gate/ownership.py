"""How mtdepth knows a file as its own: by a folder's ledger, or by a seal in a lone file.

Both hold a digest of the content, so a result that someone has edited or replaced is theirs.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mtdepth.errors import UserError
from mtdepth.io.files import (
    DIGEST_LENGTH,
    FORMAT_VERSION,
    check_version,
    content_digest,
    json_text,
    read_json,
    read_text,
    value_digest,
)

LEDGER = ".mtdepth-outputs.jsonl"
PAGE = "page"  # the kind of file whose seal is a comment in HTML


class Record(NamedTuple):
    name: str  # relative to the ledger's folder
    digest: str
    note: dict[str, str]  # what the command wants to remember, such as what it was made from


class Ledger:
    """What one command has written under a folder, as a line of JSON for each file.

    Lines are only added, each before its file takes its name. So a process may be killed at any
    moment, and several may share a folder.
    """

    def __init__(self, path: Path, command: str) -> None:
        self._path, self._command = path, command
        self._lock = threading.Lock()
        self.records: dict[str, list[Record]] = {}  # by name, oldest first
        for line in path.read_bytes().splitlines() if path.exists() else ():
            try:
                values = json.loads(line)
                check_version(values["format_version"], path)
                record = Record(str(values["name"]), values["digest"], dict(values["note"]))
                if values["command"] == command:
                    self.records.setdefault(record.name, []).append(record)
            except (ValueError, KeyError, TypeError):
                continue  # cut short by a kill or a full disk, so its file never appeared

    def find(self, name: str, path: Path) -> Record | None:
        """The latest record of `name` with the content that `path` has now."""
        if name not in self.records or path.is_symlink() or not path.exists():
            return None
        digest = content_digest(path)
        return next((old for old in reversed(self.records[name]) if old.digest == digest), None)

    def add(self, records: Iterable[Record]) -> None:
        common = {"format_version": FORMAT_VERSION, "command": self._command}
        with self._lock:
            news = [new for new in records if self.records.get(new.name, [])[-1:] != [new]]
            if not news:
                return
            # The newline comes first, to part these from a line that was cut short.
            lines = "".join(f"\n{json.dumps(common | new._asdict())}" for new in news)
            with self._path.open("ab") as file:
                file.write(lines.encode())
            for new in news:
                self.records.setdefault(new.name, []).append(new)


def seal(path: Path, kind: str) -> None:
    """Add a last line to a picture or an array, whose readers stop before it, or to a page."""
    line = _seal_line(kind, content_digest(path))
    with path.open("ab") as file:
        file.write(line)


def sealed_json(values: dict[str, Any] | list[dict[str, Any]], kind: str) -> str:
    """In a list, every object has the checksum of the whole."""
    checksum = value_digest([kind, values])
    if isinstance(values, dict):
        return json_text({**values, "checksum": checksum})
    rows = [{"format_version": FORMAT_VERSION, **row, "checksum": checksum} for row in values]
    return json.dumps(rows, indent=1) + "\n"


def is_sealed(path: Path, kind: str) -> bool:
    """Whether a file is as `seal` or `sealed_json` left it."""
    if not path.is_file():
        return False
    blank = _seal_line(kind, " " * DIGEST_LENGTH)
    content_bytes = path.stat().st_size - len(blank)
    with path.open("rb") as file:
        is_list = file.read(1) == b"["
        file.seek(max(0, content_bytes))
        end = file.read()
    if end.startswith(blank.partition(b"checksum")[0]):
        return end == _seal_line(kind, content_digest(path, content_bytes))
    if is_list:
        return _is_sealed_list(path, kind)
    values = untouched_json(path)
    if values is None:
        return False
    checksum = values.pop("checksum", None)
    return checksum == value_digest([kind, values])


def _is_sealed_list(path: Path, kind: str) -> bool:
    try:
        text = read_text(path)
        rows = json.loads(text)
        for row in rows:
            del row["format_version"], row["checksum"]
    except (UserError, ValueError, RecursionError, KeyError, TypeError):
        return False
    return bool(rows) and text == sealed_json(rows, kind)


def untouched_json(path: Path) -> dict[str, Any] | None:
    """A file's values, if it is laid out exactly as mtdepth writes JSON."""
    try:
        values = read_json(path)
    except UserError:
        return None
    is_untouched = path.read_bytes().splitlines() == json_text(values).encode().splitlines()
    return values if is_untouched else None


def _seal_line(kind: str, digest: str) -> bytes:
    text = f"mtdepth {kind}, format_version {FORMAT_VERSION}, checksum {digest}"
    return (f"\n<!-- {text} -->" if kind == PAGE else f"\n{text}").encode()
