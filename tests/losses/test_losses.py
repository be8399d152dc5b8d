import numpy as np
import pytest
import tensorflow as tf

from mtdepth.demo.street import CAR, CLASSES, POLE, ROAD, SKY
from mtdepth.images import read_image
from mtdepth.losses import semantic, stereo
from mtdepth.losses.hints import hint_error, slope_error
from mtdepth.losses.objective import class_maps, loss_terms, total_loss
from mtdepth.recipes import FAST, PAPER
from tests.support import probe, read

DEPTH_ONLY = PAPER.replace(semantic=False)


def column(*values, dtype=np.float32):
    return tf.constant(np.array(values, dtype)[None, ..., None])


def test_the_depth_terms_are_monodepths(shared_data):
    expected = read(shared_data / "reference_values.json")["losses"]
    drive = shared_data / "raw/2011_09_26/2011_09_26_drive_0001_sync"
    left, right = (
        read_image(drive / f"image_0{i}/data/0000000005.png")[None, 119:375, 365:877]
        / np.float32(255)
        for i in (2, 3)
    )
    outputs = {
        f"disparity_{s}": tf.constant(
            2 * np.dstack([probe(i, 256 >> s, 512 >> s) for i in (0, 1)])[None]
        )
        for s in range(4)
    }
    terms = loss_terms(outputs, {"left": left, "right": right}, DEPTH_ONLY)
    for name in "image", "left_right":
        assert float(terms[name]) == pytest.approx(expected[name], rel=2e-4)
    along = np.zeros(2)
    for s in range(4):
        for view, image in enumerate([left, right]):
            small = tf.nn.avg_pool2d(image, 2**s, 2**s, "VALID")
            maps = stereo.smoothness(outputs[f"disparity_{s}"][..., view, None], small)
            along += [np.mean(values) / 2**s for values in maps]
    assert along == pytest.approx([expected["smoothness_x"], expected["smoothness_y"]], rel=2e-4)
    assert float(terms["smoothness"]) == pytest.approx(along.sum(), rel=1e-5)


def test_a_mirrored_and_swapped_pair_has_the_same_depth_terms():
    random = np.random.default_rng(0)
    left, right = random.random((2, 1, 32, 64, 3), np.float32)
    outputs = {
        f"disparity_{s}": 0.3 * random.random((1, 32 >> s, 64 >> s, 2), np.float32)
        for s in range(4)
    }
    mirrored = {name: x[:, :, ::-1, ::-1] for name, x in outputs.items()}
    terms = loss_terms(outputs, {"left": left, "right": right}, DEPTH_ONLY)
    others = loss_terms(
        mirrored, {"left": right[:, :, ::-1], "right": left[:, :, ::-1]}, DEPTH_ONLY
    )
    assert set(terms) == {"image", "left_right", "smoothness"}
    for name in terms:
        assert float(others[name]) == pytest.approx(float(terms[name]), rel=1e-5)


def test_the_box_mean_has_its_true_gradient():
    x = tf.constant(np.random.default_rng(0).random((1, 4, 5, 2)))
    (exact,), (numeric,) = tf.test.compute_gradient(stereo.box_mean, [x])
    np.testing.assert_allclose(exact, numeric, atol=1e-6)


def test_cross_entropy_skips_ignored_pixels_at_either_size():
    recipe, labels = PAPER.replace(depth=False), column([0, 1], [1, 255], dtype=np.int32)
    coarse = tf.math.log([[[[0.25, 0.75]]]])
    expected = -(np.log(0.25) + 2 * np.log(0.75)) / 3
    for logits in coarse, tf.tile(coarse, [1, 2, 2, 1]):
        term = loss_terms({"logits": logits}, {"labels": labels}, recipe)["semantic"]
        assert float(term) == pytest.approx(expected)
    unlabelled = {"labels": tf.fill([1, 2, 2, 1], 255)}
    assert float(loss_terms({"logits": coarse}, unlabelled, recipe)["semantic"]) == 0


def test_the_cross_task_terms_on_values_worked_by_hand():
    disparity, labels = (
        column([0.1, 0.3, 0.6, 0.2, 0.9]),
        column([4, 4, 7, 255, 255], dtype=np.int32),
    )
    np.testing.assert_allclose(
        np.ravel(semantic.multi_task(disparity, labels)[0]), [0.2, 0, 0, 0], atol=1e-6
    )
    jumps = semantic.cross_domain_discontinuity(disparity, labels)[0]
    np.testing.assert_allclose(np.ravel(jumps), [0, np.exp(-1), 0, 0], atol=1e-5)


def test_the_total_has_the_papers_weights():
    names = "image", "left_right", "smoothness", "semantic", "cross_task"
    terms = {name: tf.constant(10.0**power) for power, name in enumerate(names)}
    assert float(total_loss(terms, PAPER, 0.0)) == pytest.approx(1 + 10 + 10 + 100)
    assert float(total_loss(terms, PAPER, 1.0)) == pytest.approx(10121)


def test_the_hint_and_sky_terms_on_values_worked_by_hand():
    recipe = FAST.replace(semantic=False, image_weight=0, max_disparity=0.5, start_disparity=0.05)
    recipe = recipe.replace(hint_tolerance=0.0, hint_lean=1.0, slope_weight=0.0)
    disparity = column([0.1, 0.1, 0.1, 0.1, 0.1, 0.3])
    # Right; twice too far; twice too near; ten times too far; no hint; sky, whose hint is dropped.
    batch = {
        "hints": column([0.1, 0.2, 0.05, 1.0, 0, 0.2]),
        "sky": column([0, 0, 0, 0, 0, 1], dtype=bool),
    }
    terms = loss_terms({"disparity_0": disparity}, batch, recipe)
    by_hand = (0 + 2 * np.log(2) + 0.5 * np.log(2) + 3 * np.log(10)) / 4
    assert float(terms["hint"]) == pytest.approx(by_hand, rel=1e-4)
    assert float(terms["sky"]) == pytest.approx(0.3 / 6 / 0.05)
    assert float(total_loss(terms, recipe, 1.0)) == pytest.approx(by_hand + 0.1, rel=1e-4)


def test_the_hint_terms_gradient_is_that_of_the_relative_depth_error():
    disparity, hints = column([0.1, 0.1]), column([0.2, 0.05])
    with tf.GradientTape() as tape:
        tape.watch(disparity)
        error = hint_error(disparity, hints)
    # |hint / d - 1| changes by -hint / d^2 where the depth is too far, and the opposite if near.
    np.testing.assert_allclose(np.ravel(tape.gradient(error, disparity)), [-20, 5], rtol=1e-3)


def test_a_hints_tolerance_flattens_only_small_errors():
    hints = column([0.1, 0.1 * np.exp(0.075), 0.1 * np.exp(-0.24), 0])
    error = hint_error(column([0.1] * 4), hints, tolerance=0.1)
    expected = [0, np.exp(0.075) * (0.125 - 0.1), np.exp(-0.24) * (0.26 - 0.1), 0]
    np.testing.assert_allclose(np.ravel(error), expected, atol=1e-4)


@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_class_balance_on_values_worked_by_hand(balance):
    labels = column([0, 0, 0, 1], dtype=np.int32)
    logits = tf.math.log([[[[0.5, 0.5]] * 3 + [[0.9, 0.1]]]])
    common, rare = 0.755**-balance, 0.255**-balance  # each class's share, plus 0.005
    by_hand = (3 * common * np.log(2) + rare * np.log(10)) / (3 * common + rare)
    recipe = FAST.replace(depth=False, class_balance=balance, rare_share=0.005)
    term = loss_terms({"logits": logits}, {"labels": labels}, recipe)["semantic"]
    assert float(term) == pytest.approx(by_hand, rel=1e-5)


def test_the_slope_error_sees_a_missing_edge_and_not_a_wrong_scale():
    hints = np.full((1, 16, 160, 1), 0.1, np.float32)
    hints[:, :, 80:] = 0.2
    assert float(slope_error(3 * hints, hints)) == pytest.approx(0, abs=1e-5)
    # Pairs that lie 1 and 4 pixels apart: 1 of 159 and 4 of 156 span the edge.
    flat, by_hand = np.full_like(hints, 0.1), np.log(2) * (1 / 159 + 4 / 156) / 2
    assert float(slope_error(flat, hints)) == pytest.approx(by_hand, rel=1e-3)
    hints[:, :, 76:80] = 0
    assert float(slope_error(flat, hints)) == 0


def test_things_weigh_more_and_cost_more_when_they_are_too_far():
    recipe = FAST.replace(semantic=False, hint_tolerance=0.0, slope_weight=0.0, start_disparity=0.1)
    batch = class_maps(column([ROAD, CAR, POLE, SKY], dtype=np.int32), CLASSES)
    batch |= {"hints": column([0.2] * 4), "teacher": column([0.1, 0.1, 0.2, 0.1])}
    terms = loss_terms({"disparity_0": column([0.1] * 4)}, batch, recipe)
    by_hand = np.log(2) * (2**0.5 + 2 * 2 + 4 * 2) / (1 + 2 + 4)
    assert float(terms["hint"]) == pytest.approx(by_hand, rel=1e-3)
    assert float(terms["teacher"]) == pytest.approx(np.log(2) * 4 * 2 / 7, rel=1e-3)


@pytest.mark.parametrize("baseline_ratio", [0.0, 1.0])
def test_a_hand_held_camera_teaches_slopes_only_if_it_is_a_pair(baseline_ratio):
    hints = np.full((1, 16, 160, 1), 0.1, np.float32)
    hints[:, :, ::2] = 0.2
    batch = {"hints": hints, "left.hand_held": tf.constant([[True]])}
    batch["baseline_ratio"] = tf.fill([1, 1, 1, 1], baseline_ratio)
    recipe = FAST.replace(semantic=False, hint_tolerance=0.0)
    term = loss_terms({"disparity_0": tf.fill(hints.shape, 0.1)}, batch, recipe)["hint"]
    by_hand = np.log(2) * (2**0.5 / 2 + 3 / 2 if baseline_ratio else 2 / 2)
    assert float(term) == pytest.approx(by_hand, rel=1e-3)
