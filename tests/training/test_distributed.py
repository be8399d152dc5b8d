"""Two logical devices and two real worker processes, against one device."""

import contextlib
import json
import os
import socket
import subprocess
import time

import numpy as np
import pytest

from mtdepth.core.runs import RunFolder
from mtdepth.training.trainer import Trainer
from mtdepth.training.trust import fit_trust
from tests.support import MTDEPTH, SIZE, TINY, checkpoint, python, read

TWO_DEVICES = """
import mtdepth, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from mtdepth.cli.main import main
assert main({}) == 0
"""


@contextlib.contextmanager
def two_workers(*arguments):
    """Two processes of one mtdepth command, which meet on the loopback address."""
    with socket.socket() as first, socket.socket() as second:
        for listener in first, second:
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}
    command, workers = [*MTDEPTH, *arguments], []
    try:
        for index in 0, 1:
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {"TF_CONFIG": config, "no_proxy": "127.0.0.1"}
            workers.append(
                subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
            )
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()


def no_batch_statistics(street):
    """The paper's network has no batch norm. Hints in place of its losses compile sooner."""
    return [
        "train",
        "--recipe=paper",
        f"--data={street}",
        *SIZE,
        "--smoothness_weight=0",
        "--left_right_weight=0",
        "--image_weight=0",
        "--hint_weight=1",
    ]


def assert_same_update(run, reference, tolerance):
    """Adam's first moments are the averaged gradients themselves."""
    arrays, expected = checkpoint(run)[0], checkpoint(reference)[0]
    for kind in "optimizer/first/", "network/":
        names = [name for name in expected if name.startswith(kind)]
        ours, theirs = (
            np.concatenate([x[name].ravel() for name in names]) for x in (arrays, expected)
        )
        assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)
    assert arrays["optimizer/updates"] == expected["optimizer/updates"] > 0


@pytest.mark.slow
def test_two_devices_make_one_devices_update_with_loss_scaling(cli, street, tmp_path):
    flags = [*no_batch_statistics(street), "--precision=float16", "--steps=3"]
    cli(*flags, out=tmp_path / "one")
    python(TWO_DEVICES.format([*flags, f"--out={tmp_path / 'two'}"]))
    assert read(tmp_path / "two/recipe.json")["replicas"] == 2
    assert_same_update(tmp_path / "two", tmp_path / "one", 2e-2)


@pytest.mark.slow
def test_two_workers_make_the_same_update_and_a_killed_job_resumes_on_one(cli, street, tmp_path):
    flags = [*no_batch_statistics(street), "--steps=40", "--cross_task_start=0"]
    cli(*flags, out=tmp_path / "one")
    run = tmp_path / "two"
    with two_workers(*flags, f"--out={run}", "--checkpoint_seconds=0") as workers:
        while RunFolder(run).status().get("step", 0) < 10:
            assert workers[0].poll() is None, workers[0].stderr.read()
            time.sleep(0.01)
        workers[1].kill()
        output = workers[0].communicate(timeout=120)[1]
    assert workers[0].returncode != 0 and "Traceback" not in output, output
    assert len(list((run / "logs").iterdir())) == 1 and read(run / "recipe.json")["replicas"] == 2
    cli(*flags, out=run)
    assert 10 <= read(run / "status.json")["resumed_from"] < 40
    assert_same_update(run, tmp_path / "one", 1e-2)


@pytest.mark.slow
@pytest.mark.parametrize(("where", "precision"), [("devices", "bfloat16"), ("workers", "float16")])
def test_fast_ships_from_two_replicas_what_one_device_makes_of_its_weights(
    cli, street, tmp_path, monkeypatch, where, precision
):
    """Validation and the uncertainty's fit run on the chief alone, with the averaged weights."""
    run = tmp_path / "run"
    flags = ["train", f"--data={street}", f"--out={run}", *TINY, f"--precision={precision}"]
    held_out = tmp_path / "held_out.txt"
    held_out.write_text("left/000000.png right/000000.png")
    flags += ["--steps=12", f"--val_list={held_out}", "--checkpoint_seconds=0.5"]
    if where == "devices":
        python(TWO_DEVICES.format(flags))
    else:
        with two_workers(*flags) as workers:
            for worker in workers:
                output = worker.communicate(timeout=600)[1]
                assert worker.returncode == 0, output
    assert read(run / "recipe.json")["replicas"] == 2
    saved, status = checkpoint(run)[0], read(run / "status.json")
    assert status["step"] == 12 and saved["optimizer/updates"] > 4
    assert not np.array_equal(saved["average/merge0/kernel"], saved["network/merge0/kernel"])

    resumed = []
    monkeypatch.setattr(Trainer, "run", lambda trainer: resumed.append(trainer))
    cli("train", out=run)
    (alone,) = resumed
    fit_trust(alone.shipped, alone.validate, alone.data)
    for weight in alone.shipped.trust.weights:
        theirs = saved[f"average/uncertainty/{weight.name}"]
        assert theirs.any()
        assert np.linalg.norm(weight.numpy() - theirs) < 0.02 * np.linalg.norm(theirs)
    scores = alone.validate().scores
    assert scores and scores == pytest.approx({x: status[f"val/{x}"] for x in scores}, rel=0.02)


def test_a_tf_config_without_this_process_is_refused(cli, street, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": []}}')
    assert "TF_CONFIG" in cli.refused("train", data=street, out=tmp_path / "run")
