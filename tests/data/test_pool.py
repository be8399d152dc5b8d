"""Stereo pairs, video frames and labelled images in one batch, and their rearrangement."""

import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow as tf

from mtdepth.core.classes import IGNORE, ClassTable
from mtdepth.data.augment import augment
from mtdepth.data.batches import Batches
from mtdepth.data.rearrange import Scene, rearranged
from mtdepth.data.reference import in_reference_units
from mtdepth.demo.street import CAR, CLASSES, POLE, ROAD, write_street
from mtdepth.images import read_depth, read_ids, write_image
from mtdepth.losses.objective import loss_terms
from mtdepth.training.preparation import prepare
from mtdepth.training.sources import open_sources
from tests.support import CAMERA, tiny

RECIPE = tiny(
    "fast", height=96, width=288, val_share=0, color_jitter=0, hue_jitter=0, max_disparity=0.15
)


def prepared(*folders, recipe=RECIPE):
    inputs = {"data": folders, "list": None, "labels": None, "val_list": None}
    return prepare(open_sources(inputs, recipe, False), False)


@pytest.fixture(scope="module")
def mixed(street, video, tmp_path_factory):
    """With a narrow rig that has no labels, and images whose classes are in another order."""
    root = tmp_path_factory.mktemp("mixed")
    narrow = write_street(root / "narrow", range(3), dataclasses.replace(CAMERA, baseline_m=0.27))
    shutil.rmtree(narrow / "labels")
    shutil.copytree(street / "left", root / "photos/left")
    for path in (street / "labels/left").iterdir():
        write_image(root / "photos/labels/left" / path.name, 5 - read_ids(path))
    names = [name.upper() for name in reversed(CLASSES.names)]
    ClassTable.from_names([*names, "cone"]).write(root / "photos/labels/classes.json")
    return prepared(street, narrow, video, root / "photos")


def as_the_losses_see(data, records, draw=1.0):
    batch = data.pool.batch(records) | {"draws": np.full((len(records), 7), draw, np.float32)}
    batch = augment({name: tf.constant(x) for name, x in batch.items()}, data.recipe)
    return in_reference_units(batch, data.cameras[0].baseline_m)


def test_every_folders_hints_are_the_reference_cameras_disparity(mixed):
    assert [camera.baseline_m for camera in mixed.cameras] == [0.54]
    for store in mixed.pool.stores[:3]:
        record = store.records[2]
        hints = as_the_losses_see(mixed, [record])["hints"].numpy().squeeze()
        truth_m = read_depth(store.dataset.root / "depth" / record.sample.name.partition("/")[2])
        known = (hints > 0) & (truth_m > 0) & (truth_m < 20)
        assert np.median(CAMERA.depth_m(hints[known]) / truth_m[known]) == pytest.approx(
            1, abs=0.05
        )


def test_labels_are_matched_by_name_and_each_sample_teaches_only_what_it_has(mixed):
    assert mixed.pool.classes.names == (*CLASSES.names, "cone")
    records = [store.records[0] for store in mixed.pool.stores]
    batch = as_the_losses_see(mixed, records)
    pair, unlabelled, _, photo = batch["labels"].numpy()
    assert np.array_equal(pair, photo) and (unlabelled == IGNORE).all()
    outputs = {"disparity_0": tf.fill([4, 96, 288, 1], 0.05), "logits": tf.zeros([4, 48, 144, 7])}
    taught = {}
    for term, output in ("image", "disparity_0"), ("hint", "disparity_0"), ("semantic", "logits"):
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            value = loss_terms(outputs, batch, mixed.recipe)[term]
        taught[term] = tape.gradient(value, outputs[output]).numpy().any((1, 2, 3)).tolist()
    assert taught == {"image": [1, 1, 0, 0], "hint": [1, 1, 1, 0], "semantic": [1, 0, 1, 1]}


def test_a_lone_frame_among_pairs_is_mirrored_with_its_own_targets(mixed):
    record = mixed.pool.stores[2].records[3]
    plain, mirrored = (as_the_losses_see(mixed, [record], draw) for draw in (1, 0))
    for name in "left", "hints", "labels":
        np.testing.assert_allclose(mirrored[name], plain[name][:, :, ::-1], atol=1e-6)


def rearranged_batch(data, records, **shares):
    recipe = data.recipe.replace(flip=False, **shares)
    batches = Batches(data.pool, records, len(records), seed=0, donors=True)
    stored = batches.batch(0)
    for name, values in batches.batch(0, 0, len(records)).items():
        np.testing.assert_array_equal(values[0], stored[name][0])
    batch = augment({name: tf.constant(x) for name, x in stored.items()}, recipe)
    return stored, {name: np.asarray(x) for name, x in batch.items()}


@pytest.mark.parametrize("folder", [0, 2])
def test_rearranging_pairs_or_video_keeps_the_ground_in_its_rows(mixed, folder):
    records = mixed.pool.stores[folder].records
    stored, batch = rearranged_batch(mixed, records, zoom_share=1, strip_share=1, paste_share=1)
    assert abs(batch["left"] - stored["left"] / 255).mean((1, 2, 3)).min() > 0.01
    hints, labels = batch["hints"][..., 0], batch["labels"][..., 0]
    frame, row, column = np.nonzero((labels == ROAD) & (hints > 0))
    ground_m = 1.6 * CAMERA.fy / (row - CAMERA.cy + 1e-3)
    errors = abs(CAMERA.depth_m(hints[frame, row, column]) / ground_m - 1)[row > 60]
    assert np.median(errors) < 0.04 and np.percentile(errors, 90) < 0.15


def test_pasted_things_hide_only_what_is_farther_and_are_not_paired(mixed):
    records = mixed.pool.stores[0].records
    stored, batch = rearranged_batch(mixed, records, zoom_share=0, strip_share=0, paste_share=1)
    pasted = batch["paired"] == 0
    assert pasted.mean() > 0.01 and set(batch["labels"][pasted]) == {CAR, POLE}
    known = pasted & (batch["hints"] > 0)
    assert (batch["hints"][known] > stored["left.hints"][known]).all()
    np.testing.assert_allclose(batch["hints"][~pasted], stored["left.hints"][~pasted], rtol=1e-5)


def test_a_rearranged_pair_still_matches_at_its_hints(mixed):
    _, batch = rearranged_batch(mixed, mixed.pool.stores[0].records, zoom_share=1, strip_share=1)
    recipe = mixed.recipe.replace(semantic=False)
    losses = [
        loss_terms({"disparity_0": factor * batch["hints"]}, batch, recipe)["image"]
        for factor in (0.9, 1.0, 1.1)
    ]
    assert np.argmin(losses) == 1


def test_labelled_photos_are_left_as_they_are(mixed):
    stored, batch = rearranged_batch(mixed, mixed.pool.stores[3].records[:2], zoom_share=1)
    np.testing.assert_allclose(batch["left"], stored["left"] / 255, atol=1e-5)


def test_a_hand_held_cameras_frames_are_only_zoomed():
    def scene(disparity):
        maps = {"left": tf.ones([1, 8, 8, 3]), "hints": tf.fill([1, 8, 8, 1], disparity)}
        return Scene(maps | {"cutouts": tf.fill([1, 8, 8, 1], True)}, tf.fill([1, 1], np.nan))

    recipe = RECIPE.replace(zoom_share=1.0, strip_share=1.0, paste_share=1.0)
    donors, draws = [scene(0.9)] * 2, tf.fill([1, 16], 0.5)
    result = rearranged(scene(0.1), donors, tf.constant([[True]]), draws, recipe)
    np.testing.assert_allclose(result["hints"], 0.1 * 1.6**0.5, rtol=1e-5)
