import huggingface_hub
import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from mtdepth.errors import UserError
from mtdepth.models import pretrained
from mtdepth.models.encoders import ENCODERS, STRIDES
from mtdepth.models.network import build_network
from mtdepth.models.weights import named_weights
from mtdepth.recipes import PAPER
from tests.support import ROOT, read, tiny

ORIGINALS = read(ROOT / "tests/fixtures/pytorch_features.json")


def test_the_paper_network_has_the_papers_size_and_outputs():
    network = build_network(PAPER, 19)
    assert network.count_params() == 60_442_089
    assert network.get_layer("encoder").count_params() == 38_041_728
    shapes = {f"disparity_{s}": (None, 256 >> s, 512 >> s, 2) for s in range(4)}
    assert {name: x.shape for name, x in network.output.items()} == shapes | {
        "logits": (None, 256, 512, 19)
    }


def test_monodepths_configuration_has_its_size():
    recipe = PAPER.replace(semantic=False, spp=False, attention=False)
    assert build_network(recipe, 0).count_params() == 58_452_008


def test_mobilenet_has_timms_size_without_the_classifier_and_scales_down():
    full, narrow = (
        build_network(tiny("fast", encoder="mobilenetv4_small", channels=c), 2).get_layer("encoder")
        for c in (1.0, 0.06)
    )
    assert full.count_params() == 1_157_472
    assert [x.shape[3] for x in full.outputs] == [32, 32, 64, 96, 128]
    assert [x.shape[3] for x in narrow.outputs] == [2, 2, 4, 6, 8]
    assert [64 // x.shape[1] for x in narrow.outputs] == list(STRIDES)


@pytest.mark.parametrize("name", ["paper", "fast", "best"])
def test_every_weight_has_a_name_and_the_seed_fixes_it(name):
    first, again = (build_network(tiny(name, height=96), 5) for _ in range(2))
    assert len(named_weights(first)) == len(first.weights)
    for (key, weight), (other_key, other) in zip(
        named_weights(first).items(), named_weights(again).items(), strict=True
    ):
        assert key == other_key and np.array_equal(weight, other)


@pytest.mark.parametrize("encoder", ORIGINALS)
def test_a_pretrained_encoder_gives_pytorchs_features(encoder):
    """The values are from timm and transformers, for this same picture."""
    path = huggingface_hub.try_to_load_from_cache(
        ENCODERS[encoder].pretrained.hub_name, "model.safetensors"
    )
    if not isinstance(path, str):
        pytest.skip("the weights are not in the Hugging Face cache")
    size = {"height": 224, "width": 448, "token_px": 14}
    recipe = tiny("fast", encoder=encoder, channels=1.0, **size)
    network = build_network(recipe, 2)
    pretrained.fill_encoder(network, recipe, pretrained.find_weights(recipe, None))
    y, x, c = np.mgrid[:224, :448, :3]
    picture = (0.5 + 0.5 * np.sin(x / 17 + c) * np.cos(y / 11 - c)).astype(np.float32)
    features = np.ravel(network.get_layer("encoder")(picture[None])[-1])
    indices, values = zip(*ORIGINALS[encoder], strict=True)
    np.testing.assert_allclose(features[list(indices)], values, rtol=1e-5, atol=1e-4)


def test_no_weights_is_an_error_not_a_random_start(cli, street, tmp_path, monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    message = cli.refused("train", data=street, out=tmp_path / "run", steps=1)
    assert "timm/resnet18.tv_in1k" in message and "--encoder_weights=FILE" in message
    assert not (tmp_path / "run").exists()


def test_another_models_weights_are_refused(tmp_path):
    safetensors.numpy.save_file(
        {"conv1.weight": np.zeros((64, 3, 7, 7), np.float32)}, tmp_path / "w"
    )
    with pytest.raises(UserError, match="does not hold resnet18's weights"):
        pretrained.fill_encoder(build_network(tiny("fast"), 2), tiny("fast"), tmp_path / "w")


@pytest.mark.parametrize("name", ["paper", "fast", "best"])
def test_a_network_is_ordinary_keras_with_a_gradient_for_any_batch(name):
    network = build_network(tiny(name), 5)

    @tf.function(input_signature=[tf.TensorSpec([None, 64, 64, 3])], autograph=False)
    def gradients(images):
        with tf.GradientTape() as tape:
            outputs = network(images, training=True)
        return tape.gradient(outputs, network.trainable_weights)

    operators = {op.type for op in gradients.get_concrete_function().graph.get_operations()}
    assert not operators & {"Conv", "ResizeBilinearGrad", "StatefulPartitionedCall"}
    assert all(x is not None for x in gradients.get_concrete_function().structured_outputs)


def test_keras_own_fit_trains_it():
    network = build_network(tiny("fast", height=32, width=32, semantic=False), 0)
    network.compile(keras.optimizers.SGD(0.3), {"disparity_0": "mae"}, run_eagerly=True)
    images = np.random.default_rng(0).random((2, 32, 32, 3), np.float32)
    wanted = {"disparity_0": np.full((2, 32, 32, 1), 0.2, np.float32)}
    losses = network.fit(images, wanted, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
