"""Several recordings in one folder, at once and with --add."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import filelock
import numpy as np
import pytest

from mtdepth.data.odometry import read_travel
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import write_image
from mtdepth.rigs.calibration import read_rigs
from mtdepth.rigs.geometry import Rectification
from mtdepth.rigs.rectify import rectify
from tests.rigs import synthetic as s


def film(name, first):
    s.write_video(Path(name), [s.small(first + number) for number in range(3)])


def held(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def contents(folder="out"):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture
def first_day(tmp_path, monkeypatch):
    """out/ holds day1/drive.mp4, and day2/drive.mp4 is waiting."""
    monkeypatch.chdir(tmp_path)
    Path("lens.json").write_text(json.dumps(s.SMALL))
    Path("speed.csv").write_text("time_s,speed_m_s\n0,1\n1,1\n")
    film("day1/drive.mp4", 0)
    film("day2/drive.mp4", 10)
    rectify("lens.json", "out", video="day1/drive.mp4", camera_height_m=1.2)


def test_each_source_is_a_recording_with_its_own_log(first_day, cli):
    write_image(Path("day1/drive.jpg"), s.small(0))  # a dashcam's thumbnail
    for name, number in ("walks/a/0.png", 20), ("walks/a/1.png", 21), ("walks/b/0.png", 22):
        write_image(Path(name), s.small(number))
    Path("day2/drive.csv").write_text("time_s,speed_m_s\n0,5\n1,5\n")
    flags = {"calibration": "lens.json", "camera_height_m": 1, "speed": "day2"}
    assert "Wrote 6 frames" in cli("rectify", video="day2,walks", out="all", **flags)
    assert (held("all/frames"), held("all/speed")) == (["a", "b", "drive"], ["drive.csv"])

    rectify("lens.json", "two", video=["day1", "day2"], speed=["speed.csv", "day2/drive.csv"])
    for name, metres in ("day1_drive", 0.2), ("day2_drive", 1.0):
        assert held(f"two/frames/{name}") == ["000000.jpg", "000001.jpg", "000002.jpg"]
        assert read_travel(Path(f"two/speed/{name}.csv"), ["000002"]) == pytest.approx([metres])


def test_adding_needs_neither_calibration_nor_height_and_changes_nothing(first_day, cli):
    before = contents()
    assert "--add" in cli.refused("rectify", video="day2", calibration="lens.json", out="out")
    Path("out/.partial-killed").mkdir()
    assert "Added 3 frames" in cli("rectify", "--add", video="day2", speed="speed.csv", out="out")
    assert before.items() <= contents().items()
    assert held("out") == ["calibration.json", "frames", "speed"]
    assert held("out/frames") == ["day2_drive", "drive"]
    assert held("out/speed") == ["day2_drive.csv"]


def test_adding_beside_frames_that_have_no_folder(first_day):
    for path in Path("out/frames/drive").iterdir():
        path.rename(Path("out/frames", path.name))
    with pytest.raises(UserError, match="already there"):
        rectify(out="out", video="day1", add=True)
    assert rectify(out="out", video="day2", add=True).recordings == {"day2_drive": 3}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"video": ["day2", "copy.mp4"], "every": 2}, "copy.mp4 is already there"),
        ({"video": ["day2", "day2/drive.mp4"]}, "those of day2/drive.mp4"),
        ({"calibration": "other.json"}, "fx 52.00.*fx 50.00.*--data=A,B"),
        ({"camera_height_m": 1.5}, "is 1.5 m.*is 1.2 m.*--data=A,B"),
        ({"video": None, "side_by_side": "day2"}, "gives stereo pairs.*--data=A,B"),
        ({"video": ["day2", "cut"]}, "1.png is truncated"),
        ({"video": "."}, "holds --out"),
        ({"out": "day1"}, "is neither"),
    ],
)
def test_a_refused_addition_leaves_the_folder_as_it_was(first_day, changes, cause):
    shutil.copy("day1/drive.mp4", "copy.mp4")
    Path("other.json").write_text(json.dumps(s.SMALL | {"fx": 52}))
    write_image(Path("cut/0.png"), s.small(30))
    Path("cut/1.png").write_bytes(b"\x89PNG")
    before = contents()
    with pytest.raises(UserError, match=cause):
        rectify(**{"out": "out", "video": "day2", "add": True} | changes)
    assert contents() == before


def test_an_interruption_while_moving_in_is_undone(first_day, monkeypatch):
    before, rename = contents(), Path.rename

    def fail_at_the_frames(path, target):
        if Path(target) == Path("out/frames/day2_drive"):
            assert Path("out/speed/day2_drive.csv").exists()
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_at_the_frames)
    with pytest.raises(KeyboardInterrupt):
        rectify(out="out", video="day2", speed="speed.csv", add=True)
    assert contents() == before


def test_two_commands_do_not_add_at_once(first_day):
    with filelock.FileLock("out/.rectify.lock"), pytest.raises(UserError, match="Another command"):
        rectify(out="out", video="day2", add=True)


def test_stereo_videos_in_two_folders_pair_by_name(run, out, tmp_path):
    for seed, name in enumerate(["am", "pm"]):
        for side, view in zip(["left", "right"], s.views(seed=seed), strict=True):
            s.write_video(tmp_path / side / f"{name}_{side}.mp4", [view])
    run([s.kalibr()], pairs=[], sources=["--left=left", "--right=right"])
    assert held(out / "left") == held(out / "right") == ["am", "pm"]
    assert held(out / "right/pm") == ["000000.png"]


def test_adding_to_a_stereo_folder_corrects_the_new_rows_into_its_camera(run, out, tmp_path):
    run([s.kalibr()])
    before = contents(out)
    tilt = np.array([[1, 0, 0], [0, 1, -0.006], [0, 0.006, 1]])
    views = s.render(s.K, s.D["pinhole"], "pinhole", tilt @ s.R, tilt @ s.T, seed=1)
    for side, view in zip(["left", "right"], views, strict=True):
        write_image(tmp_path / "day2" / side / "0.png", view)
    flags = "--left=day2/left", "--right=day2/right", "--add"
    assert "is corrected" in run([s.kalibr()], pairs=[], sources=flags)
    assert before.items() <= contents(out).items()
    assert s.wall_distance_m(out, "day2") == pytest.approx(s.WALL_M, 0.005)
    assert "already there" in run([s.kalibr()], "--add", status=1)


def test_another_baseline_or_turn_is_another_rig(tmp_path):
    (rig,) = read_rigs(s.save(tmp_path, [s.kalibr()]), s.SIZE)
    Rectification.of(rig, s.SIZE).camera.write(tmp_path / "stored.json")
    camera = Camera.read(tmp_path / "stored.json")
    assert Rectification.of(rig, s.SIZE).into(camera).camera == camera
    for translation in s.T * 1.01, s.T * (1, -1, 1):
        pose = rig.pose.copy()
        pose[:3, 3] = translation
        assert Rectification.of(replace(rig, pose=pose), s.SIZE).into(camera) is None
