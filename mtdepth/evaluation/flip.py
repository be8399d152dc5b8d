"""monodepth's post-processing: blending in the prediction for the mirrored image."""

from __future__ import annotations

import numpy as np

from mtdepth.inference.backends import Arrays, Backend


class WithFlip:
    """A backend whose disparity is blended so. Its other outputs stay as they are."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.card, self.rectifies = backend, backend.card, backend.rectifies
        self.size = backend.size

    def __call__(self, images: np.ndarray) -> Arrays:
        outputs = self._backend(images)
        if "disparity" in outputs:
            mirrored = self._backend(np.ascontiguousarray(images[:, :, ::-1]))["disparity"]
            outputs["disparity"] = blend_flipped(outputs["disparity"], mirrored[:, :, ::-1])
        return outputs

    def fingerprint(self) -> str:
        return f"{self._backend.fingerprint()} with flip"


def blend_flipped(disparity: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    """`flipped` is the mirrored image's prediction, mirrored back."""
    u = np.linspace(0, 1, disparity.shape[-1], dtype=np.float32)
    left = 1 - np.clip(20 * (u - 0.05), 0, 1)
    right = left[::-1]
    return left * flipped + right * disparity + (1 - left - right) * (disparity + flipped) / 2
