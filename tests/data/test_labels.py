"""Label images as annotation tools save them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mtdepth.core.classes import ClassTable
from mtdepth.data.labels import read_labels
from mtdepth.errors import UserError
from mtdepth.images import read_ids, write_image
from tests.support import TINY

COLORS = [[0, 0, 0], [200, 60, 90], [90, 90, 90]]
TRUTH = np.uint8([[0, 1, 2], [2, 2, 1]])


def table(colors=COLORS, **others):
    rows = [{"id": i, "name": f"class {i}", "color": color} for i, color in enumerate(colors)]
    return ClassTable.from_json({"classes": rows, **others}, "classes.json")


def with_palette(path, values, palette):
    picture = Image.fromarray(np.uint8(values))
    picture.putpalette(np.ravel(palette).tolist())
    picture.save(path)
    return path


def as_rgb(path, colors):
    write_image(path, np.uint8(colors))
    return path


def test_colours_are_read_by_the_table_even_when_all_are_grey(tmp_path):
    for truth in TRUTH, np.uint8([[0, 2]]):
        path = as_rgb(tmp_path / "a.png", np.array(COLORS)[truth])
        assert np.array_equal(read_labels(path, table()), truth)


def test_ids_saved_as_rgb_stay_ids(tmp_path):
    path = as_rgb(tmp_path / "a.png", np.dstack([TRUTH] * 3))
    assert np.array_equal(read_labels(path, table()), TRUTH)


@given(st.permutations(range(3)))
def test_a_palette_of_the_tables_colours_in_any_order_keeps_the_classes(tmp_path_factory, order):
    path = tmp_path_factory.mktemp("palette") / "a.png"
    with_palette(path, np.argsort(order)[TRUTH], np.array(COLORS)[order])
    assert np.array_equal(read_labels(path, table()), TRUTH)


def test_a_palette_of_other_colours_gives_its_ids_and_255_stays_ignored(tmp_path):
    palette = np.zeros((256, 3), int)
    palette[:3] = [0, 0, 0], [128, 0, 0], [0, 128, 0]
    path = with_palette(tmp_path / "a.png", [[0, 1, 2, 255]], palette)
    assert read_labels(path, table()).tolist() == [[0, 1, 2, 255]]


def test_a_palette_that_half_contradicts_its_ids_is_ambiguous(tmp_path):
    path = with_palette(tmp_path / "a.png", TRUTH, [COLORS[1], [1, 2, 3], COLORS[2]])
    with pytest.raises(UserError, match="ambiguous: its value 0 has the colour of 'class 1'"):
        read_labels(path, table())


def test_an_unlisted_colour_is_named_and_can_be_ignored(tmp_path):
    path = as_rgb(tmp_path / "a.png", [[COLORS[1], [9, 8, 7]]])
    with pytest.raises(UserError, match=r"does not list: \[9, 8, 7\]"):
        read_labels(path, table())
    ignoring = table(ignore=[255, [9, 8, 7]])
    assert read_labels(path, ignoring).tolist() == [[1, 255]]
    assert ClassTable.from_json(ignoring.to_json(), "") == ignoring


def test_a_colour_of_two_classes_is_refused(tmp_path):
    path = as_rgb(tmp_path / "a.png", [[COLORS[1]]])
    with pytest.raises(UserError, match="lists twice"):
        read_labels(path, table([COLORS[1], COLORS[1]]))


def test_cityscapes_ids_and_colour_images_are_read(tmp_path):
    classes = ClassTable.from_json({"classes": "cityscapes_label_ids"}, "")
    ids = as_rgb(tmp_path / "ids.png", [[7, 8, 26, 33, 0, 9]])
    assert read_labels(ids, classes).tolist() == [[0, 1, 13, 18, 255, 255]]
    colors = as_rgb(tmp_path / "colors.png", [[[128, 64, 128], [0, 0, 142], [81, 0, 81]]])
    assert read_labels(colors, classes).tolist() == [[0, 13, 255]]


def test_black_and_white_masks_are_refused_until_white_has_its_id(cli, own_street, run, tmp_path):
    for path in own_street.glob("labels/*/*.png"):
        write_image(path, np.where(read_ids(path) == 0, 255, 0).astype(np.uint8))
    classes = own_street / "labels/classes.json"
    classes.write_text(json.dumps({"classes": ["sky", "road"]}))
    for message in (
        cli.refused("check", data=own_street),
        cli.refused("train", *TINY, data=own_street, out=tmp_path / "run"),
        cli.refused("evaluate", "--allow_overlap", benchmark="stereo", data=own_street, model=run),
    ):
        assert "'road' has no pixels, and 255 is being ignored" in message
    rows = [{"id": 0, "name": "sky"}, {"id": 255, "name": "road"}]
    classes.write_text(json.dumps({"classes": rows, "ignore": []}))
    road = np.mean([read_ids(path) == 255 for path in own_street.glob("labels/left/*")])
    assert f"{road:.2%}" in cli("check", data=own_street)
