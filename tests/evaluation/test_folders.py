"""Scoring a folder without a benchmark: its metres, its scale, and its objects."""

import dataclasses
import shutil

import numpy as np
import pytest

import mtdepth
from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.evaluation.summary import summary
from mtdepth.geometry.camera import Camera
from mtdepth.images import write_image
from tests.evaluation.wall import LONE, SHAPE, folder_of, wall


def test_a_video_folder_is_scored_in_metres_on_the_frames_with_depth(tmp_path):
    (folder_of(tmp_path, [8, 10, 20, 5]) / "depth/3.png").unlink()
    result = mtdepth.evaluate(data=tmp_path, model=wall())
    assert (result["benchmark"], result["frames"], result["other_lens"]) == ("video", 3, False)
    assert (result["abs_rel"], result["median_ratio"]) == pytest.approx(((0.25 + 0.5) / 3, 1))
    assert "abs_rel_objects" not in result and "median scaling" not in summary(result)


def test_median_scaling_comes_before_the_cap_and_leaves_the_ratio(tmp_path):
    folder_of(tmp_path, [np.repeat([4, 5, 5, 8], 16)])
    result = mtdepth.evaluate(data=tmp_path, model=wall(), median_scaling=True, max_depth_m=9)
    assert (result["abs_rel"], result["median_ratio"]) == pytest.approx(((1 / 4 + 3 / 8) / 4, 2))
    assert result["median_scaling"] and "with median scaling" in summary(result)


def test_another_lens_gets_the_metres_that_predict_gives(tmp_path):
    folder_of(tmp_path, [10], camera=dataclasses.replace(LONE, fx=80.0, fy=80.0))
    result = mtdepth.evaluate(data=tmp_path, model=wall(), flip=True)
    assert result["other_lens"] and result["abs_rel"] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("baseline_m", [0.1, 0.53])
def test_a_video_models_baseline_is_only_a_unit(kitti2015, baseline_m):
    camera = Camera(1242, 375, 721.5377, 721.5377, 621, 187.5)
    expected, result = (
        mtdepth.evaluate("kitti2015", kitti2015, model=wall(camera, b)) for b in (0.54, baseline_m)
    )
    for name in "abs_rel", "d1_all", "median_ratio", "abs_rel_objects":
        assert result[name] == pytest.approx(expected[name], rel=1e-4)


def test_objects_and_thin_things_count_in_images_with_over_100_pixels(tmp_path):
    # Each frame's patches: (class, pixels, true depth), where 0 is none. The rest is road at 10 m.
    frames = [
        [(1, 100, 5), (2, 100, 20), (3, 101, 8)],
        [(1, 101, 8), (3, 100, 5), (3, 50, 0)],
        [(2, 100, 2)],
    ]
    depths_m = np.full((3, *SHAPE), 10.0)
    for number, patches in enumerate(frames):
        kinds, counts, values = zip(*patches, strict=True)
        labels = np.zeros(SHAPE, np.uint8)
        labels.flat[: sum(counts)] = np.repeat(kinds, counts)
        depths_m[number].flat[: sum(counts)] = np.repeat(values, counts)
        write_image(tmp_path / f"labels/left/{number}.png", labels)
    names = ["road", "Car", "person", "traffic_sign"]
    ClassTable.from_names(names, "exact").write(tmp_path / "labels/classes.json")
    rig = dataclasses.replace(LONE, baseline_m=0.5)
    folder_of(tmp_path, depths_m, "left", rig)
    np.save(tmp_path / "wall.npy", np.full((3, 2, 2), rig.depth_m(10)))
    for source in {"model": wall()}, {"predictions": tmp_path / "wall.npy"}:
        result = mtdepth.evaluate(data=tmp_path, **source)
        assert result["abs_rel_objects"] == pytest.approx(((1 + 0.5) / 2 + 0.25) / 2, abs=1e-5)
        assert result["abs_rel_thin"] == pytest.approx(0.25, abs=1e-5)
    (tmp_path / "labels/left/2.png").unlink()
    assert "abs_rel_thin" not in mtdepth.evaluate(data=tmp_path, **source)
    ClassTable.from_names(names, "model-labelled").write(tmp_path / "labels/classes.json")
    shutil.copy(tmp_path / "labels/left/1.png", tmp_path / "labels/left/2.png")
    assert "abs_rel_thin" not in mtdepth.evaluate(data=tmp_path, model=wall())


def test_what_cannot_be_scored_is_refused(cli, tmp_path):
    data = folder_of(tmp_path / "video", [10 * 1000 / 256])
    np.save(tmp_path / "p.npy", np.full((1, 2, 2), 0.1))
    assert "no baseline" in cli.refused("evaluate", data=data, predictions=tmp_path / "p.npy")
    with pytest.raises(UserError, match="no baseline"):
        mtdepth.evaluate(data=data, model=wall(), save_predictions=tmp_path / "p.npy")
    with pytest.raises(UserError, match="--depth_unit=mm"):
        mtdepth.evaluate(data=data, model=wall())
    shutil.rmtree(data / "depth")
    with pytest.raises(UserError, match="PNGs in depth/"):
        mtdepth.evaluate(data=data, model=wall())
    (tmp_path / "raw/2011_09_26").mkdir(parents=True)
    message = cli.refused("evaluate", data=tmp_path / "raw", model="any")
    assert "--benchmark=eigen or --benchmark=eigen_improved" in message
