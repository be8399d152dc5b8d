import itertools
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import mtdepth
from mtdepth.core.runs import RunFolder
from mtdepth.gate.ownership import LEDGER
from mtdepth.images import read_ids, read_image, write_image
from mtdepth.labelling import DEFAULT_TEACHER
from mtdepth.labelling.teachers import open_teacher
from tests import layouts
from tests.support import ROOT, TINY, checkpoint, edit, read


@pytest.fixture
def teacher(tmp_path):
    return layouts.segformer(tmp_path / "teacher")


@pytest.fixture
def colours(tmp_path):
    """Grey, green and blue thirds. With the teacher's image_mean, grey is reddest."""
    image = np.uint8([[128, 128, 128], [0, 255, 0], [0, 0, 255]]).repeat(40, 0)[None].repeat(30, 0)
    for side in "left", "right":
        write_image(tmp_path / f"data/{side}/day1/a.bmp", image)
    return tmp_path / "data"


def test_the_default_teacher_is_read_from_its_own_config_files(cli, teacher, colours, monkeypatch):
    monkeypatch.setattr(
        "mtdepth.io.hub.fetch", lambda name, part, fix: {DEFAULT_TEACHER: teacher}[name] / part
    )
    cli("label", data=colours, out=colours / "labels")
    for side in "left", "right":
        labels = read_ids(colours / f"labels/{side}/day1/a.png")
        assert labels.shape == (30, 120) and labels[9, [20, 60, 100]].tolist() == [0, 1, 2]
    classes = read(colours / "labels/classes.json")
    assert [row["name"] for row in classes["classes"]] == ["red", "green", "blue"]
    assert classes["source"].startswith(f"model-labelled by {DEFAULT_TEACHER}")


def test_flipping_keeps_sides_and_doubt_is_ignored(cli, teacher, colours):
    flags = {"data": colours, "out": colours / "labels", "teacher": teacher / "onnx/model.onnx"}
    cli("label", "--flip", **flags, min_confidence=0.8)
    assert read_ids(colours / "labels/left/day1/a.png")[9, [20, 60, 100]].tolist() == [255, 1, 2]
    assert "must not mix" in cli.refused("label", **flags)


def test_an_interrupted_call_is_finished_by_the_next(teacher, street, tmp_path, monkeypatch):
    calls = itertools.count()

    def stop_early(path, labels):
        if next(calls) >= 6:
            raise KeyboardInterrupt
        write_image(path, labels)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mtdepth.labelling.folder.write_image", stop_early)
        mtdepth.label(street, tmp_path / "labels", teacher)
    assert mtdepth.label(street, tmp_path / "labels", teacher) == 24 - 6
    assert len(list(tmp_path.glob("labels/*/*"))) == 24


def test_a_teacher_trains_on_left_views_and_labels_alone(cli, street, unseen, tmp_path):
    for name in "left", "labels":
        shutil.copytree(street / name, tmp_path / "labelled" / name)
    output = cli("train", *TINY, data=tmp_path / "labelled", out=tmp_path / "teacher", steps=20)
    assert "semantic task alone" in output
    cli("label", data=unseen, teacher=tmp_path / "teacher", out=tmp_path / "labels")
    result = mtdepth.load(tmp_path / "teacher").predict(read_image(unseen / "right/000100.png"))
    assert result.depth_m is None
    assert np.mean(read_ids(tmp_path / "labels/right/000100.png") == result.labels) > 0.8
    scores = mtdepth.evaluate("stereo", unseen, model=tmp_path / "teacher")
    assert "abs_rel" not in scores and scores["miou"] > 0


def test_an_export_teaches_but_has_no_confidence(cli, unseen, tmp_path):
    flags = {"data": unseen, "teacher": ROOT / "tests/fixtures/format1/model.onnx", "out": tmp_path}
    assert "without probabilities" in cli.refused("label", "--flip", **flags)
    assert "Wrote 8 label files" in cli("label", **flags)


def test_a_teacher_whose_classes_are_unknown_is_refused(cli, teacher, colours):
    (teacher / "config.json").unlink()
    assert "id2label" in cli.refused("label", data=colours, out=colours / "labels", teacher=teacher)
    assert not (colours / "labels").exists()


def thirds(path):
    return read_ids(path)[9, [20, 60, 100]].tolist()


def mirror_keeping_times(path):
    before = path.stat()
    write_image(path, read_image(path)[:, ::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_images_are_known_by_content(teacher, colours):
    out = colours / "labels"
    assert mtdepth.label(colours, out, teacher) == 2
    mirror_keeping_times(colours / "left/day1/a.bmp")
    (colours / "right/day1/a.bmp").touch()
    assert mtdepth.label(colours, out, teacher) == 1
    assert thirds(out / "left/day1/a.png") == [2, 1, 0]


def test_a_teacher_is_known_by_content(cli, run, unseen, tmp_path):
    first, out = shutil.copytree(run, tmp_path / "first"), tmp_path / "labels"
    assert mtdepth.label(unseen, out, first) == 8
    moved = first.rename(tmp_path / "moved")
    assert mtdepth.label(unseen, out, moved) == 0
    arrays, state = checkpoint(moved)
    arrays["average/classifier/bias"][4] += 1000
    RunFolder(moved).save(arrays, state)
    (tmp_path / "one.txt").write_text("left/000100.png right/000100.png")
    flags = {"data": unseen, "out": out, "teacher": moved}
    assert "must not mix" in cli.refused("label", **flags, list=tmp_path / "one.txt")
    assert "Wrote 8 label files" in cli("label", **flags)
    assert all((read_ids(path) == 4).all() for path in out.glob("*/*.png"))


def test_a_corrected_label_is_kept_until_its_image_changes(cli, teacher, colours):
    flags = {"data": colours, "out": colours / "labels", "teacher": teacher}
    cli("label", **flags)
    corrected = colours / "labels/left/day1/a.png"
    write_image(corrected, np.ones((30, 120), np.uint8))
    edit(teacher / "preprocessor_config.json", image_mean=[0.5, 0.5, 0.1])
    assert "edited or added by hand" in cli("label", **flags)
    assert thirds(colours / "labels/right/day1/a.png") == [2, 1, 2]
    mirror_keeping_times(colours / "left/day1/a.bmp")
    assert "did not write" in cli.refused("label", **flags)
    assert thirds(corrected) == [1, 1, 1]


def test_a_folder_without_a_ledger_is_checked_and_continued(teacher, colours):
    """As version 0.2.0 left it."""
    out = colours / "labels"
    for side in "left", "right":
        shutil.copy(colours / side / "day1/a.bmp", colours / side / "b.bmp")
    mtdepth.label(colours, out, teacher)
    (out / LEDGER).unlink()
    (out / "right/b.png").unlink()
    nearly = read_ids(out / "right/day1/a.png").copy()
    nearly[0, 0] = 2
    write_image(out / "right/day1/a.png", nearly)
    Image.new("L", (120, 30), 1).save(out / "left/b.png")
    mirror_keeping_times(colours / "left/day1/a.bmp")
    assert mtdepth.label(colours, out, teacher) == 2
    assert thirds(out / "left/day1/a.png") == [2, 1, 0] and thirds(out / "left/b.png") == [1, 1, 1]
    assert thirds(out / "right/b.png") == thirds(out / ".superseded/left/day1/a.png") == [0, 1, 2]
    assert mtdepth.label(colours, out, teacher) == 0


@pytest.mark.parametrize(
    ("model_type", "size", "expected"),
    [
        ("segformer", {"height": 512, "width": 512}, (512, 1696)),
        ("segformer", 1024, (608, 2048)),
        ("dpt", {"height": 384, "width": 512}, (384, 512)),
        ("dpt", 384, (384, 384)),
        ("dpt", {"shortest_edge": 192, "height": None}, (192, 640)),
        ("dpt", {"shortest_edge": 800, "longest_edge": 1280}, (384, 1280)),
        ("dpt", {"longest_edge": 640}, (192, 640)),
        ("dpt", {"max_height": 96, "max_width": 640}, (96, 320)),
        ("dpt", None, (384, 1248)),
    ],
)
def test_a_teacher_sees_the_size_that_its_config_means(teacher, model_type, size, expected):
    edit(teacher / "config.json", model_type=model_type)
    edit(teacher / "preprocessor_config.json", size=size)
    image = np.zeros((375, 1242, 3), np.uint8)
    assert open_teacher(str(teacher)).resize(image).shape[:2] == expected
