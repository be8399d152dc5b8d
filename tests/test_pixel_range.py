"""10, 12 and 14 bits in 16-bit files."""

import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mtdepth
from mtdepth.images import read_depth, read_image
from mtdepth.io.pixel_range import PixelRange
from tests.support import TINY, edit

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)


def save(path, rgb, bits, offset=0):
    deep = (rgb.astype(np.uint16) << (bits - 8)) + offset
    cv2.imwrite(str(path), deep[..., ::-1] if deep.ndim == 3 else deep)
    return path


def deepen(folder, bits, pattern="*"):
    for side in "left", "right":
        for path in folder.glob(f"{side}/{pattern}"):
            save(path, read_image(path), bits)
    return folder


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("name", ["colour.png", "colour.tif", "colour.ppm", "grey.png", "grey.pgm"])
def test_a_lone_image_reads_as_its_8_bits_and_says_what_was_assumed(tmp_path, caplog, bits, name):
    truth = RGB if name.startswith("colour") else RGB[..., 0]
    image = read_image(save(tmp_path / name, truth, bits))
    assert np.array_equal(image, np.broadcast_to(np.atleast_3d(truth), RGB.shape))
    assert (f"as {bits}-bit" in caplog.text) == (bits < 16)


@given(st.integers(0, 65535), st.integers(0, 65535))
def test_a_range_holds_its_values_and_keeps_their_order(one, other):
    low, high = sorted([one, other])
    chosen = PixelRange.holding(low, high)
    assert 0 <= chosen.black <= low and high <= chosen.white <= 65535
    pixels = np.linspace(low, high, 64).astype(np.uint16)[None]
    assert (np.diff(chosen.to_bytes(pixels, "").astype(int)) >= 0).all()


def test_a_dim_frame_and_a_hot_pixel_do_not_change_a_datasets_range(own_street):
    dim = read_image(own_street / "left/000003.png") // 8
    deepen(own_street, 12)
    hot = cv2.imread(str(save(own_street / "left/000003.png", dim, 12)), cv2.IMREAD_UNCHANGED)
    hot[0, 0] = 65535
    cv2.imwrite(str(own_street / "left/000003.png"), hot)
    dataset = mtdepth.open_dataset(own_street)
    assert dataset.pixel_range == PixelRange(0, 4095)
    assert np.array_equal(dataset.read("left/000003.png")[1:], dim[1:])


def test_a_thermal_cameras_narrow_band_keeps_its_contrast(own_street):
    grey = read_image(own_street / "left/000000.png")[..., 1]
    for path in own_street.glob("[lr][ei]*/*"):
        save(path, read_image(path)[..., 1], 10, offset=7500)
    image = mtdepth.open_dataset(own_street).read("left/000000.png")[..., 0]
    assert image.std() > grey.std() / 2 and np.corrcoef(image.flat, grey.flat)[0, 1] > 0.999


def test_mixed_bit_depths_are_refused_unless_the_range_is_stated(cli, own_street):
    deepen(deepen(own_street, 12, "*[02468].png"), 16, "*[13579].png")
    assert "mix bit depths" in cli.refused("check", data=own_street)
    edit(own_street / "calibration.json", pixel_range=[0, 65535])
    assert mtdepth.open_dataset(own_street).pixel_range == PixelRange(0, 65535)


@pytest.mark.usefixtures("eager")
def test_a_model_keeps_its_range_for_every_command(cli, own_street, unseen, tmp_path):
    run = tmp_path / "run"
    cli("train", *TINY, data=deepen(own_street, 12), out=run, steps=2)
    plain, deep = (shutil.copytree(unseen, tmp_path / name) for name in ("plain", "deep"))
    for path in plain.glob("[lr][ei]*/*"):  # so dim that, alone, they would pass for 10 bits
        dim = read_image(path) // 5
        mtdepth.images.write_image(path, dim)
        save(deep / path.relative_to(plain), dim, 12)
    for folder in plain, deep:
        cli("predict", folder / "left", model=run, out=folder / "results")
        cli("label", data=folder, teacher=run, out=folder / "taught")
    for name in "results/000100.depth.png", "results/000100.preview.jpg", "taught/left/000100.png":
        assert (plain / name).read_bytes() == (deep / name).read_bytes()
    scores = [mtdepth.evaluate("stereo", x, model=run)["abs_rel"] for x in (plain, deep)]
    assert scores[0] == scores[1]
    array = cv2.imread(str(deep / "left/000100.png"), cv2.IMREAD_UNCHANGED)[..., ::-1]
    expected = read_depth(plain / "results/000100.depth.png")
    np.testing.assert_allclose(mtdepth.load(run).predict(array).depth_m, expected, atol=1 / 256)
    other = save(tmp_path / "sixteen.png", read_image(unseen / "left/000100.png"), 16)
    message = cli.refused("predict", other, model=run, out=tmp_path / "results")
    assert "is 16-bit" in message and "12-bit" in message


def test_without_a_stored_range_the_inputs_share_one(cli, run, unseen, tmp_path):
    image = read_image(unseen / "left/000100.png")
    for kind in "plain", "deep":
        (tmp_path / kind).mkdir()
    for name, pixels in ("bright", image), ("dim", image // 5):
        mtdepth.images.write_image(tmp_path / f"plain/{name}.png", pixels)
        save(tmp_path / f"deep/{name}.png", pixels, 12)
    output = cli("predict", tmp_path / "plain", tmp_path / "deep", model=run, out=tmp_path / "out")
    depths = [read_depth(tmp_path / f"out/{kind}/dim.depth.png") for kind in ("plain", "deep")]
    assert np.array_equal(*depths) and "12-bit" in output


def test_rectify_reads_a_recording_in_one_range_and_passes_it_on(cli, street, own_street, tmp_path):
    deepen(own_street, 12)
    sides = {side: own_street / side for side in ("left", "right")}
    dim = [read_image(street / side / "000003.png") // 5 for side in sides]
    for folder, image in zip(sides.values(), dim, strict=True):
        save(folder / "000003.png", image, 12)
    cli("rectify", **sides, calibration=own_street / "calibration.json", out=tmp_path / "rig")
    assert np.array_equal(read_image(tmp_path / "rig/left/000003.png"), dim[0])
    assert mtdepth.open_dataset(tmp_path / "rig").pixel_range == PixelRange(0, 4095)
