"""`mtdepth check`: what a dataset holds, from every path and a spread of its samples."""

from __future__ import annotations

import collections
import dataclasses
import logging
from dataclasses import dataclass

import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.data.checks.survey import Survey, survey
from mtdepth.data.checks.video import route_maps, video_lines
from mtdepth.data.decoding import Decoded, camera_of, decode
from mtdepth.data.labels import indices_in, pixel_counts, read_labels, refuse_lost_class
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.labels import Labels
from mtdepth.data.targets.motion import has_enough_hints, motion_hints
from mtdepth.data.tracing import trace
from mtdepth.errors import UserError, first_few
from mtdepth.images import resize_nearest, to_network_size
from mtdepth.io.colors import color_disparity
from mtdepth.io.parallel import evenly, thread_map
from mtdepth.motion.route import Lack

log = logging.getLogger(__name__)

DECODED_SAMPLES = 400
MATCHED_FRAMES = 40  # of a video's decoded frames, which take longer
SHEET_ROWS = 8
THUMBNAIL_WIDTH = 416
HIDDEN_COLOR = 255, 0, 255


@dataclass(frozen=True)
class _Seen:
    sample: Sample
    size: tuple[int, int]
    class_pixels: np.ndarray
    hidden_share: float
    measured: bool
    thumbnails: list[np.ndarray]
    hints: np.ndarray | None  # a video frame's inverse depth, at the thumbnails' size


@dataclass(frozen=True)
class Report:
    dataset: Dataset  # with every fault that was found marked
    lines: list[str]
    sheet: np.ndarray | None  # a row per sample: its views or its hints, and its labels
    seen: list[_Seen]
    recordings: list[list[Sample]]  # of a dataset of pairs

    def conclusion(self) -> str:
        """What has passed, which is only what was measured. Raises if the data has not."""
        dataset = self.dataset
        dataset.refuse_faults()
        notes = []
        if dataset.classes:
            found = _indices_found(dataset, dataset.classes, self.seen)
            refuse_lost_class(dataset.classes, found, dataset.root)
            notes = _absent_classes(dataset.classes, found)
        hints = [item.hints for item in self.seen if item.hints is not None]
        if hints and not any(has_enough_hints((values > 0).mean()) for values in hints):
            raise UserError(
                f"The frames of {dataset.root} {Lack.FEW_HINTS.value}. Check its calibration."
            )
        measured = {item.sample.name: item.measured for item in self.seen}
        unmeasured = 0
        for samples in self.recordings:
            judged = [sample.name for sample in samples if sample.name in measured]
            blank = [name for name in judged if not measured[name]]
            unmeasured += len(blank)
            if len(blank) > len(judged) / 2:
                raise UserError(
                    f"The alignment of {dataset.root} could not be measured: {len(blank):,} of the "
                    f"{len(judged):,} pairs of one recording ({first_few(blank, 2)}) have too "
                    "little texture to match, and cannot teach depth. Record a lit, sharp scene."
                )
        total, passed = len(dataset.samples), len(self.seen) - unmeasured
        if passed == total:
            return "\n".join([*notes, "No faults found."])
        sentences = [f"{passed:,} of the {total:,} samples were measured, and are sound."]
        if unmeasured:
            sentences.append(f"{unmeasured:,} had too little texture to measure.")
        if len(self.seen) < total:
            sentences.append("--all decodes the others.")
        return "\n".join([*notes, " ".join(sentences)])


def check(dataset: Dataset, everything: bool = False, motion: bool = False) -> Report:
    """Run training's checks; those that need a decode on `DECODED_SAMPLES`, or on `everything`.

    With `motion`, the samples are a lone camera's frames.
    """
    surveyed = survey(dataset) if dataset.views == 2 else None
    traced, total = trace(dataset) if motion else None, len(dataset.samples)
    dataset = traced.dataset if traced else dataset
    present = [sample for sample in dataset.samples if not sample.fault]
    chosen = evenly(present, len(present) if everything else DECODED_SAMPLES)
    pictured = {sample.name for sample in evenly(chosen, SHEET_ROWS)}
    matched = pictured | {sample.name for sample in evenly(chosen, MATCHED_FRAMES - SHEET_ROWS)}
    results = list(
        thread_map(lambda s: _look(dataset, s, s.name in pictured, s.name in matched), chosen)
    )
    seen = [result for result in results if isinstance(result, _Seen)]
    failed = {result.name: result for result in results if isinstance(result, Sample)}
    marked = (surveyed.dataset if surveyed else dataset).samples
    dataset = dataset.with_samples([failed.get(sample.name, sample) for sample in marked])

    sizes = collections.Counter(item.size for item in seen).most_common(6)
    kind = "stereo pairs" if surveyed else "single images, for the semantic task only"
    kind = "frames of video" if traced else kind
    lines = [
        f"Layout:     {dataset.layout.name}",
        f"Samples:    {total:,} {kind}; {len(chosen):,} decoded",
        "Sizes:      " + ", ".join(f"{w}x{h} ({count:,})" for (w, h), count in sizes),
    ]
    if surveyed and seen:
        lines += _geometry(surveyed, seen[0])
    hints = [item.hints for item in seen if item.hints is not None]
    if traced:
        lines += video_lines(traced, hints)
    if dataset.pixel_range:
        lines.append(f"Pixels:     {dataset.pixel_range}")
    if hidden := [item.hidden_share for item in seen if item.hidden_share]:
        lines.append(
            f"Hidden:     {np.mean(hidden):.1%} of {len(hidden):,} images, by a black border or "
            "mask.png (magenta on the sheet)"
        )
    lines += _classes(dataset, seen)
    nearest = max([1e-3, *(np.percentile(values, 95) for values in hints)])
    rows = [_row(item, nearest) for item in seen if item.thumbnails]
    if traced and rows:
        rows.append(route_maps(traced.recordings, rows[0].shape[1]))
    sheet = np.vstack(rows) if rows else None
    return Report(dataset, lines, sheet, seen, surveyed.recordings if surveyed else [])


def _look(dataset: Dataset, sample: Sample, pictured: bool, matched: bool) -> _Seen | Sample:
    try:
        decoded = decode(dataset, sample)
        labels = Labels(dataset.classes).read(sample, decoded) if dataset.classes else []
        hints = motion_hints(dataset, sample, decoded) if sample.moment and matched else None
    except UserError as error:
        return dataclasses.replace(sample, fault=str(error))
    counts = pixel_counts(labels[0]) if labels else np.zeros(256)
    hidden_share = 1 - float(decoded.masks[0].mean()) if decoded.masks else 0.0
    thumbnails = _thumbnails(decoded, labels, dataset) if pictured else []
    if hints is not None:
        hints = resize_nearest(hints, *_thumbnail_size(decoded))
    return _Seen(sample, decoded.size, counts, hidden_share, decoded.measured, thumbnails, hints)


def _row(item: _Seen, nearest: float) -> np.ndarray:
    """`nearest` is the inverse depth that is drawn brightest."""
    first, *others = item.thumbnails
    hints = [] if item.hints is None else [color_disparity(item.hints, nearest)]
    return np.hstack([first, *hints, *others])


def _thumbnail_size(decoded: Decoded) -> tuple[int, int]:
    height, width = decoded.images[0].shape[:2]
    return max(1, round(height * THUMBNAIL_WIDTH / width)), THUMBNAIL_WIDTH


def _thumbnails(decoded: Decoded, labels: list[np.ndarray], dataset: Dataset) -> list[np.ndarray]:
    size = _thumbnail_size(decoded)
    thumbnails = [to_network_size(image, *size).copy() for image in decoded.images]
    for thumbnail, mask in zip(thumbnails, decoded.masks, strict=False):
        thumbnail[~resize_nearest(mask, *size)] = HIDDEN_COLOR
    if len(thumbnails) == 2:
        for thumbnail in thumbnails:
            thumbnail[12::24] = 0, 255, 0
    if dataset.classes:
        thumbnails.append(dataset.classes.palette[resize_nearest(labels[0], *size)])
    return thumbnails


def _geometry(surveyed: Survey, first: _Seen) -> list[str]:
    camera, alignment = camera_of(surveyed.dataset, first.sample, first.size), surveyed.alignment
    lines = [f"Camera:     focal length {camera.fx:.1f} px, baseline {camera.baseline_m:.4f} m"]
    if alignment is None:
        return [*lines, "Rows:       no sound recording has enough texture to measure"]
    low, middle, high = alignment.disparity_px
    far, typical, near = (
        camera.depth_m(max(px, 0.1) / alignment.width) for px in alignment.disparity_px
    )
    return [
        *lines,
        f"Rows:       {alignment.row_offset_px:.2f} px apart (median of feature matches in "
        f"{len(surveyed.recordings)} recordings)",
        f"Disparity:  {low:.1f} to {high:.1f} px, median {middle:.1f} (1st to 99th percentile)",
        f"Depth:      {near:.1f} to {far:.1f} m, median {typical:.1f}",
    ]


def _classes(dataset: Dataset, seen: list[_Seen]) -> list[str]:
    if not (dataset.classes and seen):
        return ["Labels:     none"]
    pixels = np.array([item.class_pixels for item in seen], float).sum(0)
    shares = [*zip(dataset.classes.names, pixels, strict=False), ("(ignored)", pixels[-1])]
    return [f"Labels:     {dataset.classes.source or 'source not stated'}"] + [
        f"  {name:20} {count / pixels.sum():7.2%}" for name, count in shares
    ]


def _indices_found(dataset: Dataset, classes: ClassTable, seen: list[_Seen]) -> set[int]:
    """The classes in all the labels, of both views. It reads on only while one is missing."""
    found = set(np.flatnonzero(sum(item.class_pixels for item in seen)).tolist())
    wanted = set(range(len(classes)))
    if wanted <= found:
        return found
    paths = [path for sample in dataset.samples for path in sample.labels if path]
    log.info("Looking for the rarest classes in all %s label files.", f"{len(paths):,}")
    for indices in thread_map(lambda path: indices_in(read_labels(path, classes)), paths):
        found.update(indices)
        if wanted <= found:
            break
    return found


def _absent_classes(classes: ClassTable, found: set[int]) -> list[str]:
    names = [repr(name) for index, name in enumerate(classes.names) if index not in found]
    if not names:
        return []
    kind, them = ("class", "it") if len(names) == 1 else ("classes", "them")
    return [
        f"No label file has a pixel of the {kind} {', '.join(names)}, so a model cannot learn "
        f"{them} from this data: if you need {them}, add labelled images that show {them}."
    ]
