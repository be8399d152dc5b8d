"""Resuming, extending and stopping, through the command."""

import errno
import random
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import tensorflow as tf

import mtdepth
from mtdepth.core.runs import RunFolder
from mtdepth.images import read_image, write_image
from tests.flags import last_wins
from tests.support import MTDEPTH, TINY, checkpoint, edit, read


@pytest.fixture
def own_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.mark.slow
def test_a_process_killed_at_random_moments_ends_with_the_unbroken_runs_state(
    cli, street, tmp_path
):
    flags = [*TINY, f"--data={street}", "--steps=90", "--cross_task=paper", "--average_share=0.9"]
    cli("train", *flags, out=tmp_path / "unbroken")
    run, chance = tmp_path / "broken", random.Random(0)
    folder, step = RunFolder(run), 0
    for number in signal.SIGTERM, signal.SIGKILL, signal.SIGINT:
        # Saving at every step, most of its time is spent in the middle of a save.
        command = [*MTDEPTH, "train", *flags, f"--out={run}", "--checkpoint_seconds=0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            target = step + chance.randint(4, 12)
            while folder.status().get("step", 0) < target:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            if not step:
                assert "Another process" in cli.refused("train", *flags, out=run)
            time.sleep(chance.uniform(0, 0.03))
            process.send_signal(number)
            output = process.communicate()[1]
        step = checkpoint(run)[1]["step"]
        if number != signal.SIGKILL:
            assert process.returncode == 130 and f"saved at step {step}." in output
    cli("train", *flags, out=run)
    assert 0 < read(run / "status.json")["resumed_from"] == step < 90
    (expected, state), (arrays, resumed_state) = checkpoint(tmp_path / "unbroken"), checkpoint(run)
    assert resumed_state == state and state["switch"]["started_at"] is not None
    assert all(np.array_equal(arrays[name], expected[name]) for name in expected)
    assert len(list((run / "checkpoints").iterdir())) == 2


@pytest.mark.usefixtures("eager")
def test_more_steps_extend_a_run_and_a_damaged_checkpoint_falls_back(cli, own_run, unseen):
    image = read_image(unseen / "left/000100.png")
    before = mtdepth.load(own_run).predict(image).depth_m
    assert "extends from 30 to 33 steps" in cli("train", out=own_run, steps=33)
    assert read(own_run / "status.json").items() >= {"step": 33, "resumed_from": 30}.items()
    assert "already at step 33" in cli.refused("train", out=own_run, steps=31)
    newest = RunFolder(own_run).checkpoints()[0]
    newest.write_bytes(
        newest.read_bytes().replace(
            checkpoint(own_run)[0]["average/classifier/bias"].tobytes(), bytes(24)
        )
    )
    assert np.array_equal(mtdepth.load(own_run).predict(image).depth_m, before)
    output = cli("train", out=own_run, steps=30)
    assert "falling back" in output and read(own_run / "status.json")["step"] == 30


def test_a_changed_recipe_or_dataset_is_refused_with_the_difference(cli, own_run, own_street):
    def attempt(*flags):
        return cli.refused(
            "train",
            *last_wins(*TINY, *flags),
            recipe="fast",
            data=own_street,
            out=own_run,
            steps=40,
        )

    files = {path: path.read_bytes() for path in own_run.rglob("*") if path.is_file()}
    assert "--batch_size was 2 and is now 4" in attempt("--batch_size=4")
    assert "--encoder_weights was random and is now a.st" in attempt("--encoder_weights=a.st")
    assert "--init_from was not given" in attempt(f"--init_from={own_run}")
    edit(own_street / "calibration.json", baseline_m=0.3)
    write_image(own_street / "left/000001.png", read_image(own_street / "left/000001.png") // 2)
    message = attempt()
    assert (
        "1 training samples were changed (left/000001.png)" in message and "calibration" in message
    )
    assert all(path.read_bytes() == data for path, data in files.items())


def test_a_checkpoint_that_does_not_fill_the_network_is_refused(cli, own_run, tmp_path, unseen):
    edit(
        own_run / "recipe.json", recipe=read(own_run / "recipe.json")["recipe"] | {"channels": 0.1}
    )
    assert "does not fit" in cli.refused("train", out=own_run, steps=31)
    assert "do not fit" in cli.refused(
        "predict", unseen / "left", model=own_run, out=tmp_path / "o"
    )


def test_a_folder_that_is_not_a_run_is_left_alone(cli, street, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "is not a run" in cli.refused("train", data=street, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.usefixtures("eager")
def test_a_full_disk_keeps_the_last_checkpoint(cli, own_run, monkeypatch):
    def fill(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("safetensors.numpy.save_file", fill)
    assert "last good checkpoint is kept" in cli.refused("train", out=own_run, steps=31)
    assert checkpoint(own_run)[1]["step"] == 30
    assert len(list((own_run / "checkpoints").iterdir())) == 1


def test_out_of_memory_suggests_a_batch_size(cli, own_run, monkeypatch):
    def exhaust(*arguments):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr("mtdepth.training.step.TrainStep.__call__", exhaust)
    assert "Try --batch_size=1" in cli.refused("train", out=own_run, steps=31)


@pytest.mark.parametrize(
    ("flags", "diagnosis"),
    [
        (["--image_weight=1e9", "--learning_rate=1e9", "--weight_decay=1"], "diverged"),
        (["--learning_rate=30", "--schedule=halving", "--weight_decay=0"], "collapsed"),
    ],
)
def test_training_that_goes_wrong_stops_with_a_diagnosis(cli, street, tmp_path, flags, diagnosis):
    message = cli.refused("train", *TINY, *flags, data=street, out=tmp_path / "run", steps=400)
    assert diagnosis in message and "--learning_rate" in message
    assert not RunFolder(tmp_path / "run").checkpoints()


@pytest.mark.usefixtures("eager")
def test_fine_tuning_keeps_the_body_and_the_frames_and_scores_a_val_list(
    cli, run, kitti, street, tmp_path
):
    lists = {"list": kitti / "train.txt", "val_list": kitti / "val.txt"}
    out, flags = tmp_path / "tuned", [*TINY, f"--data={kitti}", f"--init_from={run}"]
    wider = last_wins(*flags, "--channels=0.1")
    assert "another encoder" in cli.refused("train", *wider, **lists, out=out)
    flags.append(f"--max_disparity={read(run / 'recipe.json')['recipe']['max_disparity']}")
    output = cli("train", *flags, **lists, out=out, steps=1, learning_rate=1e-12)
    assert "start afresh: classifier." in output and "head starts afresh" not in output
    assert "is complete" in cli("train", *flags, **lists, out=out)
    assert f"--init_from was {run} and is now" in cli.refused("train", out=out, init_from=out)
    name = "encoder/conv1/kernel"
    np.testing.assert_allclose(
        checkpoint(out)[0][f"network/{name}"], checkpoint(run)[0][f"average/{name}"], atol=1e-9
    )
    assert {"train/loss", "train/pairs_per_s", "val/abs_rel", "val/miou"} <= set(
        mtdepth.read_curves(out)
    )
    assert "trained on 12 of these 12" in cli.refused(
        "evaluate", benchmark="stereo", data=street, model=out
    )


@pytest.mark.usefixtures("eager")
def test_a_disparity_head_is_not_kept_under_another_maximum(cli, run, street, tmp_path):
    out, flags = tmp_path / "tuned", {"steps": 1, "learning_rate": 1e-12, "start_disparity": 0.09}
    output = cli("train", *TINY, **flags, data=street, init_from=run, out=out, max_disparity=0.9)
    assert "disparity head starts afresh" in output and "afresh: disparity_head." in output
    bias = checkpoint(out)[0]["network/disparity_head/bias"]
    assert 0.9 / (1 + np.exp(-bias)) == pytest.approx(0.09)


@pytest.mark.usefixtures("eager")
def test_resuming_keeps_every_flag_and_needs_no_git_and_no_leftover_blocks_it(
    cli, own_street, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("mtdepth.training.cluster.onednn_has", lambda instructions: True)
    (own_street / "left/000003.png").write_bytes(b"cut")
    (own_street / "val.txt").write_text("left/000005.png right/000005.png")
    out, flags = tmp_path / "run", {"precision": "float32", "checkpoint_seconds": 7}
    flags |= {"val_list": own_street / "val.txt", "data": own_street}
    cli("train", *TINY, "--skip_bad", **flags, out=out, steps=1)
    for folder in out, out / "checkpoints":
        write_image(folder / ".partial-0123456789ab/half.png", np.zeros((2, 2), np.uint8))
    (out / ".tmp_notes").write_text("mine")
    assert "2 steps, float32" in cli("train", out=out, steps=2)
    assert not list(out.rglob(".partial-*")) and (out / ".tmp_notes").exists()
    moved = own_street.rename(tmp_path / "moved")
    assert "3 steps, float32" in cli("train", data=moved, out=out, steps=3)
    inputs = read(out / "recipe.json")["inputs"]
    assert (inputs["val_list"], inputs["checkpoint_seconds"]) == (str(moved / "val.txt"), 7)
