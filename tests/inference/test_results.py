"""What `predict` leaves in a folder that it has written to before, and what its status means."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.images import read_depth, write_image
from mtdepth.inference.model import Model
from mtdepth.inference.predict import predict_files
from mtdepth.inference.viewpoint import Viewpoint
from mtdepth.io.video import video_writer
from tests.inference.test_model import Oracle, wall
from tests.support import read


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "a.png", wall())


def predict(*inputs, outputs=None, classes=("wall", "sky"), **lens):
    backend = Oracle()
    backend.card = dataclasses.replace(backend.card, classes=ClassTable.from_names(classes))
    return predict_files(Model(backend), inputs, "out", outputs, Viewpoint(**lens))


def listing(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def film(path, frames):
    with video_writer(path, 10) as write:
        for _ in range(frames):
            write(wall())


def test_another_model_replaces_all_results_or_none(tmp_path):
    write_image(tmp_path / "b.png", wall())
    predict("a.png", "b.png")
    with pytest.raises(UserError, match=r"another model's results.*b\.(depth|labels)"):
        predict("a.png", classes=("rock", "sea"))
    assert read("out/classes.json")["classes"][0]["name"] == "wall"
    predict("a.png", "b.png", outputs=["labels"], classes=("rock", "sea"))
    assert listing(tmp_path / "out") == ["a.labels.png", "b.labels.png", "classes.json"]
    assert read("out/classes.json")["classes"][0]["name"] == "rock"


def test_outputs_add_up_until_the_image_or_the_lens_changes(tmp_path):
    predict("a.png", outputs=["depth"])
    predict("a.png", outputs=["npy"])
    assert listing(tmp_path / "out") == ["a.depth.npy", "a.depth.png"]
    predict("a.png", outputs=["depth"], focal_px=210)
    assert listing(tmp_path / "out") == ["a.depth.png"]
    write_image(tmp_path / "a.png", wall(50, 50))
    predict("a.png")
    assert listing(tmp_path / "out") == ["a.labels.png", "a.preview.jpg", "classes.json"]


def test_a_mistaken_call_removes_nothing(tmp_path):
    predict("a.png", outputs=["depth"])
    with pytest.raises(UserError, match="--focal_px"):
        predict("a.png", focal_px=0.001)
    assert listing(tmp_path / "out") == ["a.depth.png"]


def test_a_shorter_video_leaves_no_frames_of_the_longer_but_the_users_own(tmp_path):
    film(tmp_path / "v.mp4", 5)
    predict("v.mp4", outputs=["depth"])
    (tmp_path / "out/v/000004.depth.png").write_text("mine")
    film(tmp_path / "v.mp4", 2)
    with pytest.raises(UserError, match="000004"):
        predict("v.mp4", outputs=["depth"])
    (tmp_path / "out/v/000004.depth.png").rename(tmp_path / "out/v/notes.txt")
    predict("v.mp4", outputs=["depth"])
    assert listing(tmp_path / "out/v") == ["000000.depth.png", "000001.depth.png", "notes.txt"]


def test_a_videos_frames_do_not_take_the_names_of_images(tmp_path):
    film(tmp_path / "in/v.mp4", 1)
    write_image(tmp_path / "in/v/000000.png", wall(metres=4))
    predict("in")
    assert read_depth("out/v/000000.depth.png")[0, 0] == 4
    assert read_depth("out/v~video/000000.depth.png")[0, 0] == pytest.approx(10, abs=2)


@pytest.mark.parametrize("output", ["depth", "npy", "cloud"])
def test_depth_that_is_asked_for_and_cannot_be_known_is_an_error(tmp_path, output):
    write_image(tmp_path / "square.png", wall(50, 50))
    with pytest.raises(UserError, match=r"1 of 2 inputs failed.*square\.png.*--focal_px"):
        predict("square.png", "a.png", outputs=[output, "labels"])
    names = listing(tmp_path / "out")
    assert len(names) == 4 and "square.labels.png" in names


def test_no_file_that_looks_like_an_input_is_passed_over_or_stops_the_others(tmp_path):
    film(tmp_path / "in/z.mp4", 2)
    Image.fromarray(wall(metres=7)).save(tmp_path / "in/y.tga")
    Image.fromarray(np.zeros((8, 8), np.uint8)).save(tmp_path / "in/a.DNG", "TIFF")
    for name in "b.mp4", "c.wmv", "d.jxl", "notes.txt":
        (tmp_path / "in" / name).write_text("neither a picture nor a film")
    with pytest.raises(UserError, match=r"4 of 6 inputs failed.*a\.DNG is a camera's raw"):
        predict("in", outputs=["depth"])
    assert read_depth("out/y.depth.png")[0, 0] == 7 and len(listing(tmp_path / "out/z")) == 2


def test_a_video_that_fails_part_way_does_not_stop_the_next(tmp_path, monkeypatch):
    def frames(video):
        yield wall()
        if video.path.stem == "bad":
            raise UserError(f"{video.path} is truncated.")

    monkeypatch.setattr("mtdepth.io.video.Video.__iter__", frames)
    for name in "bad.mp4", "good.mp4":
        film(tmp_path / name, 1)
    with pytest.raises(UserError, match=r"1 of 2 inputs failed.*bad\.mp4 is truncated"):
        predict("bad.mp4", "good.mp4", outputs=["preview"])
    assert listing(tmp_path / "out") == ["good.preview.mp4"]
    assert not list(tmp_path.rglob(".partial-*"))
