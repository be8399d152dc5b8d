import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from mtdepth import images
from mtdepth.errors import UserError

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)


def test_alpha_grey_and_16_bits_read_as_rgb(tmp_path):
    grey = RGB[..., 0]
    Image.fromarray(np.dstack([RGB, grey])).save(tmp_path / "alpha.PNG")
    cv2.imwrite(str(tmp_path / "grey16.png"), grey.astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / "rgb16.png"), RGB[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(images.read_image(tmp_path / "alpha.PNG"), RGB)
    assert np.array_equal(images.read_image(tmp_path / "rgb16.png"), RGB)
    assert np.array_equal(images.read_image(tmp_path / "grey16.png"), np.dstack([grey] * 3))


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "turned.png", exif=exif)
    assert np.array_equal(images.read_image(tmp_path / "turned.png"), RGB)


def test_a_palette_png_gives_ids_and_a_colour_one_is_refused(tmp_path):
    picture = Image.fromarray(np.uint8([[0, 1, 2]]))
    picture.putpalette([9, 9, 200, 7, 70, 7, 50, 5, 5])
    picture.save(tmp_path / "palette.png")
    assert images.read_ids(tmp_path / "palette.png").tolist() == [[0, 1, 2]]
    images.write_image(tmp_path / "colours.png", RGB)
    with pytest.raises(UserError, match="colours"):
        images.read_ids(tmp_path / "colours.png")


@pytest.mark.parametrize("side", [9000, 60000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    images.write_image(tmp_path / "a.png", RGB)
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    with pytest.raises(UserError, match="limit of 64,000,000 pixels"):
        images.read_image(tmp_path / "a.png")


def test_depth_past_the_format_is_zero_not_wrapped():
    encoded = images.encode_depth(np.float32([1.5, 255.9, 256, 300, np.inf, np.nan]))
    assert encoded.tolist() == [384, 65510, 0, 0, 0, 0]


def test_shrinking_does_not_alias():
    stripes = np.zeros((300, 1000, 3), np.uint8)
    stripes[:, ::2] = 255
    assert abs(images.to_network_size(stripes, 32, 96).astype(int) - 128).max() < 16


def test_a_heic_photo_is_found_and_read(tmp_path):
    picture = images.resize_bilinear(RGB, 96, 160)
    Image.fromarray(picture).save(tmp_path / "a.HEIC", quality=95)
    (path,) = images.find_files(tmp_path)
    assert abs(images.read_image(path).astype(int) - picture).mean() < 4


def test_links_are_followed_but_repeat_no_image(tmp_path):
    for name in "in/a.png", "in/day/b.png", "elsewhere/c.png", "beside.png":
        images.write_image(tmp_path / name, RGB)
    links = {"in/self": "in", "in/day/up": ".", "in/again": "in/day", "in/more": "elsewhere"}
    links |= {"in/twice": "elsewhere", "elsewhere/back": "in", "in/knot": "in/knot"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = [path.relative_to(tmp_path).as_posix() for path in images.find_files(tmp_path / "in")]
    assert found == ["in/a.png", "in/day/b.png", "in/more/c.png"]


def test_resizing_a_portrait_takes_less_memory_than_its_pixels_in_float32():
    portrait = np.zeros((2000, 1500, 3), np.uint8)
    tracemalloc.start()
    images.to_network_size(portrait, 96, 320)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * portrait.size
