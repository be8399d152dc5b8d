"""The sample data's cases about pixels. Those about calibrations are in tests/rigs."""

import numpy as np
import plyfile
import pytest

import mtdepth
from mtdepth.data.labels import read_labels
from mtdepth.images import read_depth, read_ids
from tests.support import read, store_of


@pytest.fixture
def case(shared_data):
    def open_case(name):
        folder = shared_data / "cases" / name
        return folder, read(folder / "expected.json")

    return open_case


def hinted_depth_m(folder):
    dataset = mtdepth.open_dataset(folder)
    store = store_of(dataset, 192, 320, 0.3)
    hints = store.arrays(store.records[0])["left.hints"][..., 0].astype(float)
    return dataset.samples[0].camera.depth_m(np.where(hints > 0, hints, np.inf))


def assert_board_and_wall(depth_m, expected):
    assert np.median(depth_m[90:140, 110:210]) == pytest.approx(expected["near_m"], rel=0.03)
    assert np.median(depth_m[20:60, 110:210]) == pytest.approx(expected["far_m"], rel=0.03)


def test_twelve_bit(case):
    folder, expected = case("twelve_bit")
    for name in "mono8", "mono12":
        grey = mtdepth.open_dataset(folder / name).read("left/0000.png").mean()
        assert grey == pytest.approx(expected["mean_grey_after_decode"], abs=0.05)
        assert_board_and_wall(hinted_depth_m(folder / name), expected)


@pytest.mark.parametrize("name", ["rgb", "palette"])
def test_colour_masks(case, name):
    folder, expected = case("colour_masks")
    dataset = mtdepth.open_dataset(folder / name)
    labels = read_labels(dataset.samples[0].labels[0], dataset.classes)
    for index, kind in enumerate(dataset.classes.names):
        assert np.mean(labels == index) == pytest.approx(expected[f"{kind}_share"], abs=1e-4)


def test_binary_masks(case, cli):
    message = cli.refused("check", data=case("binary_masks")[0])
    assert "'board' has no pixels, and 255 is being ignored" in message


def test_depth_in_mm(case, cli):
    folder, expected = case("depth_in_mm")
    flags = {"benchmark": "stereo", "data": folder, "predictions": folder / "perfect.npy"}
    assert "3.9 times" in cli.refused("evaluate", **flags)
    result = mtdepth.evaluate(**flags, depth_unit="mm")
    for name in "abs_rel", "delta1":
        assert result[name] == pytest.approx(expected[name], abs=1e-4)


def test_borders(case, cli, tmp_path):
    folder, expected = case("borders")
    border = read_ids(folder / "border-valid.png") == 0
    hinted = hinted_depth_m(folder / "border")
    assert_board_and_wall(hinted, expected)
    assert not hinted[border].any()
    run = tmp_path / "run"
    tiny = {"channels": 0.06, "height": 96, "width": 160, "batch_size": 2, "steps": 2}
    cli("train", data=folder / "border", out=run, encoder_weights="random", **tiny)
    cli("predict", folder / "border/left/0000.png", model=run, out=tmp_path, outputs="depth,cloud")
    depth_m = read_depth(tmp_path / "0000.depth.png")
    assert not depth_m[border].any()
    assert np.mean(depth_m == 0) == pytest.approx(expected["border_share"], abs=0.03)
    assert plyfile.PlyData.read(tmp_path / "0000.ply")["vertex"]["green"].min() > 0


def test_heic(case, cli, run, tmp_path):
    folder, expected = case("heic")
    cli("predict", folder / "photos", model=run, out=tmp_path)
    assert len(list(tmp_path.glob("*.labels.png"))) == expected["images"]
