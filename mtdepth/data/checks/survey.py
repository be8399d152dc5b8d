"""A quick look at each recording of a dataset: are its pairs rectified, and how far apart?"""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtdepth.data.checks import motion, tracking
from mtdepth.data.checks.alignment import MIN_MATCHES, Alignment, match_points, offsets_of
from mtdepth.data.checks.verdicts import Fault
from mtdepth.data.decoding import blacked_out, camera_of, view_masks
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError, first_few
from mtdepth.io.cache import Cache, Entry, cache_key
from mtdepth.io.parallel import evenly, thread_map

PROBED_PAIRS = 40  # over all recordings
MIN_PROBES = 3  # in each
CONFIRMING_PROBES = 16  # in one where a first probe looks wrong
FAULTY_SHARE = 0.3


@dataclass(frozen=True)
class Survey:
    dataset: Dataset  # with the samples of faulty recordings marked
    recordings: list[list[Sample]]
    alignment: Alignment | None  # over the sound recordings; None if nothing has texture


class _Probe(NamedTuple):
    offsets: np.ndarray  # of one pair's matches
    width: int  # 0 for a pair that the decode will refuse
    out_of_step: bool

    def fault(self) -> Fault | None:
        if self.out_of_step:
            return Fault("out of step", motion.EVIDENCE)
        alignment = Alignment.of([self.offsets], self.width)
        fault = alignment.fault() if alignment else None
        return Fault(*fault) if fault else None


def survey(dataset: Dataset) -> Survey:
    """Match features in a few pairs of each recording, and judge the recording as a whole."""
    recordings = _recordings([sample for sample in dataset.samples if not sample.fault])
    cache = Cache()

    def probed(samples: Sequence[Sample]) -> list[_Probe]:
        return list(thread_map(lambda sample: _probe(dataset, sample, cache), samples))

    each = max(MIN_PROBES, PROBED_PAIRS // max(1, len(recordings)))
    faults: dict[str, str] = {}
    sound = []
    for samples in recordings:
        probes = probed(evenly(samples, each))
        if _fault(probes, 0):
            probes = probed(evenly(samples, max(each, CONFIRMING_PROBES)))
        if fault := _fault(probes, FAULTY_SHARE):
            names = first_few([sample.name for sample in samples], 2)
            text = f"The {len(samples):,} pairs of one recording ({names}) are {fault}"
            faults |= {sample.name: text for sample in samples}
        else:
            sound += [probe for probe in probes if probe.width and not probe.fault()]
    marked = [
        dataclasses.replace(sample, fault=faults[sample.name]) if sample.name in faults else sample
        for sample in dataset.samples
    ]
    width = max((probe.width for probe in sound), default=1)
    alignment = Alignment.of([probe.offsets * width / probe.width for probe in sound], width)
    return Survey(dataset.with_samples(marked), recordings, alignment)


def _recordings(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Samples by folder and by their names less the last number. Strays join their folder's."""

    def series(sample: Sample) -> str:
        return re.sub(r"\d+[^\d/]*$", "", sample.name)

    sizes = collections.Counter(map(series, samples))
    groups = collections.defaultdict(list)
    for sample in samples:
        # Names that end in a fixed number, as Cityscapes' do, make a series of each frame.
        named = sizes[series(sample)] >= MIN_PROBES and len(sizes) <= 128
        groups[series(sample) if named else (sample.name.rpartition("/")[0],)].append(sample)
    return list(groups.values())


def _probe(dataset: Dataset, sample: Sample, cache: Cache) -> _Probe:
    def make() -> Entry:
        images = [dataset.read(name) for name in sample.images]
        if images[0].shape != images[1].shape:
            raise UserError("unequal sizes")
        height, width = images[0].shape[:2]
        left, right = blacked_out(images, view_masks(dataset, images))
        points = match_points(left, right)
        if len(points) < MIN_MATCHES:
            points = tracking.track_points(left, right, 0)
        late = motion.out_of_step(points, camera_of(dataset, sample, (width, height)))
        return {"offsets": offsets_of(points)}, (width, late)

    paths = [dataset.root / name for name in sample.images]
    try:
        key = cache_key(("matches", dataset.reading_key, sample.camera), *paths)
        arrays, (width, late) = cache.get(key, make)
    except (UserError, OSError):
        return _Probe(np.empty((0, 2)), 0, False)
    return _Probe(arrays["offsets"], width, late)


def _fault(probes: Sequence[_Probe], tolerated_share: float) -> Fault | None:
    measured = [probe for probe in probes if len(probe.offsets) >= MIN_MATCHES]
    faults = [fault for probe in measured if (fault := probe.fault())]
    # One odd pair condemns a recording only when it is all there is.
    lone = tolerated_share and len(faults) == 1 and len(probes) > 1
    if lone or len(faults) <= tolerated_share * len(measured):
        return None
    kind = collections.Counter(fault.kind for fault in faults).most_common(1)[0][0]
    if kind == "swapped" and tolerated_share and len(faults) < len(measured):
        return None  # some are sound, and the decode judges each pair
    return next(fault for fault in faults if fault.kind == kind)
