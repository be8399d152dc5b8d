import shutil

import numpy as np
import pytest

import mtdepth
from mtdepth.core.classes import CITYSCAPES_LABEL_IDS
from mtdepth.data.layouts.kitti import lidar_projection
from mtdepth.evaluation.flip import blend_flipped
from mtdepth.geometry import lidar
from mtdepth.images import read_depth, read_ids, read_image, write_image
from mtdepth.metrics import Confusion, d1_all, depth_metrics
from tests import layouts
from tests.support import edit, probe, read


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("eigen_garg_80m", {}),
        ("eigen_garg_50m", {"max_depth_m": 50}),
        ("eigen_eigen_crop_80m", {"crop": "eigen"}),
        ("kitti2015", {}),
    ],
)
def test_the_probe_scores_as_in_monodepths_code(cli, shared_data, tmp_path, name, flags):
    expected = read(shared_data / "reference_values.json")[name]
    np.save(tmp_path / "probe.npy", [probe(i) for i in range(expected["frames"])])
    where = {"benchmark": "kitti2015", "data": shared_data / "kitti2015"}
    if name != "kitti2015":
        raw = shared_data / "raw"
        where = {"benchmark": "eigen", "data": raw, "list": raw / "eigen_test_subset.txt"}
    for _ in "computed", "cached":
        cli(
            "evaluate",
            **where,
            **flags,
            predictions=tmp_path / "probe.npy",
            json=tmp_path / "r.json",
        )
        result = read(tmp_path / "r.json")
        assert {key: result[key] for key in expected} == pytest.approx(expected, abs=2e-4)


def test_miou_is_cityscapes_scripts(shared_data):
    expected = read(shared_data / "reference_values.json")["kitti2015_semantic"]
    confusion = Confusion(19)
    for frame in mtdepth.benchmark_frames("kitti2015", shared_data / "kitti2015"):
        rolled = np.roll(frame.labels, 24, 1)
        confusion.add(frame.labels, np.where(rolled == 255, 0, rolled))
    assert confusion.mean_iou() == pytest.approx(expected["miou"], abs=2e-4)
    assert len(confusion.iou()) == expected["classes_scored"]


def test_metrics_on_values_worked_by_hand():
    errors = depth_metrics(np.array([10.0, 20.0]), np.array([11.0, 10.0]))
    rmse_log = np.sqrt((np.log(1.1) ** 2 + np.log(2) ** 2) / 2)
    expected = [0.3, 2.55, np.sqrt(50.5), rmse_log, 0.5, 0.5, 0.5]
    assert list(errors.values()) == pytest.approx(expected)
    assert d1_all(np.array([10, 10, 100, 100.0]), np.array([12, 13, 104, 106.0])) == 50
    confusion = Confusion(4)
    confusion.add(np.uint8([0, 0, 0, 1, 255]), np.uint8([0, 0, 2, 1, 3]))
    assert confusion.iou() == pytest.approx({0: 2 / 3, 1: 1, 2: 0})


def test_flip_blending_takes_each_border_from_the_view_that_sees_it():
    blended = blend_flipped(np.zeros((1, 101)), np.ones((1, 101)))[0]
    assert blended[[0, 5, 10, 50, 95, 100]] == pytest.approx([1, 1, 0.5, 0.5, 0, 0], abs=1e-5)


def test_a_scan_keeps_the_nearest_forward_distance_in_a_pixel_counted_from_one(kitti, tmp_path):
    points = [[20, 0, 0, 1], [10, 0, 0, 1], [-5, 0, 0, 1], [9, -1, 0.5, 1], [5, 40, 0, 1]]
    np.float32(points).tofile(tmp_path / "scan.bin")
    projection = lidar_projection(kitti / "2011_09_26")
    pixels, depth_m = lidar.project_scan(tmp_path / "scan.bin", projection, 310, 94)
    assert (pixels.tolist(), depth_m.tolist()) == ([32 * 310 + 171, 42 * 310 + 151], [9, 10])


@pytest.mark.parametrize(
    "benchmark", ["eigen", "eigen_improved", "kitti2015", "cityscapes", "stereo"]
)
def test_depth_that_is_ten_percent_short_scores_so(request, tmp_path, benchmark):
    fixture = {"eigen": "kitti", "eigen_improved": "kitti", "stereo": "unseen"}.get(
        benchmark, benchmark
    )
    data = request.getfixturevalue(fixture)
    if fixture == "kitti":
        maps = [
            180 * 0.5327 / read_depth(p).clip(1e-3) / 310
            for p in sorted(data.glob("val/*26_drive_0002*/*/*/*/*"))
        ]
    elif benchmark == "stereo":
        maps = [168 * 0.54 / read_depth(p).clip(1e-3) / 288 for p in sorted(data.glob("depth/*"))]
    elif benchmark == "kitti2015":
        maps = [read_depth(p) / 1242 for p in sorted(data.glob("training/disp_noc_0/*"))]
    else:
        maps = [
            (read_ids(p)[:768].clip(1) - 1) / 256 / 2048 for p in data.glob("disparity/test/*/*")
        ]
    np.save(tmp_path / "maps.npy", (np.float32(maps) / 0.9).clip(0, 1))
    listed = data / "test.txt" if fixture == "kitti" else None
    result = mtdepth.evaluate(benchmark, data, list_name=listed, predictions=tmp_path / "maps.npy")
    assert result["frames"] == len(maps) and result["abs_rel"] == pytest.approx(0.1, abs=1e-3)


def test_saved_predictions_score_as_the_model_did(cli, run, kitti, tmp_path):
    where = {
        "benchmark": "eigen",
        "data": kitti,
        "list": kitti / "test.txt",
        "json": tmp_path / "r.json",
    }
    cli("evaluate", "--flip", **where, model=run, save_predictions=tmp_path / "saved.npy")
    direct = read(tmp_path / "r.json")
    cli("evaluate", **where, predictions=tmp_path / "saved.npy")
    assert read(tmp_path / "r.json")["abs_rel"] == pytest.approx(direct["abs_rel"])
    assert (direct["flip"], direct["crop"], direct["max_depth_m"]) == (True, "garg", 80)
    assert np.load(tmp_path / "saved.npy").shape == (3, 32, 96)


def test_a_models_score_is_that_of_its_predictions_with_its_own_baseline(run, unseen, tmp_path):
    data = shutil.copytree(unseen, tmp_path / "data", ignore=shutil.ignore_patterns("right"))
    edit(data / "calibration.json", baseline_m=0.1)
    model, errors, confusion = mtdepth.load(run), [], Confusion(6)
    for frame in mtdepth.benchmark_frames("stereo", data):
        result, valid = model.predict(frame.image), (frame.depth_m > 0) & (frame.depth_m < 80)
        errors.append(np.mean(abs(result.depth_m.clip(0, 80)[valid] / frame.depth_m[valid] - 1)))
        confusion.add(frame.labels, result.labels)
    result = mtdepth.evaluate("stereo", data, model=model)
    assert (result["abs_rel"], result["miou"]) == pytest.approx(
        (np.mean(errors), confusion.mean_iou()), rel=1e-4
    )


def test_cityscapes_has_miou_on_val_only_and_classes_match_by_name(run, cityscapes):
    model = mtdepth.load(run)
    assert "miou" not in mtdepth.evaluate("cityscapes", cityscapes, model=model)
    result = mtdepth.evaluate(
        "cityscapes", cityscapes, model=model, list_name=cityscapes / "val.txt"
    )
    (frame,) = mtdepth.benchmark_frames("cityscapes", cityscapes, cityscapes / "val.txt")
    predicted = layouts.TRAIN_IDS[model.predict(frame.image).labels] == 2
    true = frame.labels == CITYSCAPES_LABEL_IDS.names.index("building")
    assert result["iou_building"] == pytest.approx(
        (predicted & true).sum() / (predicted | true).sum()
    )


def test_a_trained_on_frame_is_known_by_content_not_name(cli, run, street, unseen, tmp_path):
    data = shutil.copytree(unseen, tmp_path / "data")
    for path in data.rglob("000101.png"):
        path.rename(path.with_name("000001.png"))
    flags = {"benchmark": "stereo", "data": data, "model": run, "json": tmp_path / "r.json"}
    cli("evaluate", **flags)
    write_image(data / "left/000100.png", read_image(street / "right/000007.png"))
    assert "trained on 1 of these 4" in cli.refused(
        "evaluate", **flags, save_predictions=tmp_path / "p.npy"
    )
    assert not (tmp_path / "p.npy").exists()
    cli("evaluate", "--allow_overlap", **flags)
    assert (
        read(tmp_path / "r.json").items()
        >= {"allow_overlap": True, "overlapping_frames": 1}.items()
    )


def test_raw_frames_overlap_kitti2015_by_the_mapping_or_else_by_drive(
    cli, run, kitti2015, tmp_path
):
    model, data = (
        shutil.copytree(run, tmp_path / "run"),
        shutil.copytree(kitti2015, tmp_path / "data"),
    )
    flags = {"benchmark": "kitti2015", "data": data, "model": model}
    edit(model / "frames.json", trained_on=["2011_09_26_drive_0005/2"])
    assert "trained on 1 of these 2" in cli.refused("evaluate", **flags)
    (data / "train_mapping.txt").unlink()
    assert "train_mapping.txt" in cli.refused("evaluate", **flags)
    edit(model / "frames.json", trained_on=["2011_09_26_drive_0001/2"])
    assert "miou" in cli("evaluate", **flags)


@pytest.mark.parametrize(
    ("maps", "cause"),
    [
        (np.full((3, 8, 8), 0.1), "[4, H, W]"),
        (np.full((4, 8, 8), 12.0), "outside 0 to 1"),
        (np.full((4, 8, 8), np.nan), "outside 0 to 1"),
        (np.array([{}] * 4), "not a plain array"),
    ],
)
def test_wrong_predictions_are_refused(cli, unseen, tmp_path, maps, cause):
    np.save(tmp_path / "maps.npy", maps)
    assert cause in cli.refused(
        "evaluate", benchmark="stereo", data=unseen, predictions=tmp_path / "maps.npy"
    )


def test_classes_that_differ_by_a_space_keep_their_own_scores(run, unseen, tmp_path):
    before = mtdepth.evaluate("stereo", unseen, model=run)
    scores = [before[key] for key in before if key.startswith("iou_")]
    data, model = shutil.copytree(unseen, tmp_path / "data"), shutil.copytree(run, tmp_path / "run")
    names = "tall tree", "tall_tree", "low wall"
    for path in data / "labels/classes.json", model / "classes.json":
        rows = read(path)["classes"]
        for row, name in zip(rows, names, strict=False):
            row["name"] = name
        edit(path, classes=rows)
    after = mtdepth.evaluate("stereo", data, model=model)
    assert [after[key] for key in ("iou_tall tree", "iou_tall_tree", "iou_low_wall")] == scores[:3]
    assert after["classes_scored"] == before["classes_scored"]
