"""The video folder, and what every layout says about its recordings."""

import numpy as np
import pytest

from mtdepth.data.datasets import open_dataset
from mtdepth.data.layouts import detect_layout
from mtdepth.data.layouts.recordings import in_time_order
from mtdepth.errors import UserError
from mtdepth.gate.outputs import check_place
from mtdepth.geometry.camera import Camera
from mtdepth.images import write_image
from tests import layouts
from tests.support import edit

LONE = Camera(48, 16, 28.0, 28.0, 23.5, 7.0)


def folder_of(root, *names):
    for seed, name in enumerate(names):
        if name.endswith((".jpg", ".png")):
            write_image(
                root / name, np.random.default_rng(seed).integers(0, 256, (16, 48, 3), "u1")
            )
        else:
            layouts.write_text(root / name, "")
    LONE.write(root / "calibration.json")
    return detect_layout(root)


@pytest.mark.parametrize(
    "stems",
    [
        ["frame9", "frame10", "frame100"],
        ["9.75", "12", "12.05", "12.25", "12.5"],
        ["t_1403636579.7", "t_1403636579.763555584", "t_1403636579.763555585"],
        ["cam0.1", "cam0.2", "cam0.10"],
        ["2024.1.9", "2024.1.10", "2024.10.1"],
        ["10", "a", "a2"],
    ],
)
def test_names_come_out_in_time_order(stems):
    assert in_time_order(reversed(stems)) == in_time_order(sorted(stems)) == stems


def test_a_video_folder_opens_as_single_frames_in_time_order(tmp_path):
    names = ["frames/a/12.25.jpg", "frames/a/12.5.jpg", "frames/b/f9.png", "frames/b/f10.png"]
    layout = folder_of(tmp_path, *names, "frames/a/.hidden.jpg", "frames/a/notes.txt")
    dataset = open_dataset(tmp_path, calibrated=True)
    assert [sample.images for sample in dataset.samples] == [(name,) for name in names]
    assert (layout.name, dataset.samples[0].camera) == ("video", LONE)
    assert layout.sequence(tmp_path, "frames/a") == names[:2]
    assert layout.sequence(tmp_path, "frames") == layout.sequence(tmp_path, "frames/c") == []
    assert layout.camera_height_m(tmp_path) is None
    edit(tmp_path / "calibration.json", camera_height_m=1.2)
    assert layout.camera_height_m(tmp_path) == 1.2
    with pytest.raises(UserError, match="no right views"):
        open_dataset(tmp_path, right=True)
    (tmp_path / "calibration.json").unlink()
    with pytest.raises(UserError, match="camera_height_m"):
        open_dataset(tmp_path, calibrated=True)


@pytest.mark.parametrize("images", ["frames", "left"])
def test_speed_and_poses_belong_to_the_recording_of_their_name(tmp_path, images):
    scales = "speed/a.1.CSV", "poses/day/b.txt"
    layout = folder_of(tmp_path, f"{images}/a.1/0.jpg", f"{images}/day/b/0.jpg", *scales)
    assert layout.scale_files(tmp_path, f"{images}/a.1") == (tmp_path / scales[0], None)
    assert layout.scale_files(tmp_path, f"{images}/day/b") == (None, tmp_path / scales[1])
    layout.check_scale_files(tmp_path)
    folder_of(tmp_path, "speed/a1.csv")
    with pytest.raises(UserError, match=r"a1\.csv.*a\.1, day/b"):
        layout.check_scale_files(tmp_path)


def test_a_lone_recording_takes_the_one_file_of_any_name(tmp_path):
    layout = folder_of(tmp_path, "frames/0.jpg", "poses/trajectory.tum")
    assert layout.scale_files(tmp_path, "frames") == (None, tmp_path / "poses/trajectory.tum")
    layout.check_scale_files(tmp_path)
    folder_of(tmp_path, "poses/other.txt")
    with pytest.raises(UserError, match="holds 2 files"):
        layout.check_scale_files(tmp_path)
    (tmp_path / "poses/trajectory.tum").unlink()
    folder_of(tmp_path, "frames/other/0.jpg")
    assert layout.scale_files(tmp_path, "frames") == (None, None)


def test_of_the_public_datasets_only_kitti_raw_is_video(tmp_path):
    drive = "2011_09_26/2011_09_26_drive_0001_sync/image_03/data"
    layout = folder_of(tmp_path / "raw", f"{drive}/1.jpg", f"{drive}/1.png", f"{drive}/2.jpg")
    assert layout.sequence(tmp_path / "raw", drive) == [f"{drive}/1.png", f"{drive}/2.jpg"]
    assert layout.camera_height_m(tmp_path / "raw") == 1.65
    layout = folder_of(tmp_path / "scenes", "training/image_2/000000_10.png")
    assert layout.sequence(tmp_path / "scenes", "training/image_2") == []


def test_nothing_may_be_put_among_a_video_folders_files(tmp_path):
    folder_of(tmp_path, "frames/a/0.jpg")
    for name in "frames/a", "frames/new", "depth", "labels", "speed", "poses":
        with pytest.raises(UserError):
            check_place(tmp_path / name)
    check_place(tmp_path / "results")
    (tmp_path / "calibration.json").unlink()
    check_place(tmp_path / "frames/results")


def test_label_mirrors_the_whole_path(cli, tmp_path):
    data, teacher = tmp_path / "video", layouts.segformer(tmp_path / "teacher")
    folder_of(data, "frames/a/12.5.jpg", "frames/b/0.jpg")
    for _ in "written", "kept":
        cli("label", data=data, out=data / "labels", teacher=teacher)
    first = open_dataset(data).samples[0]
    assert first.labels == (str(data / "labels/frames/a/12.5.png"),)
