"""How far a model says that it can be trusted."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData

import mtdepth
from mtdepth.core.weights import read_weights
from mtdepth.demo.drive import camera_pose
from mtdepth.demo.street import Street, write_street
from mtdepth.images import read_depth, read_image, write_image
from mtdepth.inference.preview import preview
from mtdepth.layers.trust import Trust, shows_nothing
from mtdepth.losses.uncertainty import uncertainty_loss
from tests.inference.test_export import FIXTURES, as_deployed
from tests.support import CAMERA, tiny

BLACK, WHITE = (np.full((96, 288, 3), value, np.uint8) for value in (0, 255))
NOISE = np.random.default_rng(0).integers(0, 256, BLACK.shape, np.uint8)


def test_the_loss_is_least_at_the_mean_error_and_does_not_move_the_depth():
    hints = tf.constant([[1.1, 0.7], [0.0, 1.2]])[None, ..., None]  # errors of 0.1, 0.3 and 0.2
    disparity, expected = tf.ones_like(hints), tf.constant(0.2)
    with tf.GradientTape() as tape:
        tape.watch([disparity, expected])
        outputs = {"disparity_0": disparity, "uncertainty": tf.fill([1, 1, 1, 1], expected)}
        loss = uncertainty_loss(outputs, {"hints": hints})
    to_depth, to_expected = tape.gradient(loss, [disparity, expected])
    assert to_depth is None and float(to_expected) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize(
    ("novelty", "drift", "expected"),
    [(0, 0, 0.12), (0.4, -1, 0.12), (0, 0.75, 0.15), (0.9, 0, 0.62), (1.01, 0, 1)],
)
def test_the_last_layer_on_values_worked_by_hand(novelty, drift, expected):
    image = Street.random(0).render(CAMERA)[0][None] / np.float32(255)
    trust, inputs = Trust("uncertainty"), [tf.fill([1, 2, 2, 1], 0.1), image, tf.ones([1, 2, 2, 3])]
    assert trust(inputs).numpy() == pytest.approx(0.1)
    trust.factor.assign(1.2)
    trust.slopes.assign(np.tile([novelty / 6, drift / 6], (6, 1)))
    assert trust(inputs).numpy() == pytest.approx(expected)
    assert trust(inputs, training=True).numpy() == pytest.approx(0.1)


@settings(max_examples=20)
@given(st.integers(0, 255), st.integers(0, 80), st.integers(0, 999))
def test_blank_and_noisy_frames_show_nothing_and_a_dim_street_does(level, deviation, seed):
    noise = np.random.default_rng(seed).normal(level, deviation, BLACK.shape).clip(0, 255)
    frames = np.stack([noise, Street.random(seed).render(CAMERA)[0] // 6])
    assert shows_nothing(frames.astype(np.float32) / 255).numpy().ravel().tolist() == [True, False]


@pytest.mark.usefixtures("eager")
def test_learning_it_changes_no_other_weight(street, tmp_path):
    short = {"steps": 2, "encoder_weights": "random"}
    plain, unsure = (
        read_weights(
            mtdepth.train(street, tmp_path / str(on), tiny("fast", uncertainty=on), **short)
        )[1]
        for on in (False, True)
    )
    assert plain.keys() < unsure.keys()
    assert all(np.allclose(values, unsure[name], atol=1e-6) for name, values in plain.items())


def test_it_is_in_the_files_the_cloud_and_the_preview(cli, run, unseen, tmp_path):
    path = unseen / "left/000100.png"
    cli("predict", path, model=run, out=tmp_path, outputs="uncertainty,cloud,preview")
    model = mtdepth.load(run)
    result = model.predict(read_image(path))
    assert result.uncertainty.dtype == np.float32 and result.uncertainty.shape == (96, 288)
    stored = read_depth(tmp_path / "000100.uncertainty.png", 10_000)
    np.testing.assert_allclose(stored, result.uncertainty, atol=1e-4)
    points = PlyData.read(tmp_path / "000100.ply")["vertex"]
    assert np.isin(points["uncertainty"], result.uncertainty).all()
    rows = len(read_image(tmp_path / "000100.preview.jpg"))
    result.uncertainty = None
    assert rows > len(preview(result, model.card)) + 160
    refusal = cli.refused(
        "predict", path, model=FIXTURES / "run", out=tmp_path, outputs="uncertainty"
    )
    assert "no uncertainty" in refusal


@pytest.mark.parametrize("name", ["saved", "model.onnx", "model.tflite"])
def test_a_blank_frame_gets_no_metres_from_an_export(cli, run, unseen, tmp_path, name):
    cli("export", model=run, out=tmp_path / name)
    batch = np.stack([read_image(unseen / "left/000100.png"), WHITE])
    loaded = mtdepth.load(tmp_path / name)
    for outputs in as_deployed(tmp_path / name)(batch), loaded.predict(batch).maps:
        assert outputs["depth_m"][0].all() and (outputs["uncertainty"][0] < 0.91).all()
        assert not outputs["depth_m"][1].any() and (outputs["uncertainty"][1] > 0.99).all()
    assert not as_deployed(tmp_path / name)(batch[:, ::2, ::2].copy())["depth_m"].any()


def test_the_command_names_a_withheld_frame_and_writes_it_no_depth(cli, run, unseen, tmp_path):
    write_image(tmp_path / "in/white.png", WHITE)
    write_image(tmp_path / "in/street.png", read_image(unseen / "left/000100.png"))
    output = cli("predict", tmp_path / "in", model=run, out=tmp_path / "out")
    assert "unlike" in output and "1 of 2: white.png" in output
    assert [path.name for path in tmp_path.glob("out/*.depth.png")] == ["street.depth.png"]


@pytest.mark.slow
def test_a_trained_model_knows_its_errors_and_what_it_has_never_seen(cli, tmp_path):
    data = write_street(tmp_path / "data", range(128), CAMERA)
    flags = {"channels": 0.25, "height": 64, "width": 192, "batch_size": 4, "steps": 250}
    cli(
        "train",
        "--encoder_weights=random",
        "--encoder_rate_factor=1",
        data=data,
        out=tmp_path / "run",
        **flags,
    )
    model = mtdepth.load(tmp_path / "run")
    streets = [Street.random(seed) for seed in range(1000, 1020)]
    images, truth_m, _ = map(
        np.stack, zip(*(street.render(CAMERA) for street in streets), strict=True)
    )
    result, known = model.predict(images), (truth_m > 0) & (truth_m < 80)
    assert result.depth_m.all()
    errors = abs(result.depth_m[known].clip(0, 80) / truth_m[known] - 1)
    expected = result.uncertainty[known]
    assert 1 / 1.5 < expected.mean() / errors.mean() < 1.5
    assert errors[expected < np.median(expected)].mean() < 0.55 * errors.mean()

    for image in BLACK, WHITE, NOISE, *images[:4, ::-1]:
        strange = model.predict(image)
        assert strange.withheld and strange.depth_m is None and "unlike" in strange.note

    dim = model.predict(images // 3)
    assert dim.depth_m.all() and dim.uncertainty[known].mean() > expected.mean()

    lens = dataclasses.replace(CAMERA, width=320, height=160, fx=220, fy=220, cx=159.5, cy=79.5)
    pose = camera_pose([0, 0.4, 0], pitch_deg=3)
    images, truth_m, _ = map(
        np.stack, zip(*(street.view(lens, pose) for street in streets), strict=True)
    )
    lower = model.predict(images, 220, camera_height_m=1.2)
    as_if_level = model.predict(images, 220, camera_height_m=1.6, pitch_deg=0)
    known = (truth_m > 0) & (truth_m < 80) & (lower.depth_m > 0) & (as_if_level.depth_m > 0)
    right, wrong = (np.median(x.depth_m[known] / truth_m[known]) for x in (lower, as_if_level))
    assert right == pytest.approx(1, abs=0.13) and wrong > 1.3
    assert lower.uncertainty[known].mean() > expected.mean()
