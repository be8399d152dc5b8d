"""Which samples validate a run: whole recordings, or stretches with a gap on each side.

A frame that lies a moment from a training frame would score as well as that one does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.data.layouts.recordings import in_time_order
from mtdepth.data.store import Record
from mtdepth.io.parallel import evenly

MAX_HELD_OUT = 256
MIN_SAMPLES = 20  # with fewer, none is held out
STRETCHES = 4
# A gap grows until its next frame no longer looks like the stretch's end, within these limits.
MIN_GAP, MAX_GAP, MAX_GAP_SHARE = 2, 60, 0.03
ALIKE = 0.5  # the correlation of two thumbnails. KITTI's frames fall to it in about a second
THUMBNAIL_SIZE = 32, 16
MEAN_VOTERS = 48

Likeness = Callable[[Record, Record], float]


class Holdout(NamedTuple):
    records: list[Record]
    gaps: list[Record]  # neither trained on nor scored


def hold_out(records: Sequence[Record], share: float) -> Holdout:
    """Samples that teach depth and those that have only labels each give their own share."""
    holdout = Holdout([], [])
    for teaches_depth in True, False:
        kind = [record for record in records if bool(record.camera) == teaches_depth]
        if count := _count(kind, share):
            _add_stretches(holdout, kind, count)
    return holdout


def lone_frames(records: Sequence[Record], share: float) -> Holdout:
    """What a run from before version 0.5.0 held out. Those runs did not store it."""
    return Holdout(evenly(records, _count(records, share)), [])


def _count(records: Sequence[Record], share: float) -> int:
    if len(records) < MIN_SAMPLES:
        return 0
    return min(math.ceil(share * len(records)), MAX_HELD_OUT)


def _add_stretches(holdout: Holdout, records: Sequence[Record], count: int) -> None:
    recordings = sorted(_recordings(records), key=len)
    stretches = min(STRETCHES, count, len(records) // MIN_SAMPLES)
    length = math.ceil(count / stretches)
    longest_gap = int(np.clip(MAX_GAP_SHARE * len(records), MIN_GAP, MAX_GAP))
    likeness = _likeness_in(records)
    held: dict[Path, Record] = {}
    gaps: dict[Path, Record] = {}
    for recording, end in _ends(recordings, stretches):
        if len(held) >= count:
            break
        is_short = len(recording) <= min(2 * length, len(records) // 2)
        start = 0 if is_short else max(0, end - length)
        held |= {record.path: record for record in recording[start:end]}
        before, after = recording[:start][::-1], recording[end:]
        for edge, neighbours in (recording[start], before), (recording[end - 1], after):
            for distance, neighbour in enumerate(neighbours[:longest_gap]):
                if distance >= MIN_GAP and likeness(edge, neighbour) < ALIKE:
                    break
                gaps[neighbour.path] = neighbour
    holdout.records.extend(held.values())
    holdout.gaps.extend(record for path, record in gaps.items() if path not in held)


def _recordings(records: Sequence[Record]) -> list[list[Record]]:
    """The samples of each folder, in time order, however a list has shuffled them."""
    folders: dict[Path, list[Record]] = {}
    for record in records:
        folders.setdefault(record.path.parent, []).append(record)
    recordings = []
    for own in folders.values():
        stems = in_time_order(record.path.stem for record in own)
        places = {stem: place for place, stem in enumerate(stems)}
        recordings.append(sorted(own, key=lambda record: places[record.path.stem]))
    return recordings


def _ends(recordings: list[list[Record]], stretches: int) -> list[tuple[list[Record], int]]:
    """Where stretches may end: first at each recording's own end, which needs no gap after it."""
    parts = math.ceil(stretches / len(recordings))
    return [
        (recording, math.ceil(len(recording) * part / parts))
        for part in range(parts, 0, -1)
        for recording in recordings
    ]


def _likeness_in(records: Sequence[Record]) -> Likeness:
    """It leaves out what all frames share, such as a bright sky over a dark road."""
    usual = np.mean([_thumbnail(record) for record in evenly(records, MEAN_VOTERS)], axis=0)

    def detail(record: Record) -> np.ndarray:
        values = _thumbnail(record) - usual
        values -= values.mean()
        return values / (np.linalg.norm(values) + 1e-6)

    return lambda one, other: float(detail(one) @ detail(other))


def _thumbnail(record: Record) -> np.ndarray:
    grey = cv2.cvtColor(record.store.arrays(record)["left"], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel().astype(float)
