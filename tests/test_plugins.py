"""A researcher's own encoder and loss, from one file."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import mtdepth
from mtdepth import plugins
from mtdepth.images import read_image
from mtdepth.models.network import build_network
from mtdepth.models.weights import named_weights, weights_of
from mtdepth.training import schedule
from tests.support import ROOT, SIZE, checkpoint, read, tiny

EXAMPLE = ROOT / "experiments/plugins/attention_net.py"
FLAGS = [f"--flagfile={EXAMPLE.with_suffix('.flags')}", *SIZE, "--steps=6"]


@pytest.fixture(autouse=True)
def forget():
    """Empties the tables, as a new process has them."""

    def clear():
        plugins.ENCODERS.clear()
        plugins.LOSSES.clear()

    yield clear
    clear()


@pytest.fixture
def trained(cli, street, tmp_path):
    cli("train", *FLAGS, data=street, out=tmp_path / "run")
    return tmp_path / "run"


def test_the_example_trains_every_weight_logs_its_loss_and_resumes_bit_for_bit(
    cli, trained, street, tmp_path, monkeypatch, forget
):
    model, (arrays, _) = mtdepth.load(trained), checkpoint(trained)
    first = named_weights(build_network(model.recipe, len(model.classes)))
    assert len(first) == len(model.network.weights)
    assert sum("multi_head_attention/" in name for name in first) == 8
    for name, weight in first.items():
        assert not np.array_equal(arrays[f"network/{name}"], weight), name
    assert max(mtdepth.read_curves(trained)["train/upright"].values()) > 0

    def rate_then_stop(recipe, step, steps, rate=schedule.learning_rate):
        if step == 3:
            raise KeyboardInterrupt
        return rate(recipe, step, steps)

    broken = tmp_path / "broken"
    with monkeypatch.context() as patch:
        patch.setattr(schedule, "learning_rate", rate_then_stop)
        with pytest.raises(KeyboardInterrupt):
            mtdepth.train(street, broken, model.recipe, checkpoint_seconds=0)
    forget()
    assert "plugin attention_net.py" in cli.refused("train", out=broken)
    assert "Resuming from step 3" in cli("train", out=broken, plugin=EXAMPLE)
    resumed = checkpoint(broken)[0]
    assert all(np.array_equal(resumed[name], arrays[name]) for name in arrays)


def test_its_exports_agree_and_only_those_without_a_graph_need_the_plugin(
    cli, trained, unseen, tmp_path, forget
):
    image = read_image(unseen / "left/000100.png")
    expected = mtdepth.load(trained).predict(image).depth_m
    for name in "m.onnx", "m.tflite", "m.safetensors", "saved":
        cli("export", model=trained, out=tmp_path / name)
        np.testing.assert_allclose(
            mtdepth.load(tmp_path / name).predict(image).depth_m, expected, rtol=1e-3
        )
    forget()
    for name in "m.onnx", "m.tflite":
        cli("predict", unseen / "left", model=tmp_path / name, out=tmp_path / f"from {name}")
    predict = ["predict", unseen / "left", f"--out={tmp_path / 'results'}"]
    digest = read(trained / "recipe.json")["plugins"]["encoder attention_net"]["digest"]
    for model in trained, tmp_path / "m.safetensors", tmp_path / "saved":
        assert f"attention_net.py (digest {digest})" in cli.refused(*predict, model=model)
    assert not plugins.ENCODERS  # the run's own copy was not run

    changed = shutil.copy(EXAMPLE, tmp_path / EXAMPLE.name)
    changed.write_text(changed.read_text().replace("layers.ReLU", "layers.ELU"))
    assert "has changed since" in cli.refused(*predict, model=trained, plugin=changed)
    cli(*predict, model=trained, plugin=trained / "plugins" / EXAMPLE.name)


ENCODER = "import mtdepth\n@mtdepth.register_encoder('{}')\ndef encode(image, recipe):\n    {}\n"
LOSS = "import mtdepth\n@mtdepth.register_loss('{}')\ndef term(outputs, batch, recipe):\n    {}\n"


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("source", "flag", "cause"),
    [
        ("x = (", "--seed=0", "SyntaxError"),
        ("x = 1", "--seed=0", "registers nothing"),
        (ENCODER.format("mine", "pass"), "--encoder=resnet19", "no encoder 'resnet19'"),
        (ENCODER.format("mine", "return [image]"), "--encoder=mine", "strides 2 to 32"),
        (ENCODER.format("mine", "return 1 / 0"), "--encoder=mine", 'idea.py", line 4'),
        (ENCODER.format("resnet18", "pass"), "--seed=0", "built in"),
        (LOSS.format("mine", "pass"), "--extra_losses=other:1", "no loss 'other'"),
        (LOSS.format("mine", "pass"), "--extra_losses=mine", "NAME:WEIGHT"),
        (LOSS.format("hint", "pass"), "--extra_losses=hint:1", "built in"),
        (LOSS.format("stop", "pass"), "--extra_losses=stop:1", "another name"),
        (LOSS.format("mine", "return batch['x']"), "--extra_losses=mine:1", "KeyError('x')"),
    ],
)
def test_a_mistake_in_a_plugin_gets_one_message(cli, street, tmp_path, source, flag, cause):
    (tmp_path / "idea.py").write_text(source)
    flags = {"data": street, "out": tmp_path / "run", "plugin": tmp_path / "idea.py", "steps": 1}
    assert cause in cli.refused("train", *SIZE, "--encoder_weights=random", flag, **flags)


def test_a_term_registered_in_python_is_weighted_and_may_use_any_operator(street, tmp_path):
    @mtdepth.register_loss("coarse")
    def coarse(outputs, batch, recipe):
        return tf.image.resize(outputs["disparity_0"], (5, 7))  # XLA lacks its gradient

    off = {f"{name}_weight": 0 for name in ("image", "hint", "sky", "semantic")}
    settings = {"extra_losses": {"coarse": 3}, "encoder_weights": "random", "steps": 1, **off}
    curves = mtdepth.read_curves(mtdepth.train(street, tmp_path / "run", tiny("fast"), **settings))
    assert curves["train/loss"][1] == pytest.approx(3 * curves["train/coarse"][1])
    assert curves["train/coarse"][1] == pytest.approx(curves["train/disparity"][1], rel=0.2)


@pytest.mark.usefixtures("eager")
def test_an_encoder_with_kerass_normalization_trains_and_exports(street, tmp_path):
    @mtdepth.register_encoder("normalised")
    def encode(image, recipe):
        maps = [keras.layers.Normalization()(image)]  # it has an integer weight, and holds tensors
        for _ in range(5):
            maps.append(keras.layers.Conv2D(4, 2, 2)(maps[-1]))
        return maps[1:]

    run = mtdepth.train(street, tmp_path / "run", tiny("fast"), encoder="normalised", steps=1)
    tf.config.run_functions_eagerly(False)
    assert mtdepth.export(run, tmp_path / "m.onnx") < 1e-4


def test_layers_inside_layers_get_the_same_distinct_names_every_time():
    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.parts = [keras.layers.Dense(2), keras.layers.Dense(2)]
            self.norm = keras.layers.BatchNormalization()

        def call(self, x):
            return self.norm(self.parts[1](self.parts[0](x)))

    def network():
        x = keras.Input((2,))
        inner = keras.Sequential([keras.layers.Dense(2), Block()])
        return keras.Model(x, Block()(Block()(inner(x))))

    first, second = network(), network()
    assert list(named_weights(first)) == list(named_weights(second))
    assert len(named_weights(first)) == len(first.weights) == 26
    assert sum(weight.is_statistic for weight in weights_of(first)) == 6
