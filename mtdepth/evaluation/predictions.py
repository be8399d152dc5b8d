"""Disparity maps to score: from a model, or from a file in monodepth's format."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.data.benchmark import Benchmark
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.evaluation.other_lens import disparity_through, other_camera
from mtdepth.images import digest, to_network_size
from mtdepth.inference.backends import Arrays
from mtdepth.inference.model import Model
from mtdepth.io.parallel import batched, thread_map


@dataclass(frozen=True)
class Predicted:
    disparity: np.ndarray | None  # as a fraction of width, at any size
    labels: np.ndarray | None = None
    digest: str = ""  # of the image


def blend_flipped(disparity: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    """monodepth's post-processing. `flipped` is the mirrored image's prediction, mirrored back."""
    u = np.linspace(0, 1, disparity.shape[-1], dtype=np.float32)
    left = 1 - np.clip(20 * (u - 0.05), 0, 1)
    right = left[::-1]
    return left * flipped + right * disparity + (1 - left - right) * (disparity + flipped) / 2


def from_model(
    model: Model, dataset: Dataset, protocol: Benchmark, flip: bool, labels: bool
) -> Iterator[Predicted]:
    # Where the network sees only the top rows, depth is scored there, and labels everywhere.
    labels_apart = labels and dataset.layout.top_share < 1
    camera = other_camera(model.card, dataset)

    def read(sample: Sample) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
        image = dataset.read(sample.name)
        seen = to_network_size(image[: dataset.kept_rows(len(image))], *model.size)
        whole = to_network_size(image, *model.size) if labels_apart else seen
        return digest(image), seen, whole, image if camera else seen

    def run(images: np.ndarray) -> Arrays:
        outputs = model.run(images)
        if flip and "disparity" in outputs:
            mirrored = model.run(np.ascontiguousarray(images[:, :, ::-1]))["disparity"]
            outputs["disparity"] = blend_flipped(outputs["disparity"], mirrored[:, :, ::-1])
        return outputs

    for batch in batched(thread_map(read, dataset.samples), model.batch_size):
        digests, seen, whole, originals = zip(*batch, strict=True)
        if camera:
            maps = [disparity_through(camera, image, model.card, run) for image in originals]
            outputs = {"disparity": np.stack(maps)}
        else:
            outputs = run(np.stack(seen))
        if labels_apart or (labels and camera):
            outputs["labels"] = model.run(np.stack(whole))["labels"]
        for i, name in enumerate(digests):
            disparity = None
            if "disparity" in outputs:
                disparity = protocol.fit_to_truth(outputs["disparity"][i])
            yield Predicted(disparity, outputs["labels"][i] if labels else None, name)


def from_file(path: Path, frames: int) -> Iterator[Predicted]:
    expected = f"a .npy of floats [{frames}, H, W]: disparity as a fraction of width, in list order"
    if not path.is_file():
        raise UserError(f"--predictions: {path} is not a file. Give {expected}.")
    try:
        maps = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise UserError(f"{path} is not a plain array ({error}). Give {expected}.") from error
    if maps.ndim != 3 or len(maps) != frames or maps.dtype.kind != "f" or not maps.size:
        raise UserError(f"{path} holds {maps.dtype} {list(maps.shape)}. Give {expected}.")
    for index, stored in enumerate(maps):
        disparity = np.asarray(stored, np.float32)
        low, high = disparity.min(), disparity.max()
        if not 0 <= low <= high <= 1:
            raise UserError(
                f"{path}: frame {index} runs from {low:g} to {high:g}, outside 0 to 1, so it may "
                f"be depth, pixels or scaled. Give {expected}."
            )
        yield Predicted(disparity)
