import json
import shutil

import numpy as np
import pytest

from mtdepth.cli.main import main
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.rigs.calibration import read_rigs
from mtdepth.rigs.geometry import Rectification
from mtdepth.rigs.rectify import rectify
from tests.rigs import synthetic as s

EUROC = "rigs/euroc/mav0/cam0", "rigs/euroc/mav0/cam1"
KITTI = [f"raw/2011_09_26/2011_09_26_drive_0001_sync/image_0{number}" for number in (2, 3)]


@pytest.mark.parametrize(
    ("folders", "files", "baseline_m"),
    [
        (EUROC, [f"{folder}/sensor.yaml" for folder in EUROC], 0.1101),
        (EUROC, ["rigs/kalibr/euroc_camchain.yaml"], 0.1101),
        (EUROC, ["rigs/opencv/intrinsics.yml", "rigs/opencv/extrinsics.yml"], 0.1101),
        (["rigs/middlebury"] * 2, ["rigs/middlebury/calib.txt"], 0.1930),
        (KITTI, ["raw/2011_09_26/calib_cam_to_cam.txt"], 0.5327),
    ],
)
def test_rows_line_up(shared_data, tmp_path, folders, files, baseline_m):
    left, right = (shared_data / folder for folder in folders)
    paths = [shared_data / file for file in files]
    result = rectify(paths, tmp_path / "out", left=left, right=right, baseline_unit="m")
    assert result.alignment.row_offset_px < 0.5
    assert result.camera.baseline_m == pytest.approx(baseline_m, abs=1e-4)


@pytest.mark.parametrize(
    ("files", "size", "baseline_m"),
    [
        (["rigs/ros/right.yaml", "rigs/ros/left.yaml"], (1920, 1080), 0.2421),
        (["rigs/ros/ost.txt"], (1920, 1080), 0.2421),
        (["rigs/zed/SN1267.conf"], (1280, 720), 0.12),
        (["rigs/zed/SN17505.conf"], (672, 376), 0.12),
        (["raw/2011_10_03/calib_cam_to_cam.txt"], (1392, 512), 0.5323),
    ],
)
def test_rigs_without_images_have_no_invalid_border(shared_data, files, size, baseline_m):
    (rig,) = read_rigs([shared_data / file for file in files], size)
    rectification = Rectification.of(rig, size)
    assert rectification.camera.baseline_m == pytest.approx(baseline_m, abs=2e-3)
    for pixels in rectification.maps:
        assert pixels.min() >= 0
        assert (pixels.max(axis=(0, 1)) + 1 <= size).all()


def run_case(shared_data, out, calibration):
    folder = (shared_data / "cases" / calibration).parent
    unit = "mm" if "matlab" in calibration else "m"
    sources = [f"--{side}={folder / side}" for side in ("left", "right")]
    flags = f"--calibration={shared_data / 'cases' / calibration}", f"--baseline_unit={unit}"
    status = main(["rectify", *sources, *flags, f"--out={out}"])
    return status, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize(
    "calibration",
    [
        "half_size/rig.yml",
        "kitti360/perspective.txt",
        "matlab_transposed/right.yml",
        "npz/rig.npz",
        "oak_d/calib.json",
        "orb_slam3/rig.yaml",
    ],
)
def test_cases_give_their_metres(shared_data, out, calibration):
    status, expected = run_case(shared_data, out, calibration)
    assert status == 0
    camera, (distances, _) = Camera.read(out / "calibration.json"), s.distances_m(out)
    found = {
        "near_m": np.median(distances[distances < 4]),
        "far_m": np.median(distances[distances > 4]),
        "baseline_m": camera.baseline_m,
        "fx": camera.fx,
        "raw_fx": camera.raw and camera.raw.matrix[0],
        "pairs": len(s.written(out)),
    }
    expected.pop("behaviour", None)
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        ("already_rectified/rig.conf", "the frames are already rectified"),
        ("matlab_transposed/K-transposed.yml", "R is transposed"),
        ("matlab_transposed/as-matlab.yml", "transpose both camera matrices and R"),
    ],
)
def test_wrong_cases_are_refused(shared_data, out, capsys, calibration, cause):
    assert run_case(shared_data, out, calibration)[0] == 1
    assert cause in capsys.readouterr().err


def test_a_real_drive_passes_until_it_drops_a_frame(shared_data, tmp_path):
    drive, calibration = tmp_path / "drive", shared_data / "test_drive/calibration.json"
    shutil.copytree(calibration.parent, drive, copy_function=shutil.copyfile)
    sides = {"left": drive / "left", "right": drive / "right"}
    assert rectify(calibration, tmp_path / "whole", **sides, every=3).pairs == 48
    for number in range(100, 143):
        (drive / f"right/{number + 1:06d}.jpg").replace(drive / f"right/{number:06d}.jpg")
    with pytest.raises(UserError, match=r"000100\.jpg.*out of step"):
        rectify(calibration, tmp_path / "late", **sides, every=2)
