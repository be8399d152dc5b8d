"""The steps that a GPU takes, run on the CPU against the CPU's own form on one device."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from experiments.benchmarks.replay_prepare import step_of
from mtdepth.training.optimizer import orthogonalised
from tests.support import ROOT
from tests.training.xla_steps import CONTROLS, halves, recipe_of, values_of

pytestmark = pytest.mark.slow


@functools.cache
def on_one_device(name):
    """The first values, and those after a step from them on each half of the batch."""
    step = step_of(recipe_of(name), "float32", xla=False)
    start, ends = values_of(step), []
    for half in halves(step.recipe):
        for key, variable in step.variables.items():
            variable.assign(start[key])
        ends.append({"loss": float(step(half, CONTROLS)["loss"]), **values_of(step)})
    return start, *ends


def assert_close(ours, theirs, prefix, tolerance):
    names = [name for name in theirs if name.startswith(prefix)]
    ours, theirs = (np.concatenate([x[name].ravel() for name in names]) for x in (ours, theirs))
    assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs), prefix


def test_fast_in_bfloat16_measures_the_same_loss_and_lowers_it():
    step = step_of(recipe_of("fast"), "bfloat16", xla=True)
    half = halves(step.recipe)[0]
    losses = [float(step(half, CONTROLS)["loss"]) for _ in range(8)]
    assert losses[0] == pytest.approx(on_one_device("fast")[1]["loss"], rel=0.02)
    assert losses[-1] < losses[0] and float(step.optimizer.state["updates"]) == 8


def test_best_has_the_same_gradients_when_it_computes_its_blocks_twice(monkeypatch):
    _, expected, _ = on_one_device("best")
    monkeypatch.setattr("mtdepth.layers.transformer.MOST_KEPT_SCORES", 0)
    step = step_of(recipe_of("best"), "float32", xla=True)
    half = halves(step.recipe)[0]
    assert float(step(half, CONTROLS)["loss"]) == pytest.approx(expected["loss"], rel=1e-4)
    for layer in "", "encoder/encoder.layer.8.attention", "encoder/encoder.layer.11.mlp":
        assert_close(values_of(step), expected, f"optimizer/first/{layer}", 5e-3)
    (traced,) = step.function._list_all_concrete_functions()
    assert sum(op.type == "Softmax" for op in traced.graph.get_operations()) == 12 + 4


def test_two_devices_average_their_gradients_and_keep_their_own_batch_statistics(tmp_path):
    command = [sys.executable, "-m", "tests.training.xla_steps", "fast", "float32", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    replicas = [dict(np.load(tmp_path / f"{replica}.npz")) for replica in (0, 1)]
    start, *alone = on_one_device("fast")
    mean = {name: (alone[0][name] + alone[1][name]) / 2 for name in alone[0]}
    statistics = [name for name in start if name.endswith(("/mean", "/variance"))]
    assert statistics and replicas[0]["loss"] == pytest.approx(mean["loss"], rel=1e-4)
    for name in start.keys() - statistics:
        assert np.array_equal(replicas[0][name], replicas[1][name]), name
    for ours, theirs in zip(replicas, alone, strict=True):
        for name in statistics:
            np.testing.assert_allclose(ours[name], theirs[name], 1e-3, 1e-5, err_msg=name)

    ours, rate = replicas[0], CONTROLS["rate"]
    assert_close(ours, mean, "optimizer/first/", 5e-3)  # the first moments are the gradients
    kernel = "merge1/kernel"
    by_muon = -0.2 * rate * orthogonalised(tf.constant(mean[f"optimizer/first/{kernel}"])).numpy()
    moved = ours[f"network/{kernel}"] - start[f"network/{kernel}"] * (1 - 0.01 * rate)
    assert_close({kernel: moved}, {kernel: by_muon}, kernel, 0.02)
    np.testing.assert_allclose(ours[f"average/{kernel}"], ours[f"network/{kernel}"] / 4, 1e-6)
