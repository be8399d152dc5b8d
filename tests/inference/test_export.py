import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import safetensors.numpy
import tensorflow as tf

import mtdepth
from mtdepth.core.card import ModelCard
from mtdepth.core.runs import RunFolder
from mtdepth.demo.street import CLASSES
from mtdepth.geometry.camera import Camera, RawCamera
from mtdepth.images import read_image, resize_bilinear
from mtdepth.inference.backends import open_backend
from mtdepth.models.network import build_network
from mtdepth.models.weights import named_weights
from tests import layouts
from tests.support import ROOT, TINY, edit, python, read, tiny

FIXTURES = ROOT / "tests/fixtures/format1"
FILES = {"saved_model": "saved", "onnx": "model.onnx", "litert": "model.tflite"}


def untrained(folder, name, cameras=(), layout="kitti", size=(32, 96)):
    """A run folder with random weights, and by default two cameras."""
    recipe = tiny(name, height=size[0], width=size[1], average_share=0.0)
    cameras = cameras or tuple(layouts.DAYS.values())
    run, weights = RunFolder(folder), named_weights(build_network(recipe, len(CLASSES)))
    run.describe(ModelCard(recipe, cameras, CLASSES, layout, frozenset()), {}, {})
    run.save({f"network/{key}": w.numpy() for key, w in weights.items()}, {"step": 1, "steps": 1})
    return folder


def as_deployed(path):
    """The export's own graph, with none of mtdepth's pre- or post-processing."""
    if path.is_file():
        return open_backend(path).results
    loaded = tf.saved_model.load(str(path))
    return lambda x: {
        k: v.numpy() for k, v in loaded.signatures["serving_default"](image=x).items()
    }


def assert_agrees(outputs, expected, tolerance=1e-3):
    assert np.median(abs(outputs["depth_m"] / expected.depth_m - 1)) < tolerance
    assert np.median(abs(outputs["disparity_px"] / expected.disparity_px - 1)) < tolerance
    assert np.mean(outputs["labels"] == expected.labels) > 0.98
    if expected.uncertainty is not None:
        assert np.median(abs(outputs["uncertainty"] / expected.uncertainty - 1)) < 5 * tolerance


@pytest.mark.parametrize("name", ["paper", "fast", "best"])
@pytest.mark.parametrize("format", FILES)
def test_every_recipe_exports_and_agrees_with_its_run_at_any_size(
    cli, unseen, tmp_path, name, format
):
    run, path = untrained(tmp_path / "run", name), tmp_path / FILES[format]
    cli("export", "--same_camera", model=run, format=format, out=path)
    model, deployed = mtdepth.load(run), as_deployed(path)
    image = read_image(unseen / "left/000100.png")
    for size in (92, 306), (301, 1000):
        batch = np.stack([resize_bilinear(image, *size), resize_bilinear(image[::-1], *size)])
        assert_agrees(deployed(batch), model.predict(batch, same_camera=True))
    assert not deployed(image[None, :, :96].copy())["depth_m"].any()
    loaded = mtdepth.load(path)
    assert_agrees(vars(loaded.predict(batch)), model.predict(batch, same_camera=True))
    assert loaded.card == dataclasses.replace(model.card, same_camera=True)
    assert "already exists" in cli.refused("export", model=run, format=format, out=path)


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_an_export_for_raw_frames_rectifies_inside_and_may_halve_its_weights(
    cli, run, unseen, tmp_path, format
):
    run, path = shutil.copytree(run, tmp_path / "run"), tmp_path / FILES[format]
    raw = {
        "width": 288,
        "height": 96,
        "model": "pinhole",
        "matrix": [150, 0, 140, 0, 150, 45, 0, 0, 1],
    }
    edit(
        run / "calibration.json",
        raw=raw | {"distortion": [-0.1, 0, 0, 0], "rotation": list(np.eye(3).flat)},
    )
    assert "--unrectified" in cli.refused("export", model=run, out=path)
    cli("export", "--unrectified", "--float16", model=run, out=path)
    image = read_image(unseen / "left/000100.png")[None]
    expected = mtdepth.load(run, unrectified=True).predict(image)
    assert_agrees(as_deployed(path)(image), expected, 5e-3)
    assert_agrees(vars(mtdepth.load(path).predict(image)), expected, 5e-3)
    assert "only raw frames" in cli.refused("evaluate", benchmark="stereo", data=unseen, model=path)


def test_an_onnx_file_for_raw_frames_has_the_shapes_that_it_states(cli, tmp_path):
    matrix, rotation = (458, 0, 367, 0, 457, 248, 0, 0, 1), tuple(np.eye(3).flat)
    raw = RawCamera(752, 480, "pinhole", matrix, (-0.28, 0.07, 0, 0), rotation)
    camera = Camera(752, 480, 436, 436, 364, 256, 0.11, raw)
    run = untrained(tmp_path / "run", "fast", (camera,), "stereo", (96, 160))
    cli("export", "--unrectified", model=run, out=tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)


@pytest.mark.parametrize("format", FILES)
def test_a_cityscapes_model_gives_metres_on_whole_frames(cli, unseen, tmp_path, format):
    top = dataclasses.replace(layouts.FULL_CITYSCAPES, height=819)
    run = untrained(tmp_path / "run", "fast", (top,), "cityscapes", (32, 64))
    edit(run / "recipe.json", top_share=None)  # as runs were stored before they stated it
    path = tmp_path / FILES[format]
    cli("export", "--same_camera", model=run, out=path)
    frame = resize_bilinear(read_image(unseen / "left/000100.png"), 256, 512)[None]
    expected = mtdepth.load(run).predict(frame[:, :204], same_camera=True)
    results = (vars(mtdepth.load(model).predict(frame, same_camera=True)) for model in (run, path))
    for outputs in as_deployed(path)(frame), *results:
        maps = {name: outputs[name] for name in expected.maps}
        assert_agrees({name: values[:, :204] for name, values in maps.items()}, expected)
        assert maps["depth_m"].shape == (1, 256, 512) and not maps["depth_m"][:, 204:].any()
        assert (maps["labels"][:, 204:] == 255).all()


def test_a_saved_model_runs_without_mtdepth_stores_weights_once_and_fine_tunes(
    cli, run, street, tmp_path
):
    cli("export", model=run, out=tmp_path / "saved")
    image = read_image(street / "left/000003.png")
    np.save(tmp_path / "image.npy", image[None])
    code = (
        "import sys, numpy as np, tensorflow as tf\n"
        "serve = tf.saved_model.load('saved').signatures['serving_default']\n"
        "print(float(serve(image=np.load('image.npy'))['depth_m'][0, 70, 9]))\n"
        "assert 'mtdepth' not in sys.modules"
    )
    model = mtdepth.load(run)
    expected = model.predict(image).depth_m[70, 9]
    assert float(python(code, cwd=tmp_path)) == pytest.approx(expected, rel=1e-4)
    stored = tf.train.list_variables(str(tmp_path / "saved/variables/variables"))
    assert (
        sum(np.prod(shape) for name, shape in stored if "VALUE" in name)
        == model.network.count_params()
    )
    # Its graph could hold any operation, so loading must not read it.
    (tmp_path / "saved/saved_model.pb").unlink()
    output = cli(
        "train", *TINY, data=street, init_from=tmp_path / "saved", out=tmp_path / "tuned", steps=1
    )
    assert "start afresh: none" in output


def test_an_export_that_disagrees_is_not_written(cli, run, tmp_path, monkeypatch):
    monkeypatch.setattr("mtdepth.exporting.graph._depth_scale", lambda *arguments: 0.2)
    assert "differs from the model" in cli.refused("export", model=run, out=tmp_path / "saved")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["run", *FILES.values()])
def test_format_version_1_still_opens_with_the_same_results(name):
    y, x, c = np.mgrid[:96, :288, :3]
    result = mtdepth.load(FIXTURES / name).predict(((x + 2 * y + 80 * c) % 256).astype(np.uint8))
    expected = read(FIXTURES / "expected.json")
    np.testing.assert_allclose(result.depth_m[::24, ::48], expected["depth_m"], rtol=1e-3)
    assert result.labels[::24, ::48].tolist() == expected["labels"]


@pytest.mark.parametrize("name", ["run", "model.onnx", "model.tflite"])
def test_threads_that_share_a_model_each_get_their_own_depth(name):
    model = mtdepth.load(FIXTURES / name)
    images = np.random.default_rng(0).integers(0, 256, (100, 96, 288, 3), np.uint8)
    with ThreadPoolExecutor(8) as pool:
        shared = list(pool.map(model.predict, images))
    for image, result in zip(images, shared, strict=True):
        np.testing.assert_allclose(result.depth_m, model.predict(image).depth_m, rtol=1e-5)


@pytest.mark.usefixtures("eager")
def test_a_run_of_format_version_1_still_resumes(cli, run, street, tmp_path):
    old = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    # Rendering may differ in a last bit between machines, which would count as changed data.
    edit(old / "frames.json", samples=read(run / "frames.json")["samples"])
    assert "Resuming from step 30" in cli(
        "train", *TINY, recipe="fast", data=street, out=old, steps=31
    )


def test_an_onnx_model_runs_without_tensorflow(unseen, tmp_path):
    arguments = [
        "predict",
        f"--model={FIXTURES / 'model.onnx'}",
        f"--out={tmp_path}",
        f"{unseen}/left",
    ]
    python(
        f"import sys; from mtdepth.cli.main import main; main({arguments})\n"
        "assert 'tensorflow' not in sys.modules"
    )
    assert len(list(tmp_path.glob("*.depth.png"))) == 4


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_a_cut_export_is_refused(cli, unseen, tmp_path, name):
    (tmp_path / name).write_bytes((FIXTURES / name).read_bytes()[:9999])
    assert "damaged" in cli.refused("predict", unseen / "left", model=tmp_path / name, out=tmp_path)


@pytest.mark.usefixtures("eager")
def test_a_weights_file_is_the_whole_model_and_starts_a_run(cli, run, street, unseen, tmp_path):
    path, image = tmp_path / "shared.safetensors", read_image(unseen / "left/000100.png")
    cli("export", model=run, format="weights", out=path)
    model, loaded = mtdepth.load(run), mtdepth.load(path)
    assert loaded.card == model.card
    assert np.array_equal(loaded.predict(image).depth_m, model.predict(image).depth_m)
    assert safetensors.numpy.load_file(path).keys() == named_weights(model.network).keys()
    output = cli("train", *TINY, data=street, init_from=path, out=tmp_path / "tuned", steps=1)
    assert "start afresh: none" in output
    path.write_bytes(path.read_bytes()[:-4] + b"\x7f\x7f\x7f\x7f")
    for model in path, RunFolder(run).checkpoints()[0]:
        assert "damaged, or not from" in cli.refused("export", model=model, out=tmp_path / "x")
