"""Two logical devices and two real worker processes, against one device."""

import json
import os
import socket
import subprocess
import time

import numpy as np
import pytest

from mtdepth.core.runs import RunFolder
from tests.support import MTDEPTH, SIZE, checkpoint, python, read

TWO_DEVICES = """
import mtdepth, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from mtdepth.cli.main import main
assert main({}) == 0
"""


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
    with socket.socket() as first, socket.socket() as second:
        for listener in first, second:
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}
    run, workers = tmp_path / "two", []
    try:
        for index in 0, 1:
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            command = [*MTDEPTH, *flags, f"--out={run}", "--checkpoint_seconds=0"]
            environment = os.environ | {"TF_CONFIG": config, "no_proxy": "127.0.0.1"}
            workers.append(
                subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
            )
        while RunFolder(run).status().get("step", 0) < 10:
            assert workers[0].poll() is None, workers[0].stderr.read()
            time.sleep(0.01)
        workers[1].kill()
        output = workers[0].communicate(timeout=120)[1]
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    assert workers[0].returncode != 0 and "Traceback" not in output, output
    assert len(list((run / "logs").iterdir())) == 1 and read(run / "recipe.json")["replicas"] == 2
    cli(*flags, out=run)
    assert 10 <= read(run / "status.json")["resumed_from"] < 40
    assert_same_update(run, tmp_path / "one", 1e-2)


def test_a_tf_config_without_this_process_is_refused(cli, street, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": []}}')
    assert "TF_CONFIG" in cli.refused("train", data=street, out=tmp_path / "run")
