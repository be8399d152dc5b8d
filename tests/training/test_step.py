import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from mtdepth.demo.street import CLASSES
from mtdepth.layers.forms import Form
from mtdepth.models.heads import Head
from mtdepth.models.network import build_network
from mtdepth.models.weights import Weight, weights_of
from mtdepth.recipes import FAST, PAPER
from mtdepth.training import schedule
from mtdepth.training.cluster import choose_precision
from mtdepth.training.optimizer import Optimizer, orthogonalised
from mtdepth.training.step import TrainStep
from tests.support import random_batch, tiny

CONTROLS = {"rate": 1e-3, "averaging_rate": 1.0, "cross_task_on": 1.0}


def make_step(recipe, precision="float32", xla=False):
    form, network = Form.PLAIN if xla else Form.CPU_TRAINING, build_network(recipe, 5, precision)
    return TrainStep(network, recipe, xla=xla, form=form, classes=CLASSES, reference_baseline_m=0.5)


def losses(step, count=2):
    return [float(step(random_batch(step.recipe), CONTROLS)["loss"]) for _ in range(count)]


@pytest.fixture(scope="module")
def plain_losses():
    return losses(make_step(tiny()))


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_the_paper_step_compiles_under_xla_and_agrees_in_each_precision(plain_losses, precision):
    step = make_step(tiny(), precision, xla=True)
    assert losses(step) == pytest.approx(plain_losses, rel=1e-4 if precision == "float32" else 1e-2)
    assert float(step.optimizer.state["updates"]) == 2
    assert float(step.optimizer.loss_scale) == (2**15 if precision == "float16" else 1)


@pytest.mark.parametrize("name", ["paper", "fast", "best"])
def test_the_gpu_program_has_float32_only_in_its_heads_and_no_image_scatter_or_host_transfer(name):
    step = make_step(tiny(name), "bfloat16", xla=True)
    inputs = tf.nest.map_structure(tf.constant, (random_batch(step.recipe), CONTROLS))
    program = step.function.experimental_get_compiler_ir(*inputs)(stage="hlo")
    convolutions = re.findall(r"= (\w+)\[\S+ convolution\(.*op_name=\"([^\"]*)", program)
    assert {(kind, "_head" in name) for kind, name in convolutions} == {
        ("bf16", False),
        ("f32", True),
    }
    # Left-right consistency warps a disparity map, 2 columns wide in the gather; an image has 6.
    assert set(re.findall(r"= \w+\[(?:\d+,)*(\d+)\]\S* scatter\(", program)) <= {"2"}
    assert not re.search(r" (infeed|outfeed|send|recv|conditional|while)\(", program)


def test_a_non_finite_step_changes_nothing():
    step = make_step(tiny("fast"))
    assert losses(step)[1] > 0
    before = {name: v.numpy() for name, v in step.variables.items()}
    batch = random_batch(step.recipe)
    batch["draws"][:, 1:7] = [0, *[np.nan] * 5]
    assert float(step(batch, CONTROLS | {"averaging_rate": 0})["applied"]) == 0
    for name, variable in step.variables.items():
        assert np.array_equal(variable.numpy(), before[name]), name


@pytest.mark.parametrize("recipe", [PAPER, FAST])
def test_the_fused_update_is_keras_adamw(recipe):
    ours, theirs = (keras.Variable([1.0, -2.0], name="kernel") for _ in range(2))
    adam = Optimizer([Weight("head", ours, Head(1), in_encoder=False)], recipe, scaled=True)
    plain = keras.optimizers.AdamW(0.1, recipe.weight_decay, 0.9, recipe.beta_2, epsilon=1e-8)
    for gradient in tf.constant([[0.3, -1e-6], [-0.1, 2e-6], [0.2, 0.0]]):
        adam.apply([gradient * adam.loss_scale], tf.constant(1.0), tf.constant(0.1))
        plain.apply([gradient], [theirs])
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert float(adam.apply([tf.constant([np.inf, 0])], tf.constant(1.0), tf.constant(0.1))) == 0
    assert float(adam.loss_scale) == 2**14


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (1, 1, 8, 40)])
def test_muons_direction_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = np.random.default_rng(0).normal(size=(np.prod(shape[:3]), shape[3]))
    matrix *= np.geomspace(1e-6, 2e-5, shape[3])
    u, _, v = np.linalg.svd(matrix, full_matrices=False)
    direction = orthogonalised(tf.constant(matrix.reshape(shape), tf.float32)).numpy()
    values = u.T @ direction.reshape(matrix.shape) @ v.T / max(matrix.shape) ** 0.5
    assert values.diagonal() == pytest.approx(0.94, abs=0.27)
    assert values - np.diag(values.diagonal()) == pytest.approx(0, abs=1e-3)


def test_muon_takes_only_the_decoders_hidden_kernels():
    weights = [w for w in weights_of(build_network(tiny("fast"), 5)) if w.variable.trainable]
    state = Optimizer(weights, FAST, scaled=False).state
    by_muon = {weight.name for weight in weights if f"second/{weight.name}" not in state}
    assert by_muon == {
        f"{kind}{level}/kernel" for kind in ("lateral", "merge") for level in range(5)
    } | {"doubt0/kernel", "doubt1/kernel"}


def test_muons_step_has_adams_size():
    kernel = keras.Variable(tf.zeros([2, 2]), name="kernel")
    optimizer = Optimizer(
        [Weight("a", kernel, keras.Layer(), in_encoder=False)], FAST, scaled=False
    )
    optimizer.apply([tf.constant([[3.0, 0], [0, -0.5]])], tf.constant(1.0), tf.constant(1.0))
    assert kernel.numpy().diagonal() / (0.2 * 2**0.5) == pytest.approx([-0.94, 0.94], abs=0.27)


def test_the_papers_rate_halves_at_60_and_80_percent_of_50_epochs():
    assert PAPER.total_steps(22_600) == 141_250
    rates = [schedule.learning_rate(PAPER, step, 100) for step in (0, 59, 60, 79, 80, 99)]
    assert rates == [1e-4, 1e-4, 5e-5, 5e-5, 2.5e-5, 2.5e-5]


def test_the_averaged_weights_are_the_mean_of_the_last_share():
    average = 0.0
    for step in range(10):
        average += schedule.averaging_rate(FAST.replace(average_share=0.4), step, 10) * (
            step - average
        )
    assert average == pytest.approx(np.mean([6, 7, 8, 9]))


@pytest.mark.parametrize(
    ("start", "floor", "expected"), [(-1, 100, 160), (-1, 10_000, 500), (7, 100, 7)]
)
def test_the_multi_task_term_starts_on_a_plateau_half_way_or_as_told(start, floor, expected):
    recipe, switch = PAPER.replace(cross_task_start=start), schedule.CrossTaskSwitch()
    states = []
    for step in range(1000):
        states.append(switch.is_on(recipe, step, 1000))
        switch.observe(0.99 ** min(step, floor), step, 1000)
    assert states == [False] * expected + [True] * (1000 - expected)


def test_automatic_precision_follows_the_oldest_card():
    turing, hopper = {"compute_capability": (7, 5)}, {"compute_capability": (9, 0)}
    chosen = [choose_precision("auto", cards, "paper") for cards in ([hopper], [hopper, turing])]
    assert chosen == ["bfloat16", "float16"]


@pytest.mark.parametrize("able", [False, True])
def test_a_cpu_that_has_bfloat16_uses_it_except_for_the_paper(monkeypatch, able):
    monkeypatch.setattr("mtdepth.training.cluster.onednn_has", lambda name: able)
    assert choose_precision("auto", [], "paper") == "float32"
    for encoder in "resnet18", "dinov2_small":
        assert choose_precision("auto", [], encoder) == ("bfloat16" if able else "float32")


def test_bfloat16_does_not_quantise_depth():
    network = build_network(tiny("fast", start_disparity=0.01), 5, "bfloat16")
    head = keras.Model(network.input, network.get_layer("disparity").output)
    disparity = head(random_batch(tiny())["left"] / np.float32(255), training=True).numpy()
    assert len(np.unique(disparity)) > 0.9 * disparity.size
