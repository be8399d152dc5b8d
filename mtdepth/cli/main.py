"""The `mtdepth` command: picks a subcommand, and turns a user's mistake into one message.

A subcommand is a module with a docstring, `define(flags)` and `main(flags)`. It imports the
library inside `main`, so that `--help` is instant. One that takes positional arguments names them
in `ARGUMENTS`, and receives them as `main(flags, arguments)`.
"""

from __future__ import annotations

import importlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

from absl import flags as absl_flags

from mtdepth import __version__
from mtdepth.cli import parsing, signals
from mtdepth.core.runtime import claim_process, import_tensorflow
from mtdepth.errors import UserError, naming_missing_packages

COMMANDS = {
    "demo": "train, score and export a small model on a synthetic street",
    "download": "fetch the published lists, or KITTI's raw drives",
    "rectify": "turn raw recordings and their calibration into a folder to train on",
    "check": "report on a dataset before training on it",
    "label": "write pseudo-labels with a teacher model",
    "train": "train a model, or resume its run",
    "evaluate": "score a model or saved predictions on a benchmark",
    "report": "write a page that shows how wrong models are, and where",
    "predict": "write depth, labels, previews and point clouds for images and videos",
    "export": "write a SavedModel, or an ONNX, LiteRT or weights file",
    "doctor": "check the install and the devices, and time a few training steps",
}
INTERRUPTED, PIPE_CLOSED = 130, 141


def main(argv: Sequence[str]) -> int:
    """Run one command line, given without the program's name. Returns the exit status."""
    return _reported(lambda: dispatch(argv))


def run() -> None:
    claim_process()
    sys.exit(main(sys.argv[1:]))


def run_script(module: str, argv: Sequence[str]) -> int:
    """Run a module outside the package that is written as a subcommand is."""
    command = sys.modules[module]
    program = f"python -m {command.__spec__.name}" if command.__spec__ else sys.argv[0]
    return _reported(lambda: _execute(command, argv, program))


def dispatch(argv: Sequence[str]) -> None:
    """`main`, with a user's mistake left as an exception."""
    name = argv[0] if argv else "--help"
    if name in {"help", *parsing.HELP}:
        rows = "\n".join(f"  {command:9} {job}" for command, job in COMMANDS.items())
        print(f"usage: mtdepth COMMAND [FLAGS]\n\n{rows}\n\nSee mtdepth COMMAND --help.")
    elif name == "--version":
        print(f"mtdepth {__version__}")
    elif name in COMMANDS:
        _execute(importlib.import_module(f"mtdepth.cli.{name}"), argv[1:], f"mtdepth {name}")
    else:
        raise UserError(f"There is no command {name!r}. Choose from: {', '.join(COMMANDS)}.")


def _execute(command: ModuleType, argv: Sequence[str], program: str) -> None:
    flags = absl_flags.FlagValues()
    command.define(flags)
    positional = getattr(command, "ARGUMENTS", "")
    if parsing.HELP.intersection(argv):
        print(f"usage: {program} [FLAGS] {positional}\n\n{command.__doc__}\n")
        print(parsing.describe(flags))
        return
    arguments = parsing.parse(flags, argv, program)
    if "plugin" in flags and flags.plugin:
        _import_plugins(flags.plugin)
    if positional:
        command.main(flags, arguments)
    elif arguments:
        raise UserError(
            f"{program} takes only flags, such as --name=value, and got {arguments[0]!r}. "
            f"See {program} --help."
        )
    else:
        command.main(flags)


def _import_plugins(paths: list[str]) -> None:
    from mtdepth.plugins import import_plugins

    import_tensorflow()  # quietly, before a plugin does
    import_plugins(paths)


def _reported(action: Callable[[], None]) -> int:
    log = logging.getLogger("mtdepth")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        with signals.as_exceptions(), naming_missing_packages():
            action()
        sys.stdout.flush()
    except BrokenPipeError:  # whatever read the output, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except UserError as error:
        log.error("error: %s", error)
        return 1
    except OSError as error:
        log.error("error: %s. Check the path, its permissions and the free disk space.", error)
        return 1
    except MemoryError:
        log.error("error: Out of memory. Close other programs, or use smaller images.")
        return 1
    except KeyboardInterrupt as interruption:
        log.error("%s", str(interruption) or "Interrupted.")
        return interruption.status if isinstance(interruption, signals.Terminated) else INTERRUPTED
    return 0
