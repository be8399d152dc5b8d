"""One pass over a bench's frames, which feeds the scorers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from mtdepth.evaluation.bench import Bench
from mtdepth.evaluation.depth_scorer import DepthFrame, DepthScorer
from mtdepth.evaluation.label_scorer import LabelScorer
from mtdepth.evaluation.overlap import count_overlap
from mtdepth.evaluation.predicted import Predicted
from mtdepth.evaluation.predictions import Predictor
from mtdepth.io.parallel import thread_map

Watcher = Callable[[int, Predicted, DepthFrame | None], None]  # sees each frame, in order


class ModelScorer:
    """A model's `depth` and `labels` scorers, each as far as the bench has truth for it."""

    def __init__(self, predictor: Predictor, bench: Bench) -> None:
        self._predictor, self._card = predictor, predictor.model.card
        self._bench = bench = dataclasses.replace(bench, dataset=predictor.dataset)
        self.labels, self.depth = LabelScorer.of(bench.dataset, self._card.classes), None
        if self._card.recipe.depth and (bench.has_depth or self.labels is None):
            self.depth = DepthScorer(bench, self._card)

    def run(self, allow_overlap: bool, watch: Watcher | None = None) -> dict[str, Any]:
        dataset = self._bench.dataset
        dataset.refuse_faults()
        count_overlap(self._card, dataset, (), allow_overlap)  # by name now, and by content below
        digests, withheld = [], 0
        stream = self._predictor.stream()
        for index, predicted, frame in score_all(stream, self._bench, self.depth, self.labels):
            digests.append(predicted.digest)
            withheld += predicted.withheld
            if watch:
                watch(index, predicted, frame)
        overlap = count_overlap(self._card, dataset, digests, allow_overlap)
        scores: dict[str, Any] = {"frames": len(digests)}
        if self.depth:
            scores |= self.depth.result() | {"withheld_frames": withheld}
        if self.labels:
            scores |= self.labels.result()
        return scores | self._predictor.settings | {"overlapping_frames": overlap}


def score_all(
    stream: Iterator[Predicted],
    bench: Bench,
    depth: DepthScorer | None,
    labels: LabelScorer | None = None,
) -> Iterator[tuple[int, Predicted, DepthFrame | None]]:
    """Give each prediction to the scorers, and pass it on with its index and its errors."""

    def score(numbered: tuple[int, Predicted]) -> tuple[Any, ...]:
        index, predicted = numbered
        depth_frame = label_frame = None
        if depth:
            depth_frame = depth.score(index, predicted)
        if labels and predicted.labels is not None:
            label_frame = labels.score(index, predicted.labels)
        return predicted, depth_frame, label_frame

    frames = len(bench.dataset.samples)
    results = tqdm(thread_map(score, enumerate(stream)), "Scoring", frames, delay=2, disable=None)
    for index, (predicted, depth_frame, label_frame) in enumerate(results):
        if depth:
            depth.add(depth_frame)
        if labels:
            labels.add(label_frame)
        yield index, predicted, depth_frame
