"""A new layout, target or output takes one class and one line in a table."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest

import mtdepth
from mtdepth.data import layouts
from mtdepth.data.benchmark import Benchmark, Truth
from mtdepth.data.layouts.base import Layout
from mtdepth.data.store import Store
from mtdepth.data.targets import targets_for
from mtdepth.data.targets.base import Made
from mtdepth.images import find_files, read_depth, read_image, resize_nearest, write_image
from mtdepth.inference import outputs
from mtdepth.inference.outputs.base import File, Output
from mtdepth.models import decoders
from tests.support import CAMERA, TINY


class TwoEyes(Layout):
    name, description = "two_eyes", "two eyes (eye0/)"
    benchmarks = {  # noqa: RUF012
        "two_eyes": Benchmark(
            lambda dataset, sample: dataset.root / sample.name.replace("eye0", "depth"),
            lambda dataset, unit: lambda sample, path: Truth.of(CAMERA, read_depth(path)),
            "depth/",
        )
    }

    def is_at(self, root):
        return (root / "eye0").is_dir()

    def owns(self, folder, holds_images):
        return folder.name in ("eye0", "eye1")

    def left_images(self, root, for_testing):
        return find_files(root / "eye0")

    def right_of(self, left):
        return left.replace("eye0", "eye1")

    def camera_reader(self, root):
        return lambda left: CAMERA


@pytest.mark.usefixtures("eager")
def test_a_new_layout_checks_trains_scores_and_is_protected(cli, own_street, tmp_path):
    layouts.LAYOUTS.append(TwoEyes())
    try:
        for parent in own_street, own_street / "labels":
            (parent / "left").rename(parent / "eye0")
            (parent / "right").rename(parent / "eye1")
        assert "two_eyes" in cli("check", data=own_street)
        run = tmp_path / "run"
        cli("train", *TINY, data=own_street, out=run, steps=1)
        assert (
            mtdepth.evaluate("two_eyes", own_street, model=run, allow_overlap=True)["frames"] == 12
        )
        image = own_street / "eye0/000000.png"
        assert "dataset" in cli.refused("predict", image, model=run, out=own_street / "eye1")
    finally:
        layouts.LAYOUTS.pop()


@dataclass(frozen=True)
class Green:
    name = "green"

    def sources(self, sample):
        return ()

    def make(self, sample, decoded, height, width):
        return Made([resize_nearest(image[..., 1], height, width) for image in decoded.images], {})


def test_each_target_has_its_own_cache_entry(own_street, monkeypatch):
    def first_sample(*more):
        dataset = mtdepth.open_dataset(own_street)
        store = Store(dataset, 96, 288, [*targets_for(dataset, 0.2), *more])
        return store.arrays(store.records[0])

    before = first_sample()
    monkeypatch.setattr("mtdepth.data.targets.hints.stereo_hints", None)
    write_image(own_street / "labels/left/000000.png", np.full((96, 288), 3, np.uint8))
    after = first_sample(Green())
    assert (after["left.labels"] == 3).all() and not (before["left.labels"] == 3).all()
    assert np.array_equal(after["right.hints"], before["right.hints"])
    assert np.array_equal(after["right.green"][..., 0], after["right"][..., 1])


class Doubled(Output):
    name = source = task = "doubled"
    files = {  # noqa: RUF012
        "doubled": File(
            ".doubled.npy", "doubled", lambda path, got, card: np.save(path, got.doubled)
        )
    }

    def is_in(self, recipe):
        return True


def test_a_new_output_reaches_predictions_files_and_exports_or_is_refused(
    cli, run, unseen, tmp_path, monkeypatch
):
    def decode(*arguments, light=decoders.DECODERS["light"]):
        maps = light(*arguments)
        return maps | {"doubled": 2 * maps["disparity_0"]}

    monkeypatch.setitem(decoders.DECODERS, "light", decode)
    path = unseen / "left/000100.png"
    assert "'doubled' would be dropped" in cli.refused("predict", path, model=run, out=tmp_path)
    outputs.OUTPUTS.append(Doubled())
    try:
        image = read_image(path)
        result = mtdepth.load(run).predict(image)
        np.testing.assert_allclose(result.doubled, 2 * result.disparity_px / 288, rtol=1e-5)
        cli("export", model=run, out=tmp_path / "m.onnx")
        cli("predict", path, model=tmp_path / "m.onnx", out=tmp_path, outputs="doubled")
        alone = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
            ["doubled"], {"image": [image]}
        )
        for values in np.load(tmp_path / "000100.doubled.npy"), alone[0][0]:
            np.testing.assert_allclose(values, result.doubled, rtol=1e-2)
    finally:
        outputs.OUTPUTS.pop()
