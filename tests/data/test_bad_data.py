"""Each fault, through `mtdepth train` and `mtdepth check`."""

import shutil

import numpy as np
import pytest

from mtdepth.images import read_ids, read_image, resize_nearest, write_image
from tests.support import TINY, edit, read

NAME = "000003.png"
TILES = np.random.default_rng(0).integers(0, 256, (12, 36, 3), np.uint8)


def change(folder, pattern, function, reader=read_image):
    for path in folder.glob(pattern):
        write_image(path, np.ascontiguousarray(function(reader(path))))


def cut_jpeg(folder):
    path = (folder / "left" / NAME).with_suffix(".jpg")
    write_image(path, read_image(folder / "left" / NAME))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (folder / "left" / NAME).unlink()


def swap(folder, pattern="*"):
    for left in folder.glob(f"left/{pattern}"):
        right = folder / "right" / left.name
        data = left.read_bytes()
        left.write_bytes(right.read_bytes())
        right.write_bytes(data)


FAULTS = {
    "missing": (lambda d: (d / "right" / NAME).unlink(), "1 of 12", f"{NAME} is missing"),
    "no left": (lambda d: (d / "left" / NAME).unlink(), "1 of 12", "has no left view"),
    "truncated": (cut_jpeg, "1 of 12", "000003.jpg is truncated"),
    "corrupt": (lambda d: (d / "right" / NAME).write_text("x"), "1 of 12", "corrupt"),
    "unequal": (lambda d: change(d, f"right/{NAME}", lambda x: x[:, 8:]), "1 of 12", "one size"),
    "copied": (lambda d: shutil.copy(d / "left" / NAME, d / "right"), "1 of 12", "identical"),
    "swapped": (swap, "12 of 12", "swapped"),
    "one swapped": (lambda d: swap(d, NAME), "1 of 12", f"{NAME} is swapped"),
    "one unrectified": (
        lambda d: change(d, f"right/{NAME}", lambda x: np.roll(x, 3, 0)),
        "1 of 12",
        "3.0 px apart",
    ),
    "another scene": (
        lambda d: change(d, f"right/{NAME}", lambda x: resize_nearest(TILES, *x.shape[:2])),
        "1 of 12",
        "not of one scene",
    ),
    "half swapped": (lambda d: swap(d, "*[13579].png"), "6 of 12", "swapped"),
    "unrectified": (
        lambda d: change(d, "right/*", lambda x: np.roll(x, 3, 0)),
        "12 of 12",
        "3.0 px apart",
    ),
    "unknown id": (
        lambda d: change(d, f"labels/left/{NAME}", lambda x: x + 26, read_ids),
        "1 of 12",
        "does not list: 26",
    ),
    "label shape": (
        lambda d: change(d, f"labels/right/{NAME}", lambda x: x[9:], read_ids),
        "1 of 12",
        "288x87",
    ),
    "no label": (lambda d: (d / "labels/left" / NAME).unlink(), "1 of 12", "mtdepth label"),
    "no classes": (lambda d: (d / "labels/classes.json").unlink(), "classes.json", "ambiguous"),
    "other size": (
        lambda d: edit(d / "calibration.json", width=576, height=192),
        "12 of 12",
        "576x192",
    ),
    "millimetres": (lambda d: edit(d / "calibration.json", baseline_m=540), "540 m", "implausible"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_data_is_refused_before_any_step(cli, own_street, tmp_path, fault):
    damage, count, cause = FAULTS[fault]
    damage(own_street)
    for message in (
        cli.refused("train", *TINY, data=own_street, out=tmp_path / "run"),
        cli.refused("check", data=own_street, out=tmp_path / "sheet.jpg"),
    ):
        assert count in message and cause in message
    assert not (tmp_path / "run").exists()


def test_one_swapped_recording_among_good_ones_is_named(cli, own_street, tmp_path):
    for path in own_street.rglob("00000[0-3].png"):
        path.rename(path.with_name(f"tuesday_{path.name}"))
    swap(own_street, "tuesday*")
    message = cli.refused("check", data=own_street, out=tmp_path / "sheet.jpg")
    assert "4 of 12" in message and "left/tuesday_000000.png" in message


def test_a_dark_pair_and_a_grey_camera_pass(cli, own_street, tmp_path):
    change(own_street, "[lr][ei]*/*.png", lambda x: x[..., 1])
    change(own_street, f"[lr][ei]*/{NAME}", lambda x: x * 0)
    report = cli("check", data=own_street, out=tmp_path / "sheet.jpg")
    assert "12 stereo pairs" in report and "288x96 (12)" in report and "building" in report
    assert read_image(tmp_path / "sheet.jpg").shape[1] == 3 * 416


@pytest.mark.usefixtures("eager")
def test_skipping_bad_samples_is_recorded_and_no_labels_means_depth_alone(
    cli, own_street, tmp_path
):
    cut_jpeg(own_street)
    shutil.rmtree(own_street / "labels")
    assert "--nosemantic" in cli.refused(
        "train", recipe="paper", data=own_street, out=tmp_path / "run"
    )
    output = cli("train", *TINY[:2], "--skip_bad", data=own_street, out=tmp_path / "run", steps=1)
    about = read(tmp_path / "run/recipe.json")
    assert list(about["skipped"]) == ["left/000003.jpg"] and about["inputs"]["skip_bad"]
    assert "depth alone" in output and about["recipe"]["semantic"] is False
    assert (about["recipe"]["width"], about["recipe"]["height"]) == (288, 96)


@pytest.mark.usefixtures("eager")
def test_skipping_leaves_out_exactly_the_swapped_pairs(cli, own_street, tmp_path):
    swap(own_street, "00000[37].png")
    cli("train", *TINY, "--skip_bad", data=own_street, out=tmp_path / "run", steps=1)
    assert list(read(tmp_path / "run/recipe.json")["skipped"]) == [
        f"left/{NAME}",
        "left/000007.png",
    ]


def test_faint_pairs_are_measured_either_way_round(cli, own_street):
    change(own_street, "[lr][ei]*/*.png", lambda x: x // 24)
    assert "No faults found" in cli("check", data=own_street)
    swap(own_street)
    assert "swapped" in cli.refused("check", data=own_street)


def test_check_passes_only_what_it_measured(cli, own_street, monkeypatch):
    monkeypatch.setattr("mtdepth.data.checks.report.DECODED_SAMPLES", 5)
    report = cli("check", data=own_street)
    assert "5 of the 12 samples were measured" in report and "No faults" not in report
    change(own_street, "[lr][ei]*/*.png", lambda x: x * 0 + 90)
    assert "could not be measured" in cli.refused("check", data=own_street)
