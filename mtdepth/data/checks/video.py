"""What `mtdepth check` says and draws of a lone camera's recordings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mtdepth.data.samples import Dataset
from mtdepth.data.tracing import Recording, Traced, describe_lacks
from mtdepth.io.parallel import evenly
from mtdepth.motion.course import Course

LISTED_RECORDINGS = 12
DRAWN_RECORDINGS = 6
MAP_HEIGHT_PX, DPI = 260, 72


def video_lines(traced: Traced, hints: Sequence[np.ndarray]) -> list[str]:
    """`hints` are some frames' inverse depths."""
    teaching = sum(len(recording.samples) for recording in traced.recordings)
    total = teaching + traced.lacks.total()
    lines = [f"Teaching:   {teaching:,} of {total:,} frames ({teaching / max(total, 1):.0%})"]
    if traced.lacks:
        lines.append(f"Left out:   {describe_lacks(traced.lacks)}")
    for recording in traced.recordings[:LISTED_RECORDINGS]:
        lines.append(f"  {recording.folder}: {_summary(traced.dataset, recording)}")
    if len(traced.recordings) > LISTED_RECORDINGS:
        lines.append(f"  ... and {len(traced.recordings) - LISTED_RECORDINGS:,} more recordings")
    known = np.concatenate([np.empty(0), *(values[values > 0] for values in hints)])
    if known.size:
        near, typical, far = np.percentile(1 / known, [1, 50, 99])
        share = known.size / sum(values.size for values in hints)
        lines.append(f"Hints:      on {share:.0%} of the pixels of {len(hints):,} frames")
        lines.append(f"Depth:      {near:.1f} to {far:.1f} m, median {typical:.1f}")
    return lines


def _summary(dataset: Dataset, recording: Recording) -> str:
    files = dataset.layout.scale_files(dataset.root, recording.folder)
    given = dataset.layout.camera_height_m(dataset.root), *files
    scales = [name for name, x in zip(("height", "speed", "poses"), given, strict=True) if x]
    steps = (np.diff(places, axis=0) for places in _stretches_from_above(recording.course))
    travel_m = sum(np.linalg.norm(each, axis=1).sum() for each in steps)
    ground = recording.course.ground
    height = "no steady ground" if ground is None else f"{1 / np.linalg.norm(ground):.2f} m high"
    return (
        f"{len(recording.samples):,} of {len(recording.samples) + recording.lacks.total():,} "
        f"frames, {travel_m:.1f} m by {' and '.join(scales)}, {height}"
    )


def route_maps(recordings: Sequence[Recording], width_px: int) -> np.ndarray:
    """An RGB picture of some recordings' paths from above. Each stretch starts at the origin."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    drawn = evenly(recordings, DRAWN_RECORDINGS)
    inches = (width_px + 1) / DPI, MAP_HEIGHT_PX / DPI
    figure = Figure(inches, dpi=DPI, layout="constrained")
    for axes, recording in zip(
        figure.subplots(1, len(drawn), squeeze=False)[0], drawn, strict=True
    ):
        for places in _stretches_from_above(recording.course):
            axes.plot(*places.T, marker="o", markevery=[0])
        axes.set_title(recording.folder[-28:], fontsize=10, parse_math=False)
        axes.set(xlabel="m to the right", ylabel="m ahead")
        axes.set_aspect("equal", "datalim")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, :width_px, :3]


def _stretches_from_above(course: Course) -> list[np.ndarray]:
    """For each stretch, its frames' places [N, 2], to the right and ahead of its first frame."""
    stretches = []
    for stretch in np.unique(course.stretches[course.stretches >= 0]):
        poses = course.poses[course.stretches == stretch]
        # A camera may look up or down, but its rows stay level.
        level = poses[:, :3, 0]
        spread = level.T @ level + 0.01 * np.outer(poses[0, :3, 2], poses[0, :3, 2]) * len(poses)
        down = np.linalg.eigh(spread)[1][:, 0]
        ahead = np.cross(level[0], down * np.sign(down @ poses[0, :3, 1]))
        stretches.append((poses[:, :3, 3] - poses[0, :3, 3]) @ np.array([level[0], ahead]).T)
    return stretches
