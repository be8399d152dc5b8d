"""`mtdepth check` names the classes that no label file has."""

import json

import pytest

from mtdepth.images import read_ids, write_image


def add_classes(street, **ids):
    path = street / "labels/classes.json"
    table = json.loads(path.read_text())
    table["classes"] += [{"name": name, "id": value} for name, value in ids.items()]
    path.write_text(json.dumps(table))


def test_nothing_is_said_when_every_class_has_pixels(cli, street):
    assert "cannot learn" not in cli("check", data=street)


def test_absent_classes_are_named_and_are_no_fault(cli, own_street):
    add_classes(own_street, horse=40, boat=41)
    report = cli("check", data=own_street)
    assert "of the classes 'horse', 'boat', so a model cannot learn them" in report
    assert "add labelled images" in report and "No faults found" in report


@pytest.mark.parametrize("view", ["left", "right"])
def test_one_pixel_in_a_sample_that_is_not_decoded_counts(cli, own_street, monkeypatch, view):
    monkeypatch.setattr("mtdepth.data.checks.report.DECODED_SAMPLES", 2)
    add_classes(own_street, horse=40, boat=41)
    last = max(own_street.glob(f"labels/{view}/*.png"))
    ids = read_ids(last).copy()
    ids[5, 5] = 40
    write_image(last, ids)
    report = cli("check", data=own_street)
    assert "2 decoded" in report and "of the class 'boat', so a model cannot learn it" in report


def test_a_label_file_that_cannot_be_read_is_not_taken_for_empty(cli, own_street, monkeypatch):
    monkeypatch.setattr("mtdepth.data.checks.report.DECODED_SAMPLES", 2)
    add_classes(own_street, horse=40)
    last = max(own_street.glob("labels/left/*.png"))
    last.write_bytes(last.read_bytes()[:60])
    assert last.name in cli.refused("check", data=own_street)
