"""A few real steps of one recipe on synthetic streets, from random weights."""

from __future__ import annotations

import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from mtdepth.core import devices
from mtdepth.core.runtime import uncollected
from mtdepth.errors import UserError

EIGEN_PAIRS, KITTI_SIZE = 22_600, (1242, 375)
STREETS = 8
CPU_BATCH_SIZE, CPU_SHRINK = 2, 2  # on a CPU, each side of the network is divided by this
COMPARED_STEPS = 2
TIMED_STEPS, TIMED_S = (2, 200), 2.0  # between these, as many steps as fit that time
CONTROLS = {"rate": 1e-4, "averaging_rate": 1.0, "cross_task_on": 1.0}


class Settings(NamedTuple):
    recipe: str
    full_size: bool  # as on Eigen, or else shrunk
    device: str
    precision: str = "auto"
    xla: bool = True
    timed: bool = True


class Trial(NamedTuple):
    shape: str
    precision: str
    losses: list[float]  # of the first steps
    pairs_per_s: float  # this and the rest are 0 if it was not timed
    peak_bytes: int
    eigen_s: float


def run_trial(settings: Settings, folder: Path) -> Trial:
    """Call it in a process of its own. It keeps the streets and their cache in `folder`."""
    os.environ["MTDEPTH_CACHE"] = str(folder / "cache")
    devices.use_device(settings.device)
    import tensorflow as tf

    from mtdepth.data.batches import Batches
    from mtdepth.recipes import get_recipe
    from mtdepth.training import cluster
    from mtdepth.training.assembly import build_step
    from mtdepth.training.train import card_of

    # Several cards would each take batch norm's statistics alone, and not match the CPU.
    tf.config.set_visible_devices(tf.config.get_visible_devices("GPU")[:1], "GPU")
    on_eigen = get_recipe(settings.recipe, val_share=0.0).sized_for(*KITTI_SIZE)
    data = _prepared(on_eigen if settings.full_size else _shrunk(on_eigen), folder)
    recipe = data.recipe
    precision = cluster.choose_precision(settings.precision, devices.gpus(), recipe.encoder)
    step = build_step(card_of(data, None), precision, settings.xla)
    batches = Batches(data.pool, data.records, recipe.batch_size, recipe.seed, recipe.rearranges)
    stream = batches.stream(0, COMPARED_STEPS + TIMED_STEPS[1], cluster.input_strategy())
    results = (step(batch, CONTROLS) for batch in stream)
    with uncollected():
        first = list(itertools.islice(results, COMPARED_STEPS))
    # In float16 the first steps may overflow, until the loss scale has come down.
    if precision != "float16" and not all(float(result["applied"]) for result in first):
        raise UserError("A loss or a gradient is not finite.")
    losses = [float(result["loss"]) for result in first]
    shape = f"{recipe.batch_size} x {recipe.width}x{recipe.height}"
    if not settings.timed:
        return Trial(shape, precision, losses, 0, 0, 0)
    pairs_per_s = recipe.batch_size / _step_s(results)
    larger = (on_eigen.height * on_eigen.width) / (recipe.height * recipe.width)
    eigen_s = on_eigen.epochs * EIGEN_PAIRS * larger / pairs_per_s
    return Trial(shape, precision, losses, pairs_per_s, _peak_bytes(), eigen_s)


def _shrunk(recipe: Any) -> Any:
    height, width = recipe.height // CPU_SHRINK, recipe.width // CPU_SHRINK
    return recipe.replace(height=height, width=width, batch_size=CPU_BATCH_SIZE)


def _prepared(recipe: Any, folder: Path) -> Any:
    """The streets, as `train` would have them."""
    from mtdepth.demo import street
    from mtdepth.training.preparation import prepare
    from mtdepth.training.sources import open_sources

    streets = folder / "streets"
    if not streets.exists():
        street.write_street(Path(tempfile.mkdtemp(dir=folder)), range(STREETS)).rename(streets)
    inputs = {"data": streets, "list": None, "labels": None, "val_list": None}
    return prepare(open_sources(inputs, recipe, depth_chosen=True), skip_bad=False)


def _step_s(results: Any) -> float:
    """The median time from the loss of one step to that of the next."""
    times_s: list[float] = []
    before = time.perf_counter()
    for result in results:
        float(result["loss"])  # waits for the device
        times_s.append(time.perf_counter() - before)
        before += times_s[-1]
        if len(times_s) >= TIMED_STEPS[0] and sum(times_s) > TIMED_S:
            break
    return statistics.median(times_s)


def _peak_bytes() -> int:
    """Of the card, or else of this process. 0 where the system does not say."""
    import tensorflow as tf

    if devices.are_nvidia(devices.gpus()):
        return tf.config.experimental.get_memory_info("GPU:0")["peak"]
    if sys.platform == "win32":
        return 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
