"""Fetching the published lists into a folder."""

from __future__ import annotations

import logging
from pathlib import Path

from mtdepth.data import published
from mtdepth.gate.outputs import check_place
from mtdepth.io.files import StrPath, inside, write_text

log = logging.getLogger(__name__)


def download_lists(out: StrPath, split: str | None = None, mirror: str | None = None) -> None:
    """Leave a split's lists, or all, as NAME.txt in `out` and in the cache, where names resolve."""
    names = published.split_lists(split) if split else list(published.PUBLISHED)
    check_place(out)
    paths = {name: Path(out, f"{name}.txt") for name in names}
    held = {name: published.read_copy(name, path) for name, path in paths.items() if path.exists()}
    for name in paths.keys() - held.keys():
        inside(out, paths[name].name)
    for name, path in paths.items():
        text = held.get(name) or published.list_text(name, mirror)
        for copy in path, published.cached_path(name):
            if not copy.exists():
                write_text(copy, text)
    log.info("%d lists are in %s. Their names now work wherever a list does.", len(names), out)
