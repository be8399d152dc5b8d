import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.io.files import parse_json

VALUES = {
    "width": 640,
    "height": 192,
    "fx": 400,
    "fy": 400,
    "cx": 319.5,
    "cy": 90,
    "baseline_m": 0.5,
}
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "name", "color", "model", "matrix"]), inner)
    ),
    max_leaves=8,
)


def test_depth_is_focal_times_baseline_over_disparity_at_any_resize():
    camera = Camera(**VALUES)
    assert camera.depth_m(20 / 640) == pytest.approx(10)
    half = camera.resized(320, 96)
    assert (half.fx, half.cx, half.cy) == (200, 159.5, 44.75)
    assert half.depth_m(10 / 320) == pytest.approx(10)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_typed_calibration_reads_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "calibration.json"
    path.write_bytes(json.dumps(VALUES, indent=1).replace("\n", "\r\n").encode(encoding))
    assert Camera.read(path) == Camera(**VALUES)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"baseline_m": 120}, "metres"),
        ({"fx": 4.2}, "pixels, not millimetres"),
        ({"cx": 0.5}, "principal point"),
        ({"fy": None}, '"fy" is missing'),
        ({"fx": "400"}, "plain numbers"),
        ({"width": 10**6, "height": 10**6}, "limit"),
        ({"format_version": 2}, "Upgrade mtdepth"),
    ],
)
def test_an_implausible_calibration_is_refused(tmp_path, change, cause):
    path = tmp_path / "calibration.json"
    path.write_text(json.dumps(VALUES | change))
    with pytest.raises(UserError, match=cause):
        Camera.read(path)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "calibration.json").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(UserError, match="limit"):
        Camera.read(tmp_path / "calibration.json")


def test_a_key_with_two_values_is_ambiguous():
    with pytest.raises(UserError, match='"fx" twice'):
        parse_json('{"fx": 1, "fx": 2}', "file")


@given(st.dictionaries(st.sampled_from([*VALUES, "raw"]), ANY_JSON, max_size=2))
def test_any_calibration_gives_a_camera_that_round_trips_or_a_clean_error(change):
    try:
        camera = Camera.from_json(VALUES | change, "file")
    except UserError:
        return
    assert Camera.from_json(json.loads(json.dumps(camera.to_json())), "file") == camera


@given(
    ANY_JSON | st.lists(st.fixed_dictionaries({"id": st.integers(-1, 9), "name": st.text()})),
    ANY_JSON,
)
def test_any_class_file_gives_a_table_that_round_trips_or_a_clean_error(classes, ignore):
    try:
        table = ClassTable.from_json({"classes": classes, "ignore": ignore}, "file")
    except UserError:
        return
    assert ClassTable.from_json(table.to_json(), "file") == table


def test_an_id_cannot_be_both_a_class_and_ignored():
    with pytest.raises(UserError, match="id 0 twice"):
        ClassTable.from_json({"classes": ["a", "b"], "ignore": [0]}, "file")
