"""The `tf.data` pipeline. Batch k is a pure function of the seed and k."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from mtdepth.data import rearrange
from mtdepth.data.augment import DRAWS, HUE_DRAWS
from mtdepth.data.donors import Donors
from mtdepth.data.frames import DONORS
from mtdepth.data.pool import Pool
from mtdepth.data.store import Record
from mtdepth.errors import UserError
from mtdepth.io.parallel import CORES


class Batches:
    """Every record once per epoch, in a new order each epoch; batches run across epochs."""

    def __init__(
        self,
        pool: Pool,
        records: Sequence[Record],
        batch_size: int,
        seed: int,
        donors: bool = False,
    ) -> None:
        """With `donors`, frames that may be rearranged bring others of their dataset."""
        self.pool, self.records, self.batch_size, self.seed = pool, records, batch_size, seed
        self._donors = Donors(records) if donors and "left.horizon" in pool.names else None
        self._order = functools.lru_cache(4)(self._shuffled)
        self._failure: UserError | None = None

    def _shuffled(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.records))

    def batch(self, step: int, part: int = 0, parts: int = 1) -> dict[str, np.ndarray]:
        """One of `parts` equal parts of step `step`'s batch, as `augment` takes it."""
        rows = np.split(np.arange(self.batch_size), parts)[part]
        places = (divmod(step * self.batch_size + int(row), len(self.records)) for row in rows)
        records = [self.records[self._order(epoch)[place]] for epoch, place in places]
        random = np.random.default_rng([self.seed, 1, step])

        def draw(count: int) -> np.ndarray:
            return random.random((self.batch_size, count), np.float32)[rows]

        batch = {**self.pool.batch(records), "draws": draw(DRAWS), "hue_draws": draw(HUE_DRAWS)}
        if self._donors:
            draws = draw(len(DONORS) + rearrange.DRAWS)
            choices, batch["donor_draws"] = np.hsplit(draws, [len(DONORS)])
            chosen = zip(*map(self._donors.choose, records, choices), strict=True)
            for frame, donors in zip(DONORS, chosen, strict=True):
                lefts = self.pool.batch(donors, only="left")
                batch |= {name.replace("left", frame): x for name, x in lefts.items()}
        return batch

    def stream(self, start: int, stop: int, strategy: Any) -> Iterator[Any]:
        """The batches of steps `start` to `stop`, read ahead, split over the replicas."""
        try:
            yield from strategy.distribute_datasets_from_function(
                lambda context: self._pipeline(start, stop, context)
            )
        except tf.errors.OpError as error:
            raise (self._failure or error) from None

    def _pipeline(self, start: int, stop: int, context: tf.distribute.InputContext) -> Any:
        parts = context.num_replicas_in_sync
        local = parts // context.num_input_pipelines
        example = self.batch(start, 0, parts)

        def read(index: np.ndarray) -> list[np.ndarray]:
            step, replica = divmod(int(index), local)
            try:
                batch = self.batch(step, context.input_pipeline_id * local + replica, parts)
            except UserError as error:
                self._failure = error  # tf.data passes on only an exception's text
                raise
            return [batch[name] for name in example]

        def load(index: tf.Tensor) -> dict[str, tf.Tensor]:
            values = tf.numpy_function(read, [index], [x.dtype for x in example.values()])
            return {
                name: tf.ensure_shape(value, example[name].shape)
                for name, value in zip(example, values, strict=True)
            }

        indices = tf.data.Dataset.range(start * local, stop * local)
        unconverted = tf.autograph.experimental.do_not_convert(load)
        options = tf.data.Options()
        # Nothing here is tuned, and closing the stream can wait up to 60 s for the tuner to wake.
        options.autotune.enabled = False
        return indices.map(unconverted, min(CORES, 8)).prefetch(2 * local).with_options(options)
