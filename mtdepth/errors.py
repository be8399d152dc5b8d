"""The one exception for mistakes that a user can fix, and helpers that word it."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from types import ModuleType

SMALL_INSTALL = "mtdepth-runtime"  # see runtime/setup.py
_ENGINES = "onnxruntime", "ai_edge_litert"  # what its extras add


class UserError(Exception):
    """Bad input. The message names the file or flag, what was expected, and the fix."""


def first_few(items: Sequence[object], shown: int = 3) -> str:
    """'a, b, c and 7 more'."""
    names = ", ".join(str(item) for item in items[:shown])
    return names if len(items) <= shown else f"{names} and {len(items) - shown:,} more"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a package that only one of mtdepth's extras installs."""
    with naming_missing_packages(extra):
        return importlib.import_module(module)


@contextlib.contextmanager
def naming_missing_packages(extra: str = "") -> Iterator[None]:
    """Turn a failed import into the command that installs the package, or mtdepth's `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", "mtdepth"):
            raise
        raise UserError(
            f"This needs the package {package}. {how_to_install(package, extra)}"
        ) from error


def how_to_install(package: str, extra: str) -> str:
    install = f'pip install ".[{extra}]"' if extra else "pip install ."
    if not is_small_install():
        return f"In mtdepth's folder, run: {install}"
    if package in _ENGINES:
        return f'In mtdepth\'s folder, run: pip install "./runtime[{extra}]"'
    return (
        f"{SMALL_INSTALL} leaves it out, and is for predicting with an ONNX or LiteRT file. For "
        f"the rest, run this in mtdepth's folder: pip uninstall {SMALL_INSTALL} && {install}"
    )


def is_small_install() -> bool:
    return bool(installed_version(SMALL_INSTALL)) and not installed_version("mtdepth")


def installed_version(distribution: str) -> str | None:
    from importlib import metadata

    return next((found.version for found in metadata.distributions(name=distribution)), None)
