"""Write each recipe's training step as an XLA program, for a GPU host that has no TensorFlow.

replay_run.py times the programs there, and compares their losses with this machine's CPU."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags as absl_flags

from experiments.benchmarks.replay_run import CHECKED_STEPS, drawn
from mtdepth.cli.main import run_script
from mtdepth.cli.parsing import define_path
from mtdepth.core.classes import CITYSCAPES_LABEL_IDS
from mtdepth.core.runtime import import_tensorflow
from mtdepth.data.datasets import open_dataset
from mtdepth.data.pool import Pool
from mtdepth.data.store import Store
from mtdepth.data.targets import targets_for
from mtdepth.data.targets.things import Things
from mtdepth.demo import street
from mtdepth.io.files import atomic, require_new
from mtdepth.recipes import Recipe, get_recipe

SIZES = {"paper": (256, 512), "fast": (192, 640), "best": (192, 640)}
STORED_VALUES = 4096  # a larger variable is drawn again from its seed, to keep the files small
CONTROLS = {"rate": 1e-4, "averaging_rate": 1.0, "cross_task_on": 1.0}


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "out", "A new folder for the programs.", required=True)
    absl_flags.DEFINE_list("recipes", ",".join(SIZES), "Which recipes to write.", flags)
    absl_flags.DEFINE_enum(
        "precision", "bfloat16", ["float32", "bfloat16", "float16"], "Of the programs.", flags
    )
    absl_flags.DEFINE_bool("trial", False, "Small batches, to try the commands on a CPU.", flags)


def main(flags: absl_flags.FlagValues) -> None:
    recipes = [_sized(name, flags.trial) for name in flags.recipes]
    require_new(flags.out)
    import_tensorflow()
    with atomic(flags.out) as folder:
        folder.mkdir()
        for recipe in recipes:
            write_program(recipe, flags.precision, folder / f"{recipe.name}.npz")
    print(f"Next, on the GPU host: python experiments/benchmarks/replay_run.py {flags.out}")


def _sized(name: str, trial: bool) -> Recipe:
    recipe = get_recipe(name)
    if not recipe.max_disparity:  # what train finds on KITTI
        recipe = recipe.replace(max_disparity=0.3, start_disparity=0.03)
    if trial:
        return recipe.replace(height=64, width=128, batch_size=2)
    return recipe.replace(height=SIZES[name][0], width=SIZES[name][1])


def write_program(recipe: Recipe, precision: str, path: Path) -> None:
    """The step's StableHLO, a batch, the first weights, and the CPU's float32 losses from them."""
    import tensorflow as tf

    controls = {name: np.float32(value) for name, value in CONTROLS.items()}
    arguments = tf.nest.map_structure(tf.constant, (_batch(recipe), controls))
    step = _step(recipe, precision, xla=True)
    module = step.function.experimental_get_compiler_ir(*arguments)(stage="stablehlo")
    traced = step.function.get_concrete_function(*arguments)

    # The program takes its arguments, and then its variables in the order of their capture.
    inputs = tf.nest.flatten(arguments)
    arrays = {f"input{number}": tensor.numpy() for number, tensor in enumerate(inputs)}
    names = {id(variable.handle): name for name, variable in step.variables.items()}
    captured = [names[id(x)] for x in traced.captured_inputs if x.dtype == tf.resource]
    on_cpu = _step(recipe, "float32", xla=False)
    variables: list[dict[str, Any] | None] = []
    for number, name in enumerate(captured):
        value = step.variables[name].numpy()
        if value.size <= STORED_VALUES:
            variables.append(None)
            arrays[f"variable{number}"] = value
        else:
            deviation = float(value.std())
            variables.append({"shape": value.shape, "deviation": deviation})
            value = drawn(number, value.shape, deviation)
        on_cpu.variables[name].assign(value)

    about = {
        "recipe": recipe.name,
        "shape": [recipe.batch_size, recipe.height, recipe.width],
        "precision": precision,
        "inputs": len(inputs),
        "variables": variables,
        "outputs": sorted(traced.structured_outputs),
        "cpu_losses": [float(on_cpu(*arguments)["loss"]) for _ in range(CHECKED_STEPS)],
    }
    arrays["module"] = np.frombuffer(module.encode(), np.uint8)
    np.savez_compressed(path, about=json.dumps(about), **arrays)


def _step(recipe: Recipe, precision: str, xla: bool) -> Any:
    from mtdepth.layers.forms import Form
    from mtdepth.models.network import build_network
    from mtdepth.training.step import TrainStep

    network = build_network(recipe, len(CITYSCAPES_LABEL_IDS), precision)
    baseline_m = street.CAMERA.baseline_m if recipe.reference_camera else None
    form = Form.PLAIN if xla else Form.CPU_TRAINING
    return TrainStep(
        network, recipe, xla=xla, form=form, classes=street.CLASSES, reference_baseline_m=baseline_m
    )


def _batch(recipe: Recipe) -> dict[str, np.ndarray]:
    """Synthetic streets, through the ordinary input pipeline."""
    from mtdepth.data.batches import Batches

    with tempfile.TemporaryDirectory() as folder:
        dataset = open_dataset(street.write_street(Path(folder), range(recipe.batch_size)))
        hint_range = recipe.max_disparity if recipe.hint_weight else 0
        things = [Things(street.CLASSES, "hints", recipe.mend_hints)] if hint_range else []
        store = Store(
            dataset, recipe.height, recipe.width, targets_for(dataset, hint_range), things
        )
        pool, size = Pool([store]), recipe.batch_size
        return Batches(pool, store.records, size, recipe.seed, recipe.rearranges).batch(0)


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))
