import numpy as np
import pytest

import mtdepth
from mtdepth.core.card import ModelCard
from mtdepth.core.runs import RunFolder
from mtdepth.demo.street import CLASSES, Street
from mtdepth.models.network import build_network
from mtdepth.models.weights import named_weights
from tests.support import CAMERA, tiny

IMAGES = np.stack([Street.random(seed).render(CAMERA)[0] for seed in range(2)])


@pytest.fixture(scope="module")
def mobilenet_run(tmp_path_factory):
    """Random weights, with batch norm's statistics settled so that the deepest layers count."""
    recipe = tiny("fast", encoder="mobilenetv4_small", width=192, average_share=0.0)
    network, folder = build_network(recipe, len(CLASSES)), tmp_path_factory.mktemp("mobilenet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mtdepth.layers.normalization.MOMENTUM", 0.0)
        network(IMAGES[:, :64, :192] / np.float32(255), training=True)
    weights = {f"network/{name}": x.numpy() for name, x in named_weights(network).items()}
    run = RunFolder(folder)
    run.describe(ModelCard(recipe, (CAMERA,), CLASSES, "stereo", frozenset()), {}, {})
    run.save(weights, {"step": 1, "steps": 1})
    return folder


@pytest.mark.parametrize("name", ["saved", "model.onnx", "model.tflite", "model.safetensors"])
def test_depthwise_convolutions_survive_every_export(cli, mobilenet_run, tmp_path, name):
    cli("export", model=mobilenet_run, out=tmp_path / name)
    expected = mtdepth.load(mobilenet_run).predict(IMAGES)
    result = mtdepth.load(tmp_path / name).predict(IMAGES)
    np.testing.assert_allclose(result.depth_m, expected.depth_m, rtol=1e-3)
    assert np.mean(result.labels == expected.labels) > 0.99
