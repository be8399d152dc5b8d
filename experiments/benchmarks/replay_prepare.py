"""Write each recipe's training step as an XLA program, for a GPU host that has no TensorFlow.

replay_run.py times the programs there, and compares their losses with this machine's CPU."""

from __future__ import annotations

import json
import re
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
from mtdepth.errors import UserError
from mtdepth.io.files import atomic, require_new
from mtdepth.recipes import Recipe, get_recipe, settings

SIZES = {"paper": (256, 512), "fast": (192, 640), "best": (192, 640)}
FLAG_FILES = Path(__file__).parents[1]
STORED_VALUES = 4096  # a larger variable is drawn again from its seed, to keep the files small
CONTROLS = {"rate": 1e-4, "averaging_rate": 1.0, "cross_task_on": 1.0}


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "out", "A new folder for the programs.", required=True)
    absl_flags.DEFINE_list(
        "recipes", ",".join(SIZES), "Which to write: these, or best_eigen or fast_eigen.", flags
    )
    absl_flags.DEFINE_enum(
        "precision", "bfloat16", ["float32", "bfloat16", "float16"], "Of the programs.", flags
    )
    absl_flags.DEFINE_bool("trial", False, "Small batches, to try the commands on a CPU.", flags)
    absl_flags.DEFINE_bool(
        "memory_only", False, "Take no step, here or there: only compile, to see the memory.", flags
    )


def main(flags: absl_flags.FlagValues) -> None:
    recipes = [_sized(name, flags.trial) for name in flags.recipes]
    require_new(flags.out)
    import_tensorflow()
    with atomic(flags.out) as folder:
        folder.mkdir()
        for recipe in recipes:
            steps = 0 if flags.memory_only else CHECKED_STEPS
            write_program(recipe, flags.precision, steps, folder / f"{recipe.name}.npz")
    size = sum(path.stat().st_size for path in Path(flags.out).iterdir())
    print(f"Wrote {size / 2**20:.1f} MiB.")
    print(f"Next, on the GPU host: python experiments/benchmarks/replay_run.py {flags.out}")


def _sized(name: str, trial: bool) -> Recipe:
    if name in SIZES:
        recipe = get_recipe(name, height=SIZES[name][0], width=SIZES[name][1])
    else:
        recipe = _of_flag_file(name)
    if not recipe.max_disparity:  # what train finds on KITTI
        recipe = recipe.replace(max_disparity=0.3, start_disparity=0.03)
    return recipe.replace(height=64, width=128, batch_size=2) if trial else recipe


def _of_flag_file(name: str) -> Recipe:
    if name not in ("best_eigen", "fast_eigen"):
        raise UserError(f"--recipes has {name!r}. See --help for the choices.")
    given = dict(re.findall(r"^--(\w+)=(.*)", (FLAG_FILES / f"{name}.flags").read_text(), re.M))
    changes = {key: int(x) if x.isdigit() else x for key, x in given.items() if key in settings()}
    return get_recipe(given["recipe"], **changes).replace(name=name)


def write_program(recipe: Recipe, precision: str, checked_steps: int, path: Path) -> None:
    """The step's StableHLO, a batch, the first weights, and the CPU's float32 losses from them."""
    import tensorflow as tf

    controls = {name: np.float32(value) for name, value in CONTROLS.items()}
    arguments = tf.nest.map_structure(tf.constant, (street_batch(recipe), controls))
    step = step_of(recipe, precision, xla=True)
    module = step.function.experimental_get_compiler_ir(*arguments)(stage="stablehlo")
    traced = step.function.get_concrete_function(*arguments)

    # The program takes its arguments, and then its variables in the order of their capture.
    inputs = tf.nest.flatten(arguments)
    arrays = {f"input{number}": tensor.numpy() for number, tensor in enumerate(inputs)}
    names = {id(variable.handle): name for name, variable in step.variables.items()}
    captured = [names[id(x)] for x in traced.captured_inputs if x.dtype == tf.resource]
    on_cpu = step_of(recipe, "float32", xla=False)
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
        "cpu_losses": [float(on_cpu(*arguments)["loss"]) for _ in range(checked_steps)],
    }
    arrays["module"] = np.frombuffer(module.encode(), np.uint8)
    np.savez_compressed(path, about=json.dumps(about), **arrays)


def step_of(recipe: Recipe, precision: str, xla: bool) -> Any:
    from mtdepth.layers.forms import Form
    from mtdepth.models.network import build_network
    from mtdepth.training.step import TrainStep

    network = build_network(recipe, len(CITYSCAPES_LABEL_IDS), precision)
    baseline_m = street.CAMERA.baseline_m if recipe.reference_camera else None
    form = Form.PLAIN if xla else Form.CPU_TRAINING
    return TrainStep(
        network, recipe, xla=xla, form=form, classes=street.CLASSES, reference_baseline_m=baseline_m
    )


def street_batch(recipe: Recipe) -> dict[str, np.ndarray]:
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
