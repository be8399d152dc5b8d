"""Training from video and from several folders, through the command."""

import shutil

import numpy as np
import pytest

import mtdepth
from mtdepth.demo.drive import Drive, camera_pose, weaving_path, write_drive
from mtdepth.images import read_image, write_image
from tests import layouts
from tests.support import CAMERA, TINY, checkpoint, edit, read

pytestmark = pytest.mark.usefixtures("eager")


def test_several_folders_train_resume_and_are_all_known_to_have_been_seen(
    cli, street, video, tmp_path
):
    run, comma = tmp_path / "run", shutil.copytree(street, tmp_path / "day 1, morning")
    cli("train", *TINY, data=f"{video},{street}", out=run, steps=1)
    assert {"frames/a/000003.png", "2:left/000003.png"} <= set(read(run / "frames.json")["samples"])
    cli("train", out=run, steps=2)
    cli("train", f"--data={video}", f"--data={street}", out=run, steps=3)
    assert "removed" in cli.refused("train", data=video, out=run, steps=4)
    for folder in video, street:
        assert "trained on" in cli.refused("evaluate", data=folder, model=run)
    assert "twice" in cli.refused("train", data=f"{video},{video}/", out=tmp_path / "other")
    cli("train", *TINY, data=comma, out=tmp_path / "other", steps=1)


def test_a_run_goes_on_with_all_its_weights_after_a_recording_is_added(cli, video, tmp_path):
    folder, first, second = shutil.copytree(video, tmp_path / "v"), tmp_path / "1", tmp_path / "2"
    cli("train", *TINY, data=folder, out=first, steps=1)
    edit(folder / "calibration.json", camera_height_m=1.62)
    assert "changed" in cli.refused("train", out=first, steps=2)
    write_drive(folder, "b", 5, weaving_path([0.5] * 8), CAMERA)
    message = cli.refused("train", out=first, steps=2)
    assert "added" in message and f"--init_from={first}" in message
    output = cli("train", data=folder, init_from=first, out=second, steps=1, learning_rate=1e-9)
    assert "start afresh: none" in output
    image = read_image(folder / "frames/a/000003.png")
    before, after = (mtdepth.load(run) for run in (first, second))
    assert before.size == after.size and before.camera == after.camera
    ratios = after.predict(image).depth_m / before.predict(image).depth_m
    assert np.median(abs(ratios - 1)) < 0.05


def test_what_cannot_learn_from_video_says_so(cli, video, cityscapes, tmp_path):
    assert "--recipe=fast" in cli.refused("train", data=video, out=tmp_path, recipe="paper")
    assert "no right views" in cli.refused("train", data=video, out=tmp_path, depth_from="stereo")
    assert "no video" in cli.refused("train", data=cityscapes, out=tmp_path, depth_from="motion")


def test_a_recording_that_never_moves_is_refused_or_skipped(cli, video, tmp_path):
    folder = shutil.copytree(video, tmp_path / "video")
    write_drive(folder, "parked", 5, weaving_path([0] * 3), CAMERA)
    options = {"data": folder, "out": tmp_path / "run", "steps": 1}
    assert "frames/parked can teach depth: 4 were" in cli.refused("train", *TINY, **options)
    assert "frames/parked can teach depth: 4 were" in cli.refused("check", data=folder)
    cli("train", *TINY, "--skip_bad", **options)
    assert len(read(tmp_path / "run/recipe.json")["skipped"]) == 4


def test_kitti_trains_on_each_listed_view_by_its_height(cli, tmp_path):
    root = layouts.kitti_drive(tmp_path / "kitti")
    options = {"data": root, "list": root / "zhou.txt", "depth_from": "motion"}
    assert "1.65 m high" in cli("check", out=tmp_path / "sheet.png", **options)
    cli("train", *TINY, out=tmp_path / "run", steps=1, **options)
    cameras = {name.split("/")[2] for name in read(tmp_path / "run/frames.json")["samples"]}
    assert cameras == {"image_02", "image_03"}


def test_a_stereo_recording_adds_its_motion_with_no_other_scale(cli, tmp_path):
    for number, pose in enumerate(weaving_path([1] * 7)):
        for side, x_m in ("left", 0), ("right", CAMERA.baseline_m):
            image = Drive.random(1).render(CAMERA, pose @ camera_pose((x_m, 0, 0)))[0]
            write_image(tmp_path / "rig" / side / f"{number}.png", image)
    CAMERA.write(tmp_path / "rig/calibration.json")
    options = {"data": tmp_path / "rig", "steps": 1}
    output = cli("train", *TINY, out=tmp_path / "both", depth_from="both", **options)
    assert "8 of the 8 pairs" in output
    cli("train", *TINY, out=tmp_path / "stereo", **options)
    both, stereo = (checkpoint(tmp_path / run)[0] for run in ("both", "stereo"))
    assert any(not np.array_equal(both[name], stereo[name]) for name in both)
