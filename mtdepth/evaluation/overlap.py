"""Whether a model trained on the frames that it is about to be scored on."""

from __future__ import annotations

from collections.abc import Sequence

from mtdepth.core.card import ModelCard
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError, first_few

_WAY_OUT = (
    "Score on frames that it has not seen, or pass --allow_overlap, which the result records."
)


def count_overlap(card: ModelCard, dataset: Dataset, digests: Sequence[str], allow: bool) -> int:
    """How many samples the model trained on, by KITTI frame or by content (`digests`, if known)."""
    samples = dataset.samples
    seen = [
        sample.name
        for i, sample in enumerate(samples)
        if sample.frame in card.trained_on or (digests and digests[i] in card.trained_on)
    ]
    if allow:
        return len(seen)
    if seen:
        raise UserError(
            f"The model trained on {len(seen):,} of these {len(samples):,} frames "
            f"({first_few(seen, 2)}), so its score would flatter it. {_WAY_OUT}"
        )
    if suspicion := dataset.layout.hidden_overlap(dataset.root, card.trained_on):
        raise UserError(f"{suspicion} {_WAY_OUT}")
    return 0
