"""Depth losses. Images are float32 [B, H, W, 3] in [0, 1]; disparities are float32 [B, H, W, 1]
as a fraction of width. Each function returns a map, which the objective averages."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from mtdepth.layers.warp import DisparityWarp

SSIM_SHARE = 0.85
C1, C2 = 0.01**2, 0.03**2


def differences(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Forward differences of [B, H, W, C] along x, then along y."""
    return x[:, :, 1:] - x[:, :, :-1], x[:, 1:] - x[:, :-1]


def _box_sum(x: tf.Tensor) -> tf.Tensor:
    rows = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
    return rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]


@tf.custom_gradient
def box_mean(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Unpadded 3x3 means. The gradient is the same filter, in place of six padded slices."""
    return _box_sum(x) / 9, lambda dy: _box_sum(tf.pad(dy, [[0, 0], [2, 2], [2, 2], [0, 0]])) / 9


def dissimilarity(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Eq. 5 as (1 - SSIM) / 2, per channel, [B, H - 2, W - 2, 3]."""
    mean_x, mean_y = box_mean(x), box_mean(y)
    product, squares = mean_x * mean_y, tf.square(mean_x) + tf.square(mean_y)
    covariance = box_mean(x * y) - product
    variances = box_mean(tf.square(x) + tf.square(y)) - squares
    ssim = (2 * product + C1) * (2 * covariance + C2) / ((squares + C1) * (variances + C2))
    return tf.clip_by_value((1 - ssim) / 2, 0.0, 1.0)


def image_error(estimate: tf.Tensor, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Eq. 4: its structural and its absolute part, each with its weight."""
    return SSIM_SHARE * dissimilarity(estimate, image), (1 - SSIM_SHARE) * tf.abs(estimate - image)


def left_right_error(disparity: tf.Tensor, other: tf.Tensor, sign: float) -> tf.Tensor:
    """Eq. 6. `sign` is -1 for the left view's disparity, and +1 for the right's."""
    return tf.abs(DisparityWarp()(other, sign * disparity) - disparity)


def smoothness(disparity: tf.Tensor, image: tf.Tensor) -> list[tf.Tensor]:
    """Eq. 7, along x and along y."""
    return [
        tf.abs(step) * tf.exp(-tf.reduce_mean(tf.abs(edge), 3, keepdims=True))
        for step, edge in zip(differences(disparity), differences(image), strict=True)
    ]


def lands_on(mask: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    """1 where a warp by `offset` reads none of the pixels at which `mask` is 0."""
    return tf.cast(DisparityWarp()(1 - mask, offset) == 0, tf.float32)


def is_map_of(values: tf.Tensor, mask: tf.Tensor) -> bool:
    """Whether `values` has the mask's size, less the rows and columns that a window costs."""
    return all(0 <= mask.shape[axis] - values.shape[axis] <= 2 for axis in (1, 2))


def masked(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """A loss map, with 0 for each value that reads a pixel at which `mask` is 0.

    The map's size tells how far a value reads: differences lose a row or a column, and SSIM two.
    """
    window = [1 + mask.shape[axis] - values.shape[axis] for axis in (1, 2)]
    return values * -tf.nn.max_pool2d(-mask, window, 1, "VALID")
