"""Tiny settings, and helpers that several test files share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from mtdepth.core.runs import RunFolder
from mtdepth.data.frames import geometry_of
from mtdepth.data.store import Store
from mtdepth.data.targets import targets_for
from mtdepth.geometry.camera import Camera
from mtdepth.io import tensorfile
from mtdepth.recipes import get_recipe

ROOT = Path(__file__).parents[1]
MTDEPTH = [sys.executable, "-m", "mtdepth"]
CAMERA = Camera(288, 96, 168.0, 168.0, 143.5, 43.0, 0.54)
SIZE = ["--channels=0.06", "--height=32", "--width=96", "--batch_size=2"]
TINY = ["--encoder_weights=random", *SIZE]


def tiny(name="paper", **changes):
    fixed = {"channels": 0.06, "height": 64, "width": 64, "batch_size": 2}
    ranges = {"max_disparity": 0.3, "start_disparity": 0.15 if name == "paper" else 0.03}
    return get_recipe(name, **{**fixed, **ranges, **changes})


def random_batch(recipe, classes=5, seed=0):
    random, shape = np.random.default_rng(seed), (recipe.batch_size, recipe.height, recipe.width)
    geometry = geometry_of(CAMERA.resized(recipe.width, recipe.height))
    batch = {name: np.stack([x] * recipe.batch_size) for name, x in geometry.items()}
    for frame in "left", "right":
        coarse = random.integers(0, classes, (shape[0], shape[1] // 8, shape[2] // 8, 1), np.uint8)
        batch[frame] = random.integers(0, 256, (*shape, 3), np.uint8)
        batch[f"{frame}.labels"] = coarse.repeat(8, 1).repeat(8, 2)
        batch[f"{frame}.hints"] = random.uniform(-0.02, 0.1, (*shape, 1)).clip(0).astype(np.float16)
    batch["draws"] = random.random((recipe.batch_size, 7), np.float32)
    return batch | {"hue_draws": random.random((recipe.batch_size, 3), np.float32)}


def store_of(dataset, height, width, hint_range=0):
    return Store(dataset, height, width, targets_for(dataset, hint_range))


def probe(index, height=192, width=640):
    """The disparity map that the sample data's reference scores were computed for."""
    v, u = (np.arange(height)[:, None] + 0.5) / height, (np.arange(width) + 0.5) / width
    values = 0.004 + 0.1 * np.maximum(v - 0.42, 0) + 0.003 * (1 + np.sin(9 * u + index))
    return values.astype(np.float32)


def read(path):
    return json.loads(Path(path).read_text())


def edit(path, **changes):
    Path(path).write_text(json.dumps(read(path) | changes))


def checkpoint(run):
    return tensorfile.load(RunFolder(run).checkpoints()[0])


def python(code, **options):
    """The output of a fresh interpreter."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
