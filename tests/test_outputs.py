"""Every command writes only what is its own."""

import contextlib
import errno
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mtdepth
from mtdepth.demo import tour as demo
from mtdepth.errors import UserError
from mtdepth.gate.outputs import OutputFolder, check_new
from mtdepth.gate.ownership import LEDGER
from mtdepth.images import read_image, write_image
from mtdepth.inference.predict import predict_files
from mtdepth.io import cache
from mtdepth.io.files import atomic, write_json
from mtdepth.labelling.teachers import open_teacher
from tests.support import ROOT, TINY, edit, python, read

ONNX = ROOT / "tests/fixtures/format1/model.onnx"
PIXELS = np.zeros((8, 24, 3), np.uint8)


def snapshot(root, without=None):
    """Every name under `root`, with each file's content."""
    paths = (path for path in root.rglob("*") if not (without and path.is_relative_to(without)))
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def home(unseen, tmp_path, monkeypatch):
    """A user's folder: a dataset, a model, photos, files of their own, and links to them."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(unseen, "rig")
    shutil.copytree(ONNX.parent, "models")
    np.save("maps.npy", np.full((4, 8, 8), 0.1))
    for name in "photos/a.png", "photos/a.depth.png", "more/sub/b.png", "elsewhere/c.png":
        write_image(Path(name), PIXELS)
    for name in "theirs/demo.json", "theirs/recipe.json", "theirs/classes.json":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text('{"mine": 1}')
    Path("linked").mkdir()
    for name in "sub", "checkpoints":
        Path("linked", name).symlink_to(tmp_path / "elsewhere")
    Path("linked/a.depth.png").symlink_to(tmp_path / "absent.png")
    Path("lefts").symlink_to("rig/left")
    Path("soft.npy").symlink_to("maps.npy")
    Path("hard.png").hardlink_to("rig/left/000100.png")
    Path("outside.txt").write_text(f"{tmp_path}/photos/a.png\n../elsewhere/c.png")
    return tmp_path


PREDICT, LABEL = "predict --model=models/model.onnx", "label --teacher=models/model.onnx --data=rig"
SCORE = "evaluate --benchmark=stereo --data=rig"
SCORE_MODEL = f"{SCORE} --model=models/model.onnx"
DATASET, RUN, STRANGER = "where a dataset keeps", "is a run folder", "did not write"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{PREDICT} --out=photos photos", STRANGER),
        (f"{PREDICT} --out=theirs photos", STRANGER),
        (f"{PREDICT} --out=linked photos", STRANGER),
        (f"{PREDICT} --out=linked more", "outside --out"),
        (f"{PREDICT} --out=rig/left photos", DATASET),
        (f"{PREDICT} --out=lefts/new photos", DATASET),
        (f"{PREDICT} --out=rig/depth photos", DATASET),
        (f"{PREDICT} --out=rig rig", DATASET),
        (f"{PREDICT} --out=models/run/results photos", RUN),
        (f"{PREDICT} --out=maps.npy/new photos", "is a file"),
        (f"{LABEL} --out=new --list=outside.txt", "outside --out"),
        (f"{LABEL} --out=rig", DATASET),
        (f"{LABEL} --out=rig/right/labels", DATASET),
        (f"{LABEL} --out=rig/labels", "must not mix"),
        (f"{LABEL} --out=photos", "already exists"),
        (f"{SCORE} --predictions=maps.npy --json=soft.npy", "is an input"),
        (f"{SCORE_MODEL} --json=models/model.onnx", "is an input"),
        (f"{SCORE_MODEL} --json=models/run/recipe.json", RUN),
        (f"{SCORE_MODEL} --json=models/saved/scores.json", RUN),
        (f"{SCORE_MODEL} --json=rig/calibration.json", STRANGER),
        (f"{SCORE_MODEL} --json=photos", "is a folder"),
        (f"{SCORE_MODEL} --save_predictions=maps.npy", STRANGER),
        (f"{SCORE_MODEL} --save_predictions=new --json=./new", "one path"),
        ("check --data=rig --out=hard.png", "is an input"),
        ("check --data=rig --out=rig/left/sheet.jpg", DATASET),
        ("check --data=rig --out=photos/a.png", STRANGER),
        ("export --model=models/run --out=models/run/model.onnx", RUN),
        ("export --model=models/run --out=linked/a.depth.png --format=onnx", "ends in .png"),
        ("demo --out=theirs", "not a demo's"),
        ("demo --out=rig/left/demo", DATASET),
        ("download lists --out=models/run", RUN),
        ("download kitti --out=rig/right", DATASET),
        ("train --data=rig --out=theirs", "is not a run"),
        ("train --data=rig --out=linked", "outside --out"),
        ("train --data=rig --out=rig/left/run", DATASET),
        ("train --data=rig --out=models/run/tuned", RUN),
    ],
)
def test_a_command_is_refused_before_it_changes_anything(cli, home, command, cause):
    before, small = snapshot(home), [*TINY, "--steps=1"] if command.startswith("train") else []
    assert cause in cli.refused(*command.split(), *small)
    assert snapshot(home) == before


@pytest.mark.parametrize("folder", ["kitti", "kitti2015", "cityscapes"])
def test_the_public_datasets_are_known_too(request, folder):
    root = request.getfixturevalue(folder)
    image = next(
        path for path in root.rglob("*.png") if "image_" in str(path) or "Img8" in str(path)
    )
    with pytest.raises(UserError, match=DATASET):
        OutputFolder(image.parent, "predict")
    assert OutputFolder(root / "results", "predict").is_empty()


@pytest.mark.parametrize(
    ("command", "result"),
    [
        (f"{PREDICT} --out=out rig/left rig/right", "out/left/000100.depth.png"),
        (f"{SCORE_MODEL} --json=out/scores.json", "out/scores.json"),
        (f"{SCORE_MODEL} --save_predictions=out/maps.npy", "out/maps.npy"),
        ("check --data=rig --out=out/sheet.jpg", "out/sheet.jpg"),
    ],
)
def test_a_command_replaces_its_own_result_until_someone_edits_it(cli, home, command, result):
    cli(*command.split())
    path, first = Path(result), Path(result).read_bytes()
    write_image(Path("rig/left/000100.png"), read_image("rig/left/000100.png") // 2)
    cli(*command.split())
    assert path.read_bytes() != first
    assert list(path.parent.iterdir()) == [path] or command.startswith("predict")
    if path.suffix == ".json":
        write_json(path, read(path) | {"frames": 99})
    else:
        path.write_bytes(b"?" + path.read_bytes()[1:])
    before = snapshot(home)
    assert STRANGER in cli.refused(*command.split())
    assert snapshot(home) == before


def test_one_kind_of_result_does_not_replace_another_and_older_scores_are_replaced(cli, home):
    cli(*SCORE_MODEL.split(), json="r.json", save_predictions="p.npy")
    assert STRANGER in cli.refused(*SCORE_MODEL.split(), json="p.npy")
    older = {key: value for key, value in read("r.json").items() if key != "checksum"}
    write_json(Path("r.json"), older | {"mtdepth_version": "0.2.0"})
    cli(*SCORE_MODEL.split(), json="r.json", max_depth_m=50)
    assert read("r.json")["max_depth_m"] == 50


def test_an_earlier_result_that_is_now_an_input_is_not_replaced(cli, home):
    cli(*PREDICT.split(), "photos/a.png", out="out")
    Path("b.jpg").hardlink_to("out/a.preview.jpg")
    assert "is an input" in cli.refused(*PREDICT.split(), "photos/a.png", "b.jpg", out="out")


@pytest.mark.parametrize("step", ["mtdepth.gate.ownership.Ledger.add", "pathlib.Path.replace"])
def test_a_kill_in_the_middle_of_a_write_blocks_nothing(tmp_path, step):
    def write(text):
        with OutputFolder(tmp_path, "test").write("a.txt") as partial:
            partial.write_text(text)

    write("first")
    python(
        "import os, pathlib, mtdepth.gate.outputs\n"
        f"{step} = lambda *_: os._exit(0)\n"
        "with mtdepth.gate.outputs.OutputFolder('.', 'test').write('a.txt') as partial:\n"
        "    partial.write_text('second')",
        cwd=tmp_path,
    )
    with (tmp_path / LEDGER).open("a") as ledger:
        ledger.write('\n{"format_version": 1, "comm')
    assert (tmp_path / "a.txt").read_text() == "first" and list(tmp_path.glob(".partial-*"))
    write("third")
    write("fourth")
    assert (tmp_path / "a.txt").read_text() == "fourth"


def test_a_failed_write_names_the_result_and_leaves_nothing(tmp_path):
    outputs = OutputFolder(tmp_path, "test")
    with pytest.raises(OSError, match=r"No space.*a\.txt"), outputs.write("a.txt") as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device", str(partial))
    assert not list(tmp_path.iterdir())


def test_a_ledger_of_a_later_format_is_refused(tmp_path):
    (tmp_path / LEDGER).write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="Upgrade mtdepth"):
        OutputFolder(tmp_path, "test")


def test_leftovers_do_not_make_a_folder_someone_elses(cli, home):
    for out in "labels", "saved":
        write_image(Path(out, ".partial-0123456789ab/half.png"), PIXELS)
    assert "Wrote 8 label files" in cli(*LABEL.split(), out="labels")
    check_new("saved")
    with atomic(Path("saved")) as partial:
        write_json(partial / "whole.json", {})
    assert list(Path("saved").iterdir()) == [Path("saved/whole.json")]


def test_a_demo_run_again_exports_its_new_model_also_over_an_older_demo(home, monkeypatch):
    shutil.copytree("rig", "demo/test")
    shutil.copytree("models/saved", "demo/saved_model")
    Path("demo/train").mkdir()
    write_json(Path("demo/demo.json"), {"constant_abs_rel": 0.5})
    exports = iter(["first", "second"])
    monkeypatch.setattr(demo, "train", lambda *_, **__: ONNX)
    monkeypatch.setattr(demo, "export", lambda _, out: write_json(out / next(exports), {}))
    for name in "first", "second":
        demo.demo("demo", 1)
        assert os.listdir("demo/saved_model") == [name]  # noqa: PTH208
    edit("demo/demo.json", note="mine")
    with pytest.raises(UserError, match=STRANGER):
        demo.demo("demo", 1)


def test_the_cache_evicts_only_its_own_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("MTDEPTH_CACHE", str(tmp_path))
    monkeypatch.setenv("MTDEPTH_CACHE_GB", "0.00015")
    monkeypatch.setattr(cache, "KEEP_FREE_BYTES", 0)
    theirs = [tmp_path / "entries" / name for name in ("notes.txt", "0" * 32, "folder/a")]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    keys = [cache.cache_key(number) for number in range(3)]
    for key in keys:
        cache.Cache().get(key, lambda: ({"a": np.zeros(100_000, np.uint8)}, None))
    assert [(tmp_path / "entries" / key).exists() for key in keys] == [False, False, True]
    assert all(path.read_text() == "mine" for path in theirs)


def test_cache_keys_change_with_the_code_and_not_with_its_place(tmp_path):
    shutil.copytree(ROOT / "mtdepth", tmp_path / "a/mtdepth")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    code = "from mtdepth.io.cache import cache_key; print(cache_key('hints'))"
    key = python(code, cwd=tmp_path / "a")
    assert python(code, cwd=tmp_path / "b") == key
    with (tmp_path / "b/mtdepth/data/targets/hints.py").open("a") as file:
        file.write("BLOCK_PX = 7\n")
    assert python(code, cwd=tmp_path / "b") != key


def test_absolute_paths_within_the_data_are_labelled_under_out(cli, home):
    Path("all.txt").write_text(f"{home}/rig/left/000100.png left/../right/000100.png")
    before = snapshot(home)
    cli(*LABEL.split(), list="all.txt", out="out")
    assert snapshot(home, home / "out") == before
    assert sorted(map(str, Path("out").glob("*/*"))) == [
        "out/left/000100.png",
        "out/right/000100.png",
    ]


FOLDERS = st.lists(
    st.sampled_from(["..", ".", "", "left", "data", "out", "link", "a b"]), max_size=4
)
NAMES = st.text(" .~-\\:%é\n'a", max_size=4)


@pytest.fixture(scope="module")
def model():
    """Opened once, also as the teacher: opening takes longer than all else in an example."""
    teacher = open_teacher(str(ONNX))
    with mock.patch("mtdepth.labelling.label.open_teacher", return_value=teacher):
        yield mtdepth.load(ONNX)


@settings(max_examples=50)
@given(st.booleans(), FOLDERS, NAMES)
@example(True, ["left"], "a")
@example(False, ["..", "data", "left"], "a")
@example(False, ["..", "a b"], "a")
@example(False, ["link"], "a")
@example(False, ["left"], "..")
def test_no_list_line_or_file_name_leads_a_write_outside_out(model, absolute, folders, name):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        data, out = root / "1/2/3/4/data", root / "1/2/3/4/results/out"
        (root / "elsewhere").mkdir()
        write_image(data / "left/plain.png", PIXELS)
        mtdepth.label(data, out / "labels", ONNX)
        for folder in out / "labels", out:
            (folder / "link").symlink_to(root / "elsewhere")
        line = "/".join([str(data) if absolute else ".", *folders, f"{name}.png"])
        image = data / line
        image.parent.mkdir(parents=True, exist_ok=True)
        image.write_bytes((data / "left/plain.png").read_bytes())
        (root / "list.txt").write_text(line)
        before = snapshot(root, out)
        with contextlib.suppress(UserError):
            mtdepth.label(data, out / "labels", ONNX, list_name=root / "list.txt")
        for inputs in [image], [data], [image, data / "left/plain.png"]:
            with contextlib.suppress(UserError):
                predict_files(model, inputs, out, ["labels"])
        assert snapshot(root, out) == before
