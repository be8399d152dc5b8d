"""Predictions that other programs, and `predict`, have saved."""

import numpy as np
import pytest

import mtdepth
from mtdepth.errors import UserError
from mtdepth.images import encode_depth, read_ids, write_image
from tests.evaluation.wall import SHAPE, folder_of
from tests.support import CAMERA


@pytest.fixture
def far_m(unseen):
    """Depth that is 10% too far, from 6 m on, so that no unit is told by its range alone."""
    truths = np.array([frame.depth_m for frame in mtdepth.benchmark_frames("stereo", unseen)])
    return 1.1 * np.where(truths > 0, truths, 25).clip(6, 25)


def scored(data, maps, folder, **flags):
    np.save(folder / "maps.npy", np.float32(maps))
    return mtdepth.evaluate(data=data, predictions=folder / "maps.npy", **flags)


def test_an_arrays_unit_is_told_by_the_one_that_fits(unseen, far_m, tmp_path):
    expected = scored(unseen, far_m, tmp_path, predictions_unit="m")
    assert expected["bias_10_20m"] == pytest.approx(0.1, abs=1e-5)
    for unit, maps in ("monodepth2", 5.4 / far_m), ("disparity", CAMERA.depth_m(far_m)):
        assert 0.01 < maps.min() < maps.max() < 1
        result = scored(unseen, maps, tmp_path)
        assert result["predictions_unit"] == unit
        assert result["abs_rel"] == pytest.approx(expected["abs_rel"], abs=1e-5)


def test_an_array_in_doubt_is_refused(unseen, far_m, tmp_path):
    with pytest.raises(UserError, match="pass --median_scaling"):
        scored(unseen, 30 / far_m, tmp_path)  # as from monodepth2 trained on video
    result = scored(unseen, 30 / far_m, tmp_path, median_scaling=True)
    assert result["abs_rel_10_20m"] < 0.02
    with pytest.raises(UserError, match="near where the truth is far"):
        scored(unseen, far_m / 3, tmp_path, median_scaling=True)
    with pytest.raises(UserError, match="--predictions_unit=m"):
        scored(unseen, far_m, tmp_path)
    for unit in "disparity", "mm":
        with pytest.raises(UserError, match="monodepth2"):
            scored(unseen, far_m, tmp_path, predictions_unit=unit)


def test_what_predict_and_evaluate_save_scores_as_the_model(cli, run, video, unseen, tmp_path):
    cli("predict", video / "frames", model=run, out=tmp_path / "pngs", outputs="depth")
    direct = mtdepth.evaluate(data=video, model=run)
    stored = mtdepth.evaluate(data=video, predictions=tmp_path / "pngs")
    assert stored["abs_rel"] == pytest.approx(direct["abs_rel"], abs=2e-3)
    direct = mtdepth.evaluate(data=unseen, model=run, save_predictions=tmp_path / "saved.npy")
    stored = mtdepth.evaluate(data=unseen, predictions=tmp_path / "saved.npy")
    assert stored["abs_rel"] == pytest.approx(direct["abs_rel"], abs=1e-5)


@pytest.mark.parametrize("name", ["{}.png", "frames/{}.png", "{:010d}.png"])
def test_pngs_of_another_size_and_unit_keep_their_holes_out(tmp_path, name):
    flags = {"data": folder_of(tmp_path / "data", [8, 10]), "predictions": tmp_path / "pngs"}
    for number, depth_mm in enumerate([8800, 12000]):
        steps = np.uint16([[depth_mm] * 3 + [0]] * 4)
        write_image(tmp_path / "pngs" / name.format(number), steps)
    with pytest.raises(UserError, match="--predictions_unit"):
        mtdepth.evaluate(**flags)
    result = mtdepth.evaluate(**flags, predictions_unit="mm")
    assert (result["abs_rel"], result["coverage"]) == pytest.approx((0.15, 0.75), abs=1e-5)
    (tmp_path / "pngs" / name.format(1)).unlink()
    with pytest.raises(UserError, match="lacks the depth of"):
        mtdepth.evaluate(**flags, predictions_unit="mm")


def test_one_png_never_stands_for_two_recordings(tmp_path):
    data = folder_of(tmp_path / "data", [10])
    for folder in data / "frames", data / "depth":
        for recording in "ab":
            write_image(folder / recording / "0.png", read_ids(folder / "0.png"))
        (folder / "0.png").unlink()
    write_image(tmp_path / "pngs/0.png", encode_depth(np.full(SHAPE, 10.0)))
    with pytest.raises(UserError, match="lacks the depth of 2 of 2"):
        mtdepth.evaluate(data=data, predictions=tmp_path / "pngs")


def test_a_cityscapes_png_covers_the_whole_image(cityscapes, tmp_path):
    for number, frame in enumerate(mtdepth.benchmark_frames("cityscapes", cityscapes)):
        write_image(tmp_path / f"{number:010d}.png", encode_depth(0.9 * frame.depth_m))
    result = mtdepth.evaluate("cityscapes", cityscapes, predictions=tmp_path)
    assert (result["abs_rel"], result["coverage"]) == pytest.approx((0.1, 1), abs=1e-3)
