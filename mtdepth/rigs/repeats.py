"""Noticing that a recording is already in the folder, whatever its file is called now."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mtdepth.errors import UserError
from mtdepth.images import read_image
from mtdepth.rigs.recording import is_blank

ENOUGH_FRAMES = 10


class RepeatWatch:
    """Compares a recording's frames, as they are written, with those of their name in others."""

    def __init__(self, source: str, others: Mapping[Path, str]) -> None:
        """`others` are the other recordings' folders, and what to call each."""
        self._source, self._others = source, others
        self._equal_frames = dict.fromkeys(others, 0)  # of those that have not differed yet

    def see(self, frame: Path) -> None:
        alike = [folder for folder in self._equal_frames if (folder / frame.name).exists()]
        if not alike or is_blank(pixels := read_image(frame)):
            return
        for folder in alike:
            if np.array_equal(pixels, read_image(folder / frame.name)):
                self._equal_frames[folder] += 1
            else:
                del self._equal_frames[folder]
        self.check(ENOUGH_FRAMES)

    def check(self, enough: int = 1) -> None:
        """Refuse if so many frames equal another recording's, and none differs."""
        for folder, count in self._equal_frames.items():
            if count >= enough:
                raise UserError(
                    f"{self._source} is already there: its frames are those of "
                    f"{self._others[folder]}. Leave it out. Nothing was written."
                )
