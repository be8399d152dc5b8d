"""`mtdepth train`: check everything, then start a run or resume it."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import Any

from mtdepth import plugins
from mtdepth.core.card import ModelCard
from mtdepth.core.devices import check_device, device_name, use_device
from mtdepth.core.runs import RunFolder
from mtdepth.core.weights import Weights, read_weights
from mtdepth.errors import UserError
from mtdepth.gate.outputs import Inputs, check_place
from mtdepth.io.files import StrPath
from mtdepth.recipes import DEFAULT_RECIPE, RECIPES, Recipe, get_recipe
from mtdepth.training import programs, provenance
from mtdepth.training.cameras import mounting_of
from mtdepth.training.cluster import PRECISIONS, is_chief
from mtdepth.training.preparation import TrainingData, prepare
from mtdepth.training.sources import Folders, folders_of, open_sources

log = logging.getLogger(__name__)

_FROM_DATA = ("height", "width", "max_disparity", "start_disparity")
_NETWORK = (
    *("encoder", "decoder", "channels", "token_px", "frozen_blocks"),
    *("share_decoder", "spp", "attention", "upsampling"),
)


def train(
    data: Folders | None,
    out: StrPath,
    recipe: Recipe | str | None = None,
    *,
    list_name: StrPath | None = None,
    labels: StrPath | None = None,
    val_list: StrPath | None = None,
    init_from: StrPath | None = None,
    teacher: StrPath | None = None,
    encoder_weights: StrPath | None = None,
    precision: str | None = None,
    device: str = "auto",
    xla: bool = True,
    skip_bad: bool | None = None,
    checkpoint_seconds: float | None = None,
    **changes: Any,
) -> Path:
    """Train `recipe`, with `changes` to its settings, into the run folder `out`, and return that.

    The same call resumes an unfinished run. There, every argument defaults to the run's own. The
    arguments are the flags of `mtdepth train`; `list_name` is `--list`, and `data` may be a list.
    `device` and `xla` belong to the machine, so a run does not keep them. TensorFlow fixes its
    devices once in a process: after `device="cpu"`, later calls use the CPU too.
    """
    check_device(device)
    if precision not in (None, *PRECISIONS):
        raise UserError(f"--precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    run, weights_choice = RunFolder(out), None if encoder_weights is None else str(encoder_weights)
    given = {"list": list_name, "labels": labels, "val_list": val_list, "teacher": teacher}
    inputs: dict[str, Any] = {name: _remembered(value) for name, value in given.items()}
    folders = [_remembered(folder) for folder in folders_of(data)]
    inputs["data"] = folders[0] if len(folders) == 1 else folders or None
    inputs |= {"skip_bad": skip_bad, "init_from": _remembered(init_from)}
    inputs |= {"precision": precision, "checkpoint_seconds": checkpoint_seconds}
    check_place(run.path, may_be="run")
    programs.folder()  # now, since a teacher runs operations
    with run.locked() if is_chief() else contextlib.nullcontext():
        stored = run.card() if run.exists() and run.checkpoints() else None
        if stored:
            inputs = _resumed_inputs(run, inputs, weights_choice)
            plugins.require(stored.plugins, stored.recipe, run.path)
        if not inputs["data"]:
            raise UserError(f"--data is required: {run.path} holds no run to resume.")
        source = read_weights(Path(init_from)) if init_from and not stored else None
        parent = stored or (source[0] if source else None)
        if source and recipe is None:
            recipe = _with_its_network(source[0].recipe)
            depth_chosen = "depth" in changes
        else:
            depth_chosen = isinstance(recipe, Recipe) or "depth" in changes
        if inputs["teacher"]:  # it computes while the data is opened
            use_device(device)
        opened = open_sources(inputs, _wanted_recipe(recipe, changes, stored), depth_chosen)
        for each in opened.sources:
            check_place(run.path, inputs=Inputs(dataset=each.dataset), may_be="run")
        if not inputs["teacher"]:  # only now, so that a wrong path does not wait for TensorFlow
            use_device(device)
        _check_names(opened.recipe)
        if stored:
            opened = opened._replace(recipe=_as_stored(opened.recipe, stored.recipe, run))
            if run.about().get("teacher") != (opened.teacher and opened.teacher.fingerprint):
                provenance.refuse_differences(["--teacher is another model"], run.path)

        about = run.about() if stored else None
        prepared = prepare(opened, bool(inputs["skip_bad"]), parent, about)
        card = card_of(prepared, parent)
        if stored:
            before = run.frames()["samples"]
            differences = provenance.data_differences(stored, card, before, prepared.digests())
            provenance.refuse_differences(differences, run.path)
        _run(run, card, prepared, inputs, bool(stored), source, weights_choice, xla)
    return run.path


def _check_names(recipe: Recipe) -> None:
    """An unknown encoder or loss fails now, and not once the data has been prepared."""
    from mtdepth.losses.objective import check_extra_losses
    from mtdepth.models.encoders import find_encoder

    find_encoder(recipe.encoder)
    check_extra_losses(recipe)


def _as_stored(wanted: Recipe, stored: Recipe, run: RunFolder) -> Recipe:
    """With what it leaves to the data filled in from the run, which it must then equal."""
    left_open = [name for name in _FROM_DATA if not getattr(wanted, name)]
    wanted = wanted.replace(**{name: getattr(stored, name) for name in left_open})
    provenance.refuse_differences(provenance.recipe_differences(stored, wanted), run.path)
    return wanted


def card_of(prepared: TrainingData, parent: ModelCard | None) -> ModelCard:
    seen = set(parent.trained_on) if parent else set()
    if prepared.teacher and prepared.teacher.card:
        seen |= prepared.teacher.card.trained_on
    for record in prepared.records:
        seen |= record.identities
    # How images are read follows the dataset of the reference camera.
    reference = prepared.cameras[0].size if prepared.cameras else None
    own = (r for r in prepared.records if r.camera and r.camera.size == reference)
    dataset = next(own, prepared.records[0]).store.dataset
    return ModelCard(
        prepared.recipe,
        prepared.cameras,
        prepared.pool.classes,
        dataset.layout.name,
        frozenset(seen),
        pixel_range=dataset.pixel_range,
        mask=prepared.mask(),
        top_share=dataset.layout.top_share,
        plugins={name: used.origin for name, used in plugins.used_by(prepared.recipe).items()},
        mounting=mounting_of(prepared.records, prepared.cameras),
    )


def _run(
    run: RunFolder,
    card: ModelCard,
    prepared: TrainingData,
    inputs: dict[str, Any],
    resumes: bool,
    source: tuple[ModelCard, Weights] | None,
    encoder_weights: str | None,
    xla: bool,
) -> None:
    from mtdepth.training import start
    from mtdepth.training.trainer import Trainer

    precision = inputs["precision"] or "auto"
    trainer = Trainer(run, card, prepared, precision, inputs["checkpoint_seconds"], xla)
    if resumes:
        trainer.resume()
        origin = run.about()["encoder_weights"]
    elif source:
        origin = start.from_model(trainer.network, card, *source)
    else:
        origin = start.from_encoder_weights(trainer.network, card.recipe, encoder_weights)
    if is_chief() and not trainer.finished:
        about = {
            "inputs": inputs,
            "encoder_weights": origin,
            "teacher": prepared.teacher and prepared.teacher.fingerprint,
            "precision": trainer.precision,
            "device": device_name(),
            "replicas": trainer.strategy.num_replicas_in_sync,
            "holdout": prepared.holdout_names(),
            "skipped": prepared.skipped,
            **provenance.software(),
        }
        run.describe(card, about, prepared.digests())
        for used in plugins.used_by(card.recipe).values():
            run.keep_plugin(used.file, used.source)
    trainer.run()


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
            old[name] = _moved(
                old.get(name), folders_of(old["data"])[0], folders_of(inputs["data"])[0]
            )
    kept = {name: old.get(name) if value is None else value for name, value in inputs.items()}
    return kept | {"init_from": old.get("init_from")}


def _moved(name: str | None, old_root: Path, new_root: Path) -> str | None:
    """A list or a labels folder that lay in the data has moved with it."""
    if name and Path(name).is_relative_to(old_root):
        moved = new_root / Path(name).relative_to(old_root)
        if moved.exists():
            return str(moved)
    return name


def _with_its_network(source: Recipe) -> Recipe:
    """The named recipe of the model that a run starts from, with that model's layers."""
    named = get_recipe(source.name if source.name in RECIPES else DEFAULT_RECIPE)
    return named.replace(**{name: getattr(source, name) for name in _NETWORK})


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
