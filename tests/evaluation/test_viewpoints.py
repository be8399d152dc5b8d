"""Folders from other cameras, which are scored as `predict` sees them."""

import dataclasses
import zipfile

import cv2
import numpy as np
import pytest

import mtdepth
from mtdepth.demo.drive import Drive, weaving_path
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.mounting import Mounting
from mtdepth.images import encode_depth, write_image
from tests.evaluation.wall import LONE, folder_of, wall
from tests.support import CAMERA, edit

MOUNTED = {"mounting": Mounting(1.6, 0.0)}


def test_another_cars_score_is_that_of_predict(run, tmp_path):
    camera, model = Camera(200, 150, 190.0, 185.0, 96.0, 70.0), mtdepth.load(run)
    image, truth_m = Drive.random(3).render(camera, weaving_path([1], height_m=1.2)[0])[:2]
    write_image(tmp_path / "frames/0.png", image)
    write_image(tmp_path / "depth/0.png", encode_depth(truth_m))
    camera.write(tmp_path / "calibration.json")
    edit(tmp_path / "calibration.json", camera_height_m=1.2, pitch_deg=1.0)
    stated = {"camera_height_m": 1.2, "pitch_deg": 1.0}
    for flags in {}, {"camera_height_m": 1.4, "pitch_deg": 0.0}:
        found = model.predict(image, (190, 185), principal_point=(96, 70), **stated | flags)
        has_truth = (truth_m > 0) & (truth_m < 80)
        scored = has_truth & (found.disparity_px > 0)
        depth_m = found.camera.depth_m(found.disparity_px[scored] / 200).clip(max=80)
        result = mtdepth.evaluate(data=tmp_path, model=model, **flags)
        assert result["abs_rel"] == pytest.approx(abs(depth_m / truth_m[scored] - 1).mean(), 1e-3)
        assert result["coverage"] == pytest.approx(scored.sum() / has_truth.sum(), abs=1e-3)
        assert result["other_lens"] and result["coverage"] < 1


@pytest.mark.parametrize(("height_m", "ratio"), [(None, 1), (1.65, 1), (0.8, 0.5)])
def test_the_same_lens_is_the_training_camera_unless_its_height_differs(tmp_path, height_m, ratio):
    edit(folder_of(tmp_path, [10]) / "calibration.json", camera_height_m=height_m, pitch_deg=0)
    result = mtdepth.evaluate(data=tmp_path, model=wall(**MOUNTED))
    assert (result["median_ratio"], result["other_lens"]) == (pytest.approx(ratio), ratio != 1)


def test_pairs_give_away_another_mounting(unseen):
    own = mtdepth.evaluate(data=unseen, model=wall(CAMERA, **MOUNTED))
    other = mtdepth.evaluate(data=unseen, model=wall(CAMERA, mounting=Mounting(2.4, 0.0)))
    assert not own["other_lens"] and other["other_lens"]
    assert other["camera_height_m"] == pytest.approx(1.6, rel=0.03)
    assert other["pitch_deg"] == pytest.approx(0, abs=0.5)


def test_a_height_that_cannot_be_known_or_used_is_refused(tmp_path, kitti2015):
    data = folder_of(tmp_path, [10], camera=dataclasses.replace(LONE, fx=80.0, fy=80.0))
    with pytest.raises(UserError, match="Pass --camera_height_m"):
        mtdepth.evaluate(data=data, model=wall(**MOUNTED))
    assert mtdepth.evaluate(data=data, model=wall(**MOUNTED), median_scaling=True)["abs_rel"] < 0.05
    with pytest.raises(UserError, match="this model has none"):
        mtdepth.evaluate(data=data, model=wall(), camera_height_m=1.2)
    with pytest.raises(UserError, match="Drop --camera_height_m"):
        mtdepth.evaluate("kitti2015", kitti2015, model=wall(**MOUNTED), camera_height_m=1.2)
    edit(data / "calibration.json", pitch_deg="level")
    with pytest.raises(UserError, match="number of degrees"):
        mtdepth.evaluate(data=data, model=wall(**MOUNTED))


def test_a_submission_is_a_flat_zip_of_dense_depth(cli, tmp_path):
    data, out = tmp_path / "test_depth_prediction_anonymous", tmp_path / "submission.zip"
    (data / "intrinsics").mkdir(parents=True)
    for name in "0000000000", "0000000001":  # taller than the training view, which leaves holes
        write_image(data / f"image/{name}.png", np.full((100, 60, 3), 128, np.uint8))
        (data / f"intrinsics/{name}.txt").write_text("50 0 30 0 50 50 0 0 1 \n")
    model = wall(mounting=Mounting(3.3, 0.0))  # twice as high as KITTI's camera
    assert mtdepth.evaluate(data=tmp_path, model=model, submission=out)["frames"] == 2
    with zipfile.ZipFile(out) as archive:
        assert archive.namelist() == ["0000000000.png", "0000000001.png"]
        steps = cv2.imdecode(np.frombuffer(archive.read("0000000001.png"), np.uint8), -1)
    assert (steps.dtype, steps.shape) == (np.uint16, (100, 60)) and (steps == 5 * 256).all()
    with pytest.raises(UserError, match="already exists"):
        mtdepth.evaluate(data=data, model=model, submission=out)
    out.unlink()
    (data / "intrinsics/0000000001.txt").write_text("50 50")
    with pytest.raises(UserError, match="9 numbers"):
        mtdepth.evaluate(data=data, model=model, submission=out)
    assert not out.exists()
    assert "--json has no use" in cli.refused(
        "evaluate", data=data, model="any", submission=out, json=tmp_path / "r.json"
    )
