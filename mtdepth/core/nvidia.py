"""The NVIDIA cards that the driver lists, whether or not a library can use them."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from mtdepth.errors import UserError

log = logging.getLogger(__name__)

PATIENCE_S = 15.0  # nvidia-smi takes seconds to wake a card, and hangs on a faulty one
OLDEST_DRIVER = 525  # for CUDA 12
_QUERY = "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"


class Card(NamedTuple):
    name: str
    memory: str = ""
    driver: str = ""


def cards() -> list[Card]:
    """Empty on a machine without nvidia-smi or without cards. A UserError if it fails."""
    program = shutil.which("nvidia-smi")
    if not program:
        return []
    status, output = _run([program, *_QUERY])
    lines = [line for line in output.splitlines() if line.strip()]
    if "No devices were found" in output:
        return []
    if status:
        raise _driver_fault(lines[0].rstrip(".") if lines else f"status {status}")
    return [Card(*line.split(", ")[:3]) for line in lines]


def _run(command: list[str]) -> tuple[int, str]:
    """`subprocess.run` would wait for the end of a process that a faulty driver holds for ever."""
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate(timeout=PATIENCE_S)
    except subprocess.TimeoutExpired as error:
        process.kill()
        raise _driver_fault(f"no answer in {PATIENCE_S:g} s") from error
    except OSError as error:
        raise _driver_fault(str(error)) from error
    text = output + errors if process.returncode else output
    return process.returncode, text.decode(errors="replace")


def _driver_fault(cause: str) -> UserError:
    return UserError(
        f"nvidia-smi fails ({cause}). If this machine has an NVIDIA card, restart it or install "
        "the driver again."
    )


def are_hidden() -> bool:
    """Whether CUDA_VISIBLE_DEVICES asks for no card, as "", "-1" and Slurm's "NoDevFiles" do."""
    return not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))


def refuse_idle_card(library: str, cause: Callable[[], str]) -> None:
    """Call it when `library` has no GPU. `cause` says why, and how to mend it.

    A failing nvidia-smi is only a warning, since a cluster's nodes without cards have one too.
    """
    if are_hidden():
        return
    try:
        listed = cards()
    except UserError as error:
        log.warning("Using the CPU: %s", error)
        return
    if listed:
        raise UserError(
            f"This machine has a GPU ({listed[0].name}), and {library} cannot use it. "
            f"{_machines_fault(listed) or cause()} To use the CPU, pass --device=cpu."
        )


def _machines_fault(listed: list[Card]) -> str | None:
    """What would keep every library from the cards."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if first.isdecimal() and int(first) >= len(listed):
        return f"CUDA_VISIBLE_DEVICES names card {first}: set it to 0 to {len(listed) - 1}."
    major = listed[0].driver.partition(".")[0]
    if major.isdecimal() and int(major) < OLDEST_DRIVER:
        return f"Its driver is {listed[0].driver}: update it to {OLDEST_DRIVER} or later."
    return None
