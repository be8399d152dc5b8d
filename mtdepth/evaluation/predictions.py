"""A model's predictions for a bench's frames."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mtdepth.data.decoding import camera_of
from mtdepth.data.samples import Sample
from mtdepth.errors import UserError
from mtdepth.evaluation.bench import Bench
from mtdepth.evaluation.predicted import Predicted
from mtdepth.evaluation.viewpoints import folder_viewpoint
from mtdepth.images import digest, to_network_size
from mtdepth.inference.job import Job
from mtdepth.inference.model import Model
from mtdepth.inference.outputs.uncertainty import is_withheld
from mtdepth.inference.pitch import VOTERS
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.viewpoint import Viewpoint
from mtdepth.io.parallel import batched, evenly, thread_map


class Predictor:
    """A user's folder takes the path of `predict`. A published protocol shows the network the
    whole image, whatever camera it trained on."""

    def __init__(self, model: Model, bench: Bench) -> None:
        self.model, self._bench, self.dataset = model, bench, bench.dataset
        if model.pixel_range:
            self.dataset = dataclasses.replace(bench.dataset, pixel_range=model.pixel_range)
        viewpoint = folder_viewpoint(model.card, bench) if bench.is_folder else Viewpoint()
        voters = evenly([sample for sample in self.dataset.samples if not sample.fault], VOTERS)
        images = (self.dataset.read(sample.name) for sample in voters)
        self._viewpoint = model.framer.with_pitch(viewpoint, images)

    @property
    def settings(self) -> dict[str, Any]:
        """What `predict` is told about the camera, for a result."""
        return {
            "other_lens": self._viewpoint.focal_px is not None,
            "camera_height_m": self._viewpoint.camera_height_m,
            "pitch_deg": self._viewpoint.pitch_deg,
        }

    def stream(self, samples: Sequence[Sample] | None = None) -> Iterator[Predicted]:
        """For `samples`, which by default are all."""
        samples = self.dataset.samples if samples is None else samples
        return self._as_predict(samples) if self._bench.is_folder else self._as_published(samples)

    def _as_predict(self, samples: Sequence[Sample]) -> Iterator[Predicted]:
        def start(sample: Sample) -> tuple[str, Job]:
            image = self.dataset.read(sample.name)
            if self._viewpoint.focal_px:  # refuse a calibration that is for another size
                camera_of(self.dataset, sample, (image.shape[1], image.shape[0]))
            return digest(image), self.model.job(image, self._viewpoint)

        for batch in batched(thread_map(start, samples), self.model.batch_size):
            digests, jobs = zip(*batch, strict=True)
            for name, finish in zip(digests, self.model.run_jobs(jobs), strict=True):
                yield self._predicted(finish(), name)

    def _predicted(self, prediction: Prediction, name: str) -> Predicted:
        disparity = depth_scale = None
        if prediction.disparity_px is not None:
            disparity = prediction.disparity_px / prediction.image.shape[1]
            if prediction.camera:
                depth_scale = prediction.camera.depth_m(1.0)
            elif self._bench.has_depth:
                raise UserError(
                    f"The model cannot be scored on {self.dataset.root}. {prediction.note} "
                    "Score it on frames from a camera more like its own."
                )
        return Predicted(
            disparity,
            depth_scale,
            has_holes=True,
            labels=prediction.labels,
            uncertainty=prediction.uncertainty,
            withheld=prediction.withheld,
            digest=name,
        )

    def _as_published(self, samples: Sequence[Sample]) -> Iterator[Predicted]:
        model, dataset, fit = self.model, self.dataset, self._bench.protocol.fit_to_truth
        # Where the network sees only the top rows, depth is scored there, and labels everywhere.
        labels_apart = model.classes and dataset.layout.top_share < 1

        def read(sample: Sample) -> tuple[str, np.ndarray, np.ndarray]:
            image = dataset.read(sample.name)
            seen = to_network_size(image[: dataset.kept_rows(len(image))], *model.size)
            return (
                digest(image),
                seen,
                to_network_size(image, *model.size) if labels_apart else seen,
            )

        for batch in batched(thread_map(read, samples), model.batch_size):
            digests, seen, whole = zip(*batch, strict=True)
            outputs = model.run(np.stack(seen))
            if labels_apart:
                outputs["labels"] = model.run(np.stack(whole))["labels"]
            for i, name in enumerate(digests):
                maps = {output: values[i] for output, values in outputs.items()}
                uncertainty = maps.get("uncertainty")
                yield Predicted(
                    fit(maps["disparity"]) if "disparity" in maps else None,
                    labels=maps.get("labels"),
                    uncertainty=None if uncertainty is None else fit(uncertainty),
                    withheld=uncertainty is not None and is_withheld(uncertainty),
                    digest=name,
                )
