"""A researcher's own encoders and loss terms, registered by name. See docs/extending.md.

A model records which plugins it used. It never says where to find one, so opening a model cannot
run code: the user names each file.
"""

from __future__ import annotations

import hashlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mtdepth.errors import UserError
from mtdepth.io.files import StrPath, read_text
from mtdepth.recipes import Recipe

SCRIPT = "(a script or notebook)"  # in place of a file's name
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Origin:
    """What a model records of one registered function."""

    file: str  # its name only
    digest: str


@dataclass(frozen=True)
class Registered:
    function: Callable[..., Any]
    file: str
    source: str  # of the whole file; in a script or a notebook, of the function alone

    @property
    def origin(self) -> Origin:
        return Origin(self.file, hashlib.sha256(self.source.encode()).hexdigest()[:16])


ENCODERS: dict[str, Registered] = {}
LOSSES: dict[str, Registered] = {}


def register_encoder(name: str) -> Callable[[Function], Function]:
    """Decorate `encode(image, recipe)`, to be chosen by `--encoder=NAME`.

    It takes a KerasTensor of RGB in [0, 1], `[B, height, width, 3]`, and returns five feature
    maps, at strides 2, 4, 8, 16 and 32.
    """
    return _registrar(ENCODERS, name)


def register_loss(name: str) -> Callable[[Function], Function]:
    """Decorate `term(outputs, batch, recipe)`, to be added by `--extra_losses=NAME:WEIGHT`.

    It returns a scalar, or a map whose mean is taken. `outputs` are the network's, such as
    "disparity_0" and "logits", and `batch` has the images and targets, such as "left" and "labels".
    """
    return _registrar(LOSSES, name)


def _registrar(table: dict[str, Registered], name: str) -> Callable[[Function], Function]:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name):
        raise UserError(
            f"Cannot register {name!r}. Give a name of letters, digits and _, as in "
            '@mtdepth.register_loss("my_term").'
        )

    def register(function: Function) -> Function:
        new = _described(function)
        if name in table and table[name].file != new.file:
            raise UserError(
                f"{table[name].file} and {new.file} both register {name!r}. Rename one."
            )
        table[name] = new
        return function

    return register


def _described(function: Callable[..., Any]) -> Registered:
    module = sys.modules.get(function.__module__)
    path = getattr(module, "__file__", None)
    # A script also holds the call that trains, which changes from one use to the next.
    if path and function.__module__ != "__main__":
        return Registered(function, Path(path).name, read_text(Path(path)))
    try:
        return Registered(function, SCRIPT, inspect.getsource(function))
    except OSError:  # typed at a prompt
        return Registered(function, SCRIPT, "")


def import_plugins(paths: Iterable[StrPath]) -> None:
    """Run each file, as `--plugin` does."""
    for path in (Path(path).expanduser() for path in paths):
        source = read_text(path)
        name = f"mtdepth_plugin_{hashlib.sha256(source.encode()).hexdigest()[:8]}"
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None:
            raise UserError(f"--plugin: {path} is not a Python file. Give one that ends in .py.")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))  # an import would leave a __pycache__
        except UserError:
            raise
        except Exception as error:
            raise failure(f"--plugin: {path}", error) from error
        if not any(x.function.__module__ == name for x in (*ENCODERS.values(), *LOSSES.values())):
            raise UserError(
                f"--plugin: {path} registers nothing. Decorate a function there with "
                "@mtdepth.register_encoder(NAME) or @mtdepth.register_loss(NAME)."
            )


def failure(what: str, error: Exception) -> UserError:
    """An exception in a user's code, with their own lines that led to it."""
    ours = str(Path(__file__).parent), sys.prefix, sys.base_prefix
    frames = traceback.extract_tb(error.__traceback__)
    lines = traceback.format_list(
        [frame for frame in frames if not frame.filename.startswith(ours)]
    )
    return UserError(f"{what} failed. Correct it there.\n{''.join(lines)}{error!r:.2000}")


def used_by(recipe: Recipe) -> dict[str, Registered]:
    """The registered functions that a recipe names, as "encoder NAME" and "loss NAME"."""
    used = {f"loss {name}": LOSSES[name] for name, _ in recipe.extra_losses if name in LOSSES}
    if recipe.encoder in ENCODERS:
        used[f"encoder {recipe.encoder}"] = ENCODERS[recipe.encoder]
    return used


def require(recorded: Mapping[str, Origin], recipe: Recipe, source: object, kind: str = "") -> None:
    """Refuse unless each plugin of a `kind` that a model recorded is registered, and unchanged."""
    at_hand = used_by(recipe)
    for name, origin in recorded.items():
        if not name.startswith(kind):
            continue
        if name not in at_hand:
            problem = "is not loaded"
        elif at_hand[name].origin.digest != origin.digest:
            problem = "has changed since"
        else:
            continue
        raise UserError(
            f"{source} was trained with the {name} of the plugin {origin.file} (digest "
            f"{origin.digest}), which {problem}. Pass that file as --plugin, or import it in "
            "Python. A run folder keeps a copy in plugins/; read it before you run it."
        )
