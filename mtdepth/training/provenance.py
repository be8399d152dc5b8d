"""What a run was made from, and how a later call differs from it."""

from __future__ import annotations

import dataclasses
import filecmp
import importlib.metadata
import json
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth import __version__
from mtdepth.core.card import ModelCard
from mtdepth.errors import UserError, first_few
from mtdepth.recipes import Recipe

LENGTH_SETTINGS = ("steps", "epochs")


def software() -> dict[str, Any]:
    packages = {
        distribution.name.lower(): distribution
        for name in ("mtdepth", "tensorflow", "keras", "numpy", "opencv-python-headless")
        for distribution in importlib.metadata.distributions(name=name)
    }
    commit, checkout = None, Path(__file__).parents[2]
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40"]
        commit = subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    elif "mtdepth" in packages:
        origin = json.loads(packages["mtdepth"].read_text("direct_url.json") or "{}")
        commit = origin.get("vcs_info", {}).get("commit_id")
    versions = {name: package.version for name, package in packages.items()}
    return {
        "versions": {**versions, "mtdepth": __version__, "python": platform.python_version()},
        "commit": commit,
    }


def recipe_differences(old: Recipe, new: Recipe) -> list[str]:
    before, after = dataclasses.asdict(old), dataclasses.asdict(new)
    return [
        f"--{'recipe' if name == 'name' else name} was {before[name]} and is now {after[name]}"
        for name in before
        if before[name] != after[name] and name not in LENGTH_SETTINGS
    ]


def start_differences(
    about: dict[str, Any], init_from: str | None, encoder_weights: str | None
) -> list[str]:
    """Whether a run is asked to start from other weights than it did. Those may have moved."""

    def differs(old: str | None, new: str | None) -> bool:
        if not (old and new):
            return bool(new)
        if Path(old).exists() and Path(new).exists():
            return not (Path(old).samefile(new) or filecmp.cmp(old, new))
        return Path(old).name != Path(new).name

    starts = {"init_from": (about.get("inputs", {}).get("init_from"), init_from)}
    if not starts["init_from"][0]:
        starts["encoder_weights"] = about.get("encoder_weights"), encoder_weights
    return [
        f"--{name} was {old or 'not given'} and is now {new}"
        for name, (old, new) in starts.items()
        if differs(old, new)
    ]


def data_differences(
    old: ModelCard, new: ModelCard, before: dict[str, str], after: dict[str, str]
) -> list[str]:
    """`before` and `after` map each training sample's name to its content's digests."""
    groups = {
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
        "changed": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    found = [
        f"{len(names):,} training samples were {verb} ({first_few(names)})"
        for verb, names in groups.items()
        if names
    ]
    if not found and list(before) != list(after):
        found.append("the samples are in another order")
    if old.cameras != new.cameras:
        found.append("the calibration changed")
    if old.mask is not None and not (new.mask is not None and np.array_equal(old.mask, new.mask)):
        found.append("the mask changed")
    if old.class_names != new.class_names:
        found.append("the classes changed")
    return found


def refuse_differences(differences: list[str], run: Path) -> None:
    if differences:
        raise UserError(
            f"{run} holds a run that differs from this one: {first_few(differences, 6)}. Resume "
            f"it as it was, or go on from its weights with --init_from={run} and another --out."
        )
