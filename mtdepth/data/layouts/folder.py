"""What a user's stereo and video folders share: calibration.json, labels/, depth/ and scale."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path, PurePosixPath

from mtdepth.core.classes import MODEL_LABELLED
from mtdepth.data.benchmark import (
    Benchmark,
    Truth,
    TruthReader,
    camera_of_truth,
    file_beside,
    steps_per_m,
)
from mtdepth.data.decoding import view_masks
from mtdepth.data.layouts import kitti
from mtdepth.data.layouts.base import CameraReader, HoldsImages, Layout, ScaleFiles, TrueLabels
from mtdepth.data.layouts.recordings import recording_frames
from mtdepth.data.odometry.height import read_camera_height, read_pitch
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError, first_few
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera
from mtdepth.images import find_files, read_depth

CALIBRATION = "calibration.json"
SCALE_SUFFIXES = {"speed": ".csv", "poses": ".txt"}  # by folder, in the order of `ScaleFiles`
_LONE = "."  # the name of a recording whose frames have no folder of their own
_ANY_SUFFIX = ("",)


def _depth_file(dataset: Dataset, sample: Sample) -> Path:
    return file_beside(dataset, sample, "depth")


def _truth_reader(dataset: Dataset, unit: str | None) -> TruthReader:
    """The truth in depth/, less what a black border or mask.png hides."""
    steps = steps_per_m(unit)

    def read(sample: Sample, path: Path) -> Truth:
        depth_m = read_depth(path, steps)
        camera = camera_of_truth(sample, depth_m, path)
        if not sample.fault:
            for mask in view_masks(dataset, [dataset.read(sample.name)]):
                depth_m[~masks.resized(mask, *depth_m.shape)] = 0
        return Truth.of(camera, depth_m)

    return read


DEPTH_FOLDER = Benchmark(_depth_file, _truth_reader, "16-bit PNGs in depth/", has_unit=True)


class UserFolder(Layout):
    """Each folder of images inside `image_folders[0]` is a recording."""

    image_folders: tuple[str, ...]  # one for each view, the network's input first
    may_be_resized = False  # someone's own images may as well be a crop
    has_own_truth = True

    def is_at(self, root: Path) -> bool:
        return (root / self.image_folders[0]).is_dir()

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        root = folder.parent
        if folder.name in ("labels", "depth", *SCALE_SUFFIXES):
            in_use = (root / CALIBRATION).exists() or holds_images(folder)
        else:
            in_use = folder.name in self.image_folders
        return in_use and holds_images(root / self.image_folders[0])

    def camera_reader(self, root: Path) -> CameraReader:
        path, is_stereo = root / CALIBRATION, len(self.image_folders) == 2
        if not path.exists():
            scale = "baseline_m" if is_stereo else "camera_height_m"
            raise UserError(
                f"{path} is missing, and metres need it. Write it with width, height, fx, fy, "
                f"cx, cy (pixels) and {scale}, or use mtdepth rectify."
            )
        camera = Camera.read(path, is_stereo)
        return lambda left: camera

    def frame_reader(self, root: Path) -> Callable[[str], str | None]:
        return kitti.raw_frame  # it may hold KITTI's drives

    def sequence(self, root: Path, folder: str) -> list[str]:
        return recording_frames(root, folder)

    def scale_files(self, root: Path, folder: str) -> ScaleFiles:
        recording = PurePosixPath(*PurePosixPath(folder).parts[1:]).as_posix()
        if recording == _LONE and self._recordings(root) != [_LONE]:
            return None, None
        speed, poses = (_scale_file(root / kind, recording) for kind in SCALE_SUFFIXES)
        return speed, poses

    def check_scale_files(self, root: Path) -> None:
        recordings = self._recordings(root)
        named = [name for name in recordings if name != _LONE]
        for kind, suffix in SCALE_SUFFIXES.items():
            used = {_scale_file(root / kind, name) for name in named or recordings}
            strays = [path for path in find_files(root / kind, _ANY_SUFFIX) if path not in used]
            if strays and named:
                raise UserError(
                    f"No recording in {root / self.image_folders[0]} has the name of "
                    f"{first_few(strays)}. Rename each to {kind}/RECORDING{suffix}, where "
                    f"RECORDING is one of {first_few(named, 6)}, or remove it."
                )
            if strays:
                raise UserError(
                    f"{root / kind} holds {len(strays)} files, and {root / self.image_folders[0]} "
                    "one recording. Keep one file, or give each recording a folder of its name."
                )

    def camera_height_m(self, root: Path) -> float | None:
        return read_camera_height(root / CALIBRATION) if (root / CALIBRATION).exists() else None

    def pitch_deg(self, root: Path) -> float | None:
        return read_pitch(root / CALIBRATION) if (root / CALIBRATION).exists() else None

    def has_depth_truth(self, root: Path) -> bool:
        return (root / "depth").is_dir()

    def true_labels(self, dataset: Dataset) -> TrueLabels | None:
        if not dataset.classes or dataset.classes.source.startswith(MODEL_LABELLED):
            return None
        paths = []
        for sample in dataset.samples:
            expected = (dataset.root / "labels" / sample.name).with_suffix(".png")
            paths.append(Path(sample.labels[0] or expected))
        return dataset.classes, paths

    def shares_rig(self, trained_layout: str, baseline_m: float) -> bool:
        return False  # two folders may come from any two rigs

    def _recordings(self, root: Path) -> list[str]:
        images = root / self.image_folders[0]
        folders = dict.fromkeys(path.parent for path in find_files(images))
        return [folder.relative_to(images).as_posix() for folder in folders]


def _scale_file(folder: Path, recording: str) -> Path | None:
    """A recording's file in speed/ or poses/. A lone recording's may have any name."""
    if recording == _LONE:
        paths = find_files(folder, _ANY_SUFFIX)
        return paths[0] if len(paths) == 1 else None
    paths = find_files(folder, (SCALE_SUFFIXES[folder.name],))
    return next((path for path in paths if path.with_suffix("") == folder / recording), None)
