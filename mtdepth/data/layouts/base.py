"""What a dataset's layout must say about itself."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from mtdepth.core.classes import ClassTable
from mtdepth.data.benchmark import Benchmark
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera

MASK_NAMES = "mask.png", "mask_right.png"

CameraReader = Callable[[str], Camera | None]  # from a left image's name
HoldsImages = Callable[[Path], bool]
ScaleFiles = tuple[Path | None, Path | None]  # speed, poses
TrueLabels = tuple[ClassTable, list[Path]]  # and each sample's file


class Layout(abc.ABC):
    """Where one kind of dataset keeps its files. Images are named relative to its root.

    A new dataset implements the five abstract methods, and is added to `LAYOUTS`.
    """

    name: str  # stored with each model that trains on it
    description: str  # for the message that lists the layouts
    benchmarks: Mapping[str, Benchmark] = {}
    top_share = 1.0  # of an image's rows that the network sees
    may_be_resized = True  # whether smaller images than the calibration's are known to be a resize
    has_one_camera = False  # whether depth can be learned from its motion alone
    has_own_truth = False  # whether labels/ is scored as truth

    @abc.abstractmethod
    def is_at(self, root: Path) -> bool:
        """Whether `root` holds a dataset of this kind."""

    @abc.abstractmethod
    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        """Whether such a dataset keeps images or truth in `folder`, so nothing may be put there."""

    @abc.abstractmethod
    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        """The samples to use where there is no list."""

    @abc.abstractmethod
    def right_of(self, left: str) -> str:
        """The name of a left image's right view."""

    @abc.abstractmethod
    def camera_reader(self, root: Path) -> CameraReader:
        """It may give None, where `camera_for_size` knows the camera or the image is missing."""

    def camera_for_size(self, width: int, height: int, source: object) -> Camera:
        raise UserError(f"{source} has no calibration. Check --list.")

    def spellings(self, name: str) -> list[str]:
        """Where a listed image may lie."""
        return [name]

    def frame_reader(self, root: Path) -> Callable[[str], str | None]:
        """A name for a left image that is the same in every dataset cut from its recording."""
        return lambda left: None

    def has_single_images(self, root: Path) -> bool:
        """Whether the dataset is plainly not meant to have right views."""
        return False

    def has_own_metres(self, root: Path) -> bool:
        """Whether it has right views or a scale for its motion, and so needs no teacher."""
        return not self.has_single_images(root)

    def unpaired(self, root: Path, samples: Sequence[Sample]) -> list[Sample]:
        """A faulty sample for each right view that `samples`, which are all, leave over."""
        return []

    def sequence(self, root: Path, folder: str) -> list[str]:
        """All the images directly in `folder`, in time order. Empty if they are no video."""
        return []

    def scale_files(self, root: Path, folder: str) -> ScaleFiles:
        """The speed file and the poses file of the recording in `folder`, where it has them."""
        return None, None

    def check_scale_files(self, root: Path) -> None:
        """Refuse a speed or poses file that belongs to no recording."""
        return

    def camera_height_m(self, root: Path) -> float | None:
        """The camera's height over the ground, where it is known."""
        return None

    def pitch_deg(self, root: Path) -> float | None:
        """How far the camera looks down, where it is known."""
        return None

    def has_depth_truth(self, root: Path) -> bool:
        return True

    def true_labels(self, dataset: Dataset) -> TrueLabels | None:
        return None

    def shares_rig(self, trained_layout: str, baseline_m: float) -> bool:
        """Whether a model's training rig counts as this dataset's own."""
        return trained_layout == self.name

    def hidden_overlap(self, root: Path, trained_on: Collection[str]) -> str | None:
        """Why a model may have seen these frames, although none can be named."""
        return None
