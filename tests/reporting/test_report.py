import base64
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import mtdepth
from tests.evaluation.wall import LONE, folder_of, wall
from tests.support import ROOT, TINY, edit, read

OLD_EXPORT = ROOT / "tests/fixtures/format1/model.onnx"
AWKWARD = '<b onclick="x">$\\frac{$ & 車'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.addresses = "", set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def chart_text(self):
        charts = (a.partition(",")[2] for a in self.addresses if a.startswith("data:image/svg"))
        return "".join(t for c in charts for t in ElementTree.XML(base64.b64decode(c)).itertext())


def without(folder, name, tmp_path):
    return shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns(name))


def test_a_page_needs_no_network_keeps_names_as_text_and_scores_as_evaluate(
    cli, run, video, tmp_path
):
    data, model = without(video, "", tmp_path), shutil.copytree(run, tmp_path / f"_{AWKWARD}")
    classes = read(data / "labels/classes.json")["classes"]
    classes[0]["name"] = f"{AWKWARD}\a"
    edit(data / "labels/classes.json", classes=classes)
    for folder in "frames", "depth", "labels/frames":
        (data / folder / "a").rename(data / folder / "<i>")
    out, json = tmp_path / "report.html", tmp_path / "report.json"
    cli("report", model=f"{model},{OLD_EXPORT}", data=data, out=out, json=json)
    rows, page = read(json), Page(out.read_text())
    assert [row["model"] for row in rows] == [str(model), str(OLD_EXPORT)]
    assert not any(isinstance(value, dict | list) for row in rows for value in row.values())
    assert rows[0]["abs_rel"] == mtdepth.evaluate(data=data, model=run)["abs_rel"]
    assert rows[0]["flicker_steps"] == 11 and rows[0]["flicker_p95"] > rows[0]["flicker_median"]
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not {"onclick", "i", "script"} & page.tags and "checksum" not in page.text
    assert f"_{AWKWARD}" in page.text and "frames/<i>/" in page.text
    assert f"_{AWKWARD}" in page.chart_text() and f"{AWKWARD} " in page.chart_text()
    for text in "It expects an error of", "It has no uncertainty", "It has no curves":
        assert text in page.text


@pytest.mark.parametrize("folder", ["unseen", "video"])
def test_hints_stand_in_for_true_depth(request, monkeypatch, tmp_path, folder):
    data = request.getfixturevalue(folder)
    camera = mtdepth.open_dataset(data).samples[0].camera
    monkeypatch.setattr("mtdepth.reporting.measure.load", lambda path: wall(camera))
    (true,) = mtdepth.compare(data, data).scores
    (hinted,) = mtdepth.compare(data, without(data, "depth", tmp_path)).scores
    assert (true["truth"], hinted["truth"]) == ("depth", "hints")
    for key in "abs_rel_5_10m", "abs_rel_10_20m":
        assert hinted[key] == pytest.approx(true[key], rel=0.2)


def test_it_warns_of_near_things_and_shows_the_worst_frames(monkeypatch, tmp_path):
    monkeypatch.setattr("mtdepth.reporting.measure.load", lambda path: wall(uncertainty=0.01))
    data = folder_of(tmp_path, [10, np.repeat([4, 10], [8, 56]), 11, 10, 12], camera=LONE)
    comparison = mtdepth.compare(tmp_path, data)
    assert "at 2 to 5 m the error is 150%" in comparison.html("overview")
    assert re.findall(r"frames/(\d)", comparison.html("worst")) == ["1", "4", "2"]
    assert "multiply its uncertainty by 8.9" in comparison.html("uncertainty")
    assert "Neither the folder nor the model has labels" in comparison.html("classes")
    assert "No consecutive frames" in comparison.html("flicker")


def test_it_says_when_a_model_trained_on_the_frames_and_replaces_only_its_own(
    cli, run, street, tmp_path
):
    (tmp_path / "two.txt").write_text("left/000000.png\nleft/000001.png")
    out, json = tmp_path / "report.html", tmp_path / "report.json"
    flags = {"model": run, "data": street, "list": tmp_path / "two.txt", "out": out, "json": json}
    for _ in "written", "replaced":
        assert "trained on 2 of these" in cli("report", **flags)
    assert "It trained on 2 of these frames" in out.read_text()
    for path in json, out:
        path.write_text(edited := path.read_text().replace("abs_rel", "error"))
        assert f"{path} would be replaced" in cli.refused("report", **flags)
        assert path.read_text() == edited


def test_a_model_without_depth_has_no_abs_rel(cli, street, unseen, tmp_path, eager):
    cli("train", *TINY, "--nodepth", data=street, out=tmp_path / "run", steps=1)
    (scores,) = mtdepth.report(tmp_path / "run", unseen, tmp_path / "report.html")
    assert scores["abs_rel"] is None and "miou" in scores


def test_mistakes_are_refused_before_any_work(cli, run, unseen, tmp_path):
    flags = {"model": run, "data": unseen, "out": tmp_path / "report.html"}
    bare = without(unseen, "depth", tmp_path)
    shutil.rmtree(bare / "right")
    mistakes = {
        "does not exist": {"model": f"{run},{tmp_path / 'typo'}"},
        "empty name": {"model": f"{run},"},
        "name one path": {"json": flags["out"]},
        "is a run folder": {"out": run / "report.html"},
        "nothing to score depth against": {"data": bare},
    }
    for cause, changes in mistakes.items():
        assert cause in cli.refused("report", **flags | changes)
    assert not flags["out"].exists()


def test_real_hints_score_within_a_fifth_of_lidar(shared_data, tmp_path):
    """With the synthetic street's model, which is all that a test has."""
    data = shared_data / "test_drive"
    (tmp_path / "some.txt").write_text("\n".join(f"left/{n:06d}.jpg" for n in range(0, 144, 18)))
    true, hinted = (
        mtdepth.compare(OLD_EXPORT, folder, list_name=tmp_path / "some.txt").scores[0]
        for folder in (data, without(data, "depth", tmp_path))
    )
    assert hinted["abs_rel"] == pytest.approx(true["abs_rel"], rel=0.2)
