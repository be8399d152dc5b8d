"""Validation that is honest: which frames are held out, and how they are scored."""

import shutil
import types
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mtdepth
from mtdepth.data.targets.hints import stereo_hints
from mtdepth.demo.street import SKY, write_street
from mtdepth.images import read_ids, read_image, resize_nearest, to_network_size
from mtdepth.training.holdout import hold_out
from tests.support import CAMERA, TINY, edit, read

PANORAMA = cv2.blur(np.random.default_rng(0).integers(0, 256, (16, 40_000), np.uint8), (15, 1))


def recordings(lengths, speed_px):
    """Records of a camera that pans, in a shuffled order. Views 15 pixels apart are unrelated."""
    store = types.SimpleNamespace(arrays=lambda record: {"left": record.image})
    records = []
    for number, length in enumerate(lengths):
        for frame in range(length):
            start = 3000 * number + frame * speed_px
            image = np.dstack([PANORAMA[:, start : start + 32]] * 3)
            path = Path(f"drive{number}/frame{frame}.png")
            records.append(types.SimpleNamespace(path=path, store=store, image=image, camera=True))
    return list(np.random.default_rng(0).permutation(np.array(records)))


def place(record):
    return record.path.parent.name, int(record.path.stem.removeprefix("frame"))


def nearest_training_frame(records, holdout):
    held, gaps = ({place(record) for record in part} for part in holdout)
    trained = {place(record) for record in records} - held - gaps
    apart = (abs(a - b) for one, a in held for other, b in trained if one == other)
    return min(apart, default=np.inf), len(trained)


@settings(max_examples=30)
@given(st.lists(st.integers(1, 150), min_size=1, max_size=8), st.sampled_from([1, 20]))
def test_no_held_out_frame_is_next_to_a_training_frame(lengths, speed_px):
    records = recordings(lengths, speed_px)
    holdout = hold_out(records, 0.04)
    apart, trained = nearest_training_frame(records, holdout)
    assert apart > 2 and trained >= 0.7 * len(records)
    assert len(holdout.records) >= (0.04 * len(records) if len(records) >= 20 else 0)


def test_the_gap_is_wider_for_a_slower_camera():
    slow, fast = (recordings([600], speed_px) for speed_px in (1, 20))
    assert nearest_training_frame(slow, hold_out(slow, 0.04))[0] >= 6
    assert nearest_training_frame(fast, hold_out(fast, 0.04))[0] == 3


def test_short_recordings_are_held_out_whole():
    holdout = hold_out(recordings([300, 9, 300, 10, 12], 1), 0.04)
    assert len(holdout.records) == 9 + 10 + 12 and not holdout.gaps


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    return write_street(tmp_path_factory.mktemp("longer"), range(25), CAMERA)


def test_the_score_is_the_shipped_models_under_the_cap_and_without_sky(cli, longer, tmp_path):
    run = tmp_path / "run"
    flags = {"steps": 12, "average_share": 1, "learning_rate": 0.03, "precision": "float32"}
    cli("train", *TINY, "--nomend_hints", data=longer, out=run, **flags)
    assert read(run / "recipe.json")["holdout"] == {
        "records": ["left/000024.png"],
        "gaps": ["left/000023.png", "left/000022.png"],
    }
    model = mtdepth.load(run)
    left, right = (read_image(longer / side / "000024.png") for side in ("left", "right"))
    hints = stereo_hints(left, right, 32, 96, model.recipe.max_disparity)[0].astype(float)
    is_sky = resize_nearest(read_ids(longer / "labels/left/000024.png"), 32, 96) == SKY
    counts = (hints > CAMERA.depth_m(80)) & ~is_sky
    predicted_m = CAMERA.depth_m(model.run(to_network_size(left, 32, 96)[None])["disparity"][0])
    errors = abs(predicted_m.clip(0, 80)[counts] / CAMERA.depth_m(hints[counts]) - 1)
    assert read(run / "status.json")["val/abs_rel"] == pytest.approx(errors.mean(), rel=0.01)


@pytest.mark.usefixtures("eager")
def test_a_run_that_held_out_lone_frames_resumes_with_those(cli, longer, tmp_path):
    """Before 0.5.0, a run stored no "holdout", and took the middle one of these 25."""
    data = shutil.copytree(longer, tmp_path / "data")
    (tmp_path / "val.txt").write_text("left/000012.png right/000012.png\n")
    run = tmp_path / "run"
    cli("train", *TINY, data=data, out=run, steps=1, val_list=tmp_path / "val.txt")
    about = read(run / "recipe.json")
    del about["holdout"]
    (run / "recipe.json").write_text("{}")
    edit(run / "recipe.json", **about | {"inputs": about["inputs"] | {"val_list": None}})
    for steps in 2, 3:
        assert "Resuming" in cli("train", out=run, steps=steps)
    assert read(run / "recipe.json")["holdout"] == {"records": ["left/000012.png"], "gaps": []}
