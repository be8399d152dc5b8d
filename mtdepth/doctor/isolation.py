"""Calling a function in a new process, which may crash or hang without taking this one along."""

from __future__ import annotations

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from mtdepth.core.runtime import claim_process
from mtdepth.errors import UserError

R = TypeVar("R")

PATIENCE_S = 900.0


def isolated(function: Callable[..., R], *arguments: Any) -> R:
    """Its result. Any failure is a UserError, and what it prints is dropped."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, receiver:
        output = Path(folder, "output")
        output.touch()
        process = context.Process(target=_serve, args=(sender, output, function, arguments))
        with sender:
            process.start()
        try:
            if not receiver.poll(PATIENCE_S):
                raise UserError(f"It gave no answer in {PATIENCE_S:g} s.")
            result = receiver.recv()
        except EOFError:
            process.join()
            last = " ".join(output.read_text(errors="replace").splitlines()[-3:])[-600:]
            raise UserError(f"It crashed with status {process.exitcode}. {last}".strip()) from None
        finally:
            process.kill()
            process.join(5)
    if isinstance(result, UserError):
        raise result
    return result


def _serve(sender: Any, output: Path, function: Callable[..., Any], arguments: Any) -> None:
    claim_process()
    os.environ.pop("TF_CONFIG", None)  # or it would wait for the other workers
    with output.open("w") as file:
        for descriptor in 1, 2:
            os.dup2(file.fileno(), descriptor)
    try:
        sender.send(function(*arguments))
    except UserError as error:
        sender.send(error)
    except Exception as error:
        text = " ".join(str(error).split())[-600:]  # TensorFlow's begin with a stack trace
        sender.send(UserError(f"{type(error).__name__}: {text}"))
