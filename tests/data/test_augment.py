import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mtdepth.data.augment import DRAWS, augment
from tests.support import random_batch, tiny


def augmented(recipe, draws):
    batch = random_batch(recipe)
    batch["right.intrinsics"][:, 0, 2] = 20
    batch["draws"] = np.tile(np.float32([*draws, *[0.9] * DRAWS][:DRAWS]), (2, 1))
    return batch, {name: np.asarray(x) for name, x in augment(batch, recipe).items()}


def test_a_flip_mirrors_and_swaps_the_views_with_their_labels_and_hints():
    batch, out = augmented(tiny("fast", hue_jitter=0), [0.1])
    np.testing.assert_allclose(out["left"], batch["right"][:, :, ::-1] / 255, atol=1e-6)
    np.testing.assert_allclose(out["right"], batch["left"][:, :, ::-1] / 255, atol=1e-6)
    for name in "labels", "hints":
        assert np.array_equal(out[name], batch[f"right.{name}"][:, :, ::-1])
    (fx, _, cx), (_, fy, cy), _ = batch["right.intrinsics"][0]
    assert out["left.intrinsics"][0].tolist() == [[fx, 0, 63 - cx], [0, fy, cy], [0, 0, 1]]
    assert out["right.pose"][0, 0, 3] == pytest.approx(-0.54)


@pytest.mark.parametrize(("draw", "gamma", "gain"), [(0, 0.8, 0.5 * 0.8), (1, 1.2, 2 * 1.2)])
def test_colour_changes_span_the_papers_ranges_in_both_views(draw, gamma, gain):
    batch, out = augmented(tiny(), [0.9, 0.1, *[draw] * 5])
    for name in "left", "right":
        expected = np.minimum((batch[name] / 255) ** gamma * gain, 1)
        np.testing.assert_allclose(out[name], expected, atol=1e-5)


def test_hue_turns_about_the_greys_and_saturation_scales_from_them():
    recipe = tiny("fast", color_jitter=0, flip=False)
    batch = random_batch(recipe) | {"hue_draws": np.float32([[0, 1, 0], [0.9, 1, 0]])}
    grey = batch["left"].mean(3, keepdims=True)
    turn = Rotation.from_rotvec(np.full(3, 27 / 3**0.5), degrees=True).as_matrix()
    expected = (grey + 0.5 * (batch["left"] - grey) @ turn.T)[0], batch["left"][1]
    np.testing.assert_allclose(
        augment(batch, recipe)["left"] * 255, np.clip(expected, 0, 255), atol=0.01
    )
