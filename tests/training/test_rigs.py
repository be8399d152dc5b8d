"""Samples of several rigs teach one network, which predicts for a reference camera."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import mtdepth
from mtdepth.data.augment import augment
from mtdepth.data.frames import geometry_of
from mtdepth.data.reference import in_reference_units
from mtdepth.data.targets.hints import stereo_hints
from mtdepth.demo.street import Street
from mtdepth.losses.objective import loss_terms
from mtdepth.recipes import FAST, PAPER
from mtdepth.training.cameras import cameras_of
from mtdepth.training.preparation import prepare
from mtdepth.training.sources import Opened, Source
from tests.support import CAMERA, tiny


@pytest.mark.parametrize("baseline_m", [0.27, 1.08])
def test_any_rigs_losses_are_least_at_the_reference_cameras_true_disparity(baseline_m):
    recipe = tiny("fast", semantic=False, flip=False, color_jitter=0, hue_jitter=0)
    street, own = Street.random(3), dataclasses.replace(CAMERA, baseline_m=baseline_m)
    (left, depth_m, _), right = street.render(own), street.render(own, baseline_m)[0]
    hints = stereo_hints(left, right, 96, 288, 0.3)[..., None]
    sample = {"left": left, "right": right, "left.hints": hints[0], "right.hints": hints[1]}
    sample |= geometry_of(own) | {"draws": np.ones(7, np.float32)}
    batch = augment({name: tf.constant(x[None]) for name, x in sample.items()}, recipe)
    batch = in_reference_units(batch, CAMERA.baseline_m)
    truth = CAMERA.depth_m(np.where(depth_m > 0, depth_m, 1e3))[None, ..., None]
    scales = [0.5, 0.8, 1, 1.25, 2]
    terms = [loss_terms({"disparity_0": np.float32(s * truth)}, batch, recipe) for s in scales]
    for name in "image", "hint":
        assert scales[np.argmin([term[name] for term in terms])] == 1


def test_a_model_keeps_each_sizes_lens_and_one_baseline(kitti, caplog):
    dataset = mtdepth.open_dataset(kitti, kitti / "train.txt")
    records = prepare(Opened(tiny("fast"), [Source(dataset, "stereo")], None), False).records

    def kept(recipe):
        return [(c.size, c.fx, round(c.baseline_m, 4)) for c in cameras_of(records, recipe, 0)]

    assert kept(FAST) == [((310, 94), 180, 0.5327), ((306, 92), 176, 0.5327)]
    assert kept(PAPER) == [((310, 94), 180, 0.5327), ((306, 92), 176, 0.5373)]
    assert "WARNING" not in caplog.text
    narrow = dataclasses.replace(records[0].camera, baseline_m=0.3)
    records.append(dataclasses.replace(records[0], camera=narrow))
    kept(PAPER)
    assert "1 pairs have another baseline" in caplog.text
