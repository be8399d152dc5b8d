"""`mtdepth train`: check everything, then start a run or resume it."""

from __future__ import annotations

import contextlib
import functools
import logging
from pathlib import Path
from typing import Any

from mtdepth.card import ModelCard
from mtdepth.data.datasets import Dataset, open_dataset
from mtdepth.errors import UserError
from mtdepth.files import StrPath
from mtdepth.inference.backends import read_weights
from mtdepth.outputs import Inputs, check_place
from mtdepth.recipes import DEFAULT_RECIPE, Recipe, get_recipe
from mtdepth.runs import RunFolder
from mtdepth.runtime import import_tensorflow
from mtdepth.training import provenance
from mtdepth.training.cluster import PRECISIONS, is_chief
from mtdepth.training.preparation import prepare

log = logging.getLogger(__name__)

_FROM_DATA = ("height", "width", "max_disparity", "start_disparity")


def train(
    data: StrPath | None,
    out: StrPath,
    recipe: Recipe | str | None = None,
    *,
    list_name: StrPath | None = None,
    labels: StrPath | None = None,
    val_list: StrPath | None = None,
    init_from: StrPath | None = None,
    encoder_weights: StrPath | None = None,
    precision: str | None = None,
    skip_bad: bool | None = None,
    checkpoint_seconds: float | None = None,
    **changes: Any,
) -> Path:
    """Train `recipe`, with `changes` to its settings, into the run folder `out`, and return that.

    The same call resumes an unfinished run. There, every argument defaults to the run's own.
    """
    if precision not in (None, *PRECISIONS):
        raise UserError(f"--precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    run, weights_choice = RunFolder(out), None if encoder_weights is None else str(encoder_weights)
    with run.locked() if is_chief() else contextlib.nullcontext():
        stored = run.card() if run.exists() and run.checkpoints() else None
        given = {"data": data, "list": list_name, "labels": labels, "val_list": val_list}
        inputs: dict[str, Any] = {name: _remembered(value) for name, value in given.items()}
        inputs |= {"skip_bad": skip_bad, "init_from": _remembered(init_from)}
        inputs |= {"precision": precision, "checkpoint_seconds": checkpoint_seconds}
        if stored:
            inputs = _resumed_inputs(run, inputs, weights_choice)
        if not inputs["data"]:
            raise UserError(f"--data is required: {run.path} holds no run to resume.")
        wanted = _wanted_recipe(recipe, changes, stored)
        depth_chosen = isinstance(recipe, Recipe) or "depth" in changes
        wanted, dataset, validation = _open(inputs, wanted, depth_chosen)
        check_place(run.path, inputs=Inputs(dataset=dataset), may_be="run")
        source = None
        if stored:
            wanted = wanted.replace(
                **{n: getattr(wanted, n) or getattr(stored.recipe, n) for n in _FROM_DATA}
            )
            differences = provenance.recipe_differences(stored.recipe, wanted)
            provenance.refuse_differences(differences, run.path)
        elif init_from:
            source = read_weights(Path(init_from))

        prepared = prepare(dataset, validation, wanted, bool(inputs["skip_bad"]))
        samples = {record.sample.name: " ".join(record.digests) for record in prepared.records}
        parent = stored or (source and source[0])
        seen = frozenset().union(
            *(record.identities for record in prepared.records), parent.trained_on if parent else ()
        )
        classes = dataset.classes and dataset.classes.by_index()
        card = ModelCard(
            prepared.recipe,
            prepared.cameras,
            classes,
            dataset.layout,
            seen,
            pixel_range=dataset.pixel_range,
            mask=prepared.store.mask(),
        )
        if stored:
            differences = provenance.data_differences(
                stored, card, run.frames()["samples"], samples
            )
            provenance.refuse_differences(differences, run.path)

        import_tensorflow()
        from mtdepth.training.trainer import Trainer

        trainer = Trainer(run, card, prepared, inputs["precision"] or "auto")
        if stored:
            trainer.resume()
            origin = run.about()["encoder_weights"]
        else:
            origin = trainer.start(source, weights_choice)
        if is_chief() and not trainer.finished:
            about = {"inputs": inputs, "encoder_weights": origin, "precision": trainer.precision}
            about["replicas"] = trainer.strategy.num_replicas_in_sync
            run.describe(
                card, {**about, "skipped": prepared.skipped, **provenance.software()}, samples
            )
        trainer.run(inputs["checkpoint_seconds"])
    return run.path


def _remembered(value: StrPath | None) -> str | None:
    """A path as it is valid from any folder; a published list's name as it is."""
    if not value:
        return None
    return str(Path(value).resolve() if Path(value).exists() else value)


def _resumed_inputs(
    run: RunFolder, inputs: dict[str, Any], encoder_weights: str | None
) -> dict[str, Any]:
    about = run.about()
    # Version 0.2.0 stored only the precision that it used, not the one that was asked for.
    old = {"precision": about.get("precision"), **about.get("inputs", {})}
    differences = provenance.start_differences(about, inputs["init_from"], encoder_weights)
    provenance.refuse_differences(differences, run.path)
    if inputs["data"] and old.get("data"):
        for name in "list", "labels", "val_list":
            old[name] = _moved(old.get(name), Path(old["data"]), Path(inputs["data"]))
    kept = {name: old.get(name) if value is None else value for name, value in inputs.items()}
    return kept | {"init_from": old.get("init_from")}


def _moved(name: str | None, old_root: Path, new_root: Path) -> str | None:
    """A list or a labels folder that lay in the data has moved with it."""
    if name and Path(name).is_relative_to(old_root):
        moved = new_root / Path(name).relative_to(old_root)
        if moved.exists():
            return str(moved)
    return name


def _wanted_recipe(
    recipe: Recipe | str | None, changes: dict[str, Any], stored: ModelCard | None
) -> Recipe:
    if "steps" in changes and "epochs" in changes and changes["steps"]:
        raise UserError("--steps and --epochs both set the run's length. Give one of them.")
    # A run keeps the values that its recipe's name had when it started.
    if stored and recipe in (None, stored.recipe.name):
        recipe = stored.recipe
    recipe = recipe or DEFAULT_RECIPE
    return (recipe if isinstance(recipe, Recipe) else get_recipe(recipe)).replace(**changes)


def _open(
    inputs: dict[str, Any], recipe: Recipe, depth_chosen: bool
) -> tuple[Recipe, Dataset, Dataset | None]:
    """Open the data, and drop a task that it cannot teach where the recipe allows that."""
    root = Path(inputs["data"])
    single = (root / "left").is_dir() and not any(
        (root / name).exists() for name in ("right", "calibration.json")
    )
    if recipe.depth and recipe.semantic and single and not depth_chosen:
        log.info("%s has no right views: learning the semantic task alone.", root)
        recipe = recipe.replace(depth=False)
    needed = recipe.name == "paper" or not recipe.depth
    labelled = recipe.semantic and (needed or None)
    dataset = open_dataset(
        root, inputs["list"], inputs["labels"], right=recipe.depth, labelled=labelled
    )
    if recipe.semantic and not dataset.classes:
        log.warning("%s has no labels: learning depth alone. mtdepth label writes them.", root)
        recipe = recipe.replace(semantic=False)
    if not inputs["val_list"]:
        return recipe, dataset, None
    held_out = functools.partial(
        open_dataset, root, inputs["val_list"], right=recipe.depth, pixel_range=dataset.pixel_range
    )
    validation = held_out(inputs["labels"], labelled=recipe.semantic)
    if recipe.depth and not any(sample.labels[0] for sample in validation.samples):
        validation = held_out(labelled=False)
    return recipe, dataset, validation
