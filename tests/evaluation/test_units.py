"""Depth truth in units other than KITTI's."""

import shutil

import numpy as np
import pytest

import mtdepth
from mtdepth.images import read_depth, write_image
from tests.support import CAMERA, edit


def in_steps(folder, steps_per_m):
    """Store the truth in another unit. Returns the path of a perfect prediction."""
    maps = []
    for path in sorted(folder.glob("depth/*")):
        depth_m = read_depth(path)
        maps.append(CAMERA.depth_m(np.where(depth_m > 0, depth_m, np.inf)))
        steps = np.rint(depth_m * steps_per_m)
        write_image(path, np.where(steps < 2**16, steps, 0).astype(np.uint16))
    np.save(folder / "perfect.npy", np.float32(maps))
    return folder / "perfect.npy"


@pytest.mark.parametrize(("unit", "steps_per_m"), [("mm", 1000), ("cm", 100), ("0.2mm", 5000)])
def test_another_unit_is_refused_by_name_and_then_scores_right(cli, own_street, unit, steps_per_m):
    perfect = in_steps(own_street, steps_per_m)
    flags = {"benchmark": "stereo", "data": own_street, "predictions": perfect}
    assert f"--depth_unit={unit}" in cli.refused("evaluate", **flags)
    result = mtdepth.evaluate(**flags, depth_unit=unit)
    assert result["abs_rel"] < 1e-3 and result["delta1"] == 1 and result["depth_unit"] == unit


def test_a_wrong_unit_or_baseline_is_refused_too(cli, own_street):
    flags = {"benchmark": "stereo", "data": own_street, "predictions": in_steps(own_street, 256)}
    assert "--depth_unit=kitti" in cli.refused("evaluate", **flags, depth_unit="mm")
    assert "Give mm" in cli.refused("evaluate", **flags, depth_unit="feet")
    edit(own_street / "calibration.json", baseline_m=0.27)
    message = cli.refused("evaluate", **flags)
    assert "is 2 times" in message and "baseline_m" in message


def test_without_right_views_the_predictions_give_millimetres_away(cli, own_street):
    flags = {"benchmark": "stereo", "data": own_street, "predictions": in_steps(own_street, 1000)}
    shutil.rmtree(own_street / "right")
    assert "--depth_unit=mm" in cli.refused("evaluate", **flags)
    assert mtdepth.evaluate(**flags, depth_unit="mm")["abs_rel"] < 1e-3
    as_stated = mtdepth.evaluate(**flags, depth_unit="kitti")["abs_rel"]
    assert as_stated == pytest.approx(1 - 256 / 1000, abs=1e-3)
