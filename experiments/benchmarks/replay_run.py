"""Time the training steps that replay_prepare.py wrote, beside PyTorch, on one device.

This file needs JAX and PyTorch, and neither TensorFlow nor mtdepth. TensorFlow and JAX compile
through XLA, so this times the program that TensorFlow would compile: with JAX's build of XLA,
and without the input pipeline or TensorFlow's dispatch. Call such a figure "XLA replay".
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

CHECKED_STEPS = 3  # the later losses also show that the updates agree
LOSS_TOLERANCE = 0.02
ROUNDS = 5
ROUND_S = 0.5
PEER_MODES = "eager", "amp", "compiled"
# In StableHLO, how TensorFlow says that an output is an input's new value.
_UPDATE = re.compile(r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)>")


def drawn(seed: int, shape: tuple[int, ...], deviation: float) -> np.ndarray:
    """A large variable's first value. `RandomState` draws the same in every version of NumPy."""
    if not deviation:
        return np.zeros(shape, np.float32)
    limit = deviation * 3**0.5
    return np.random.RandomState(seed).uniform(-limit, limit, shape).astype(np.float32)


class Replay:
    """One compiled step. It keeps its variables on the device from call to call."""

    def __init__(self, path: Path) -> None:
        import jax
        from jax.extend import backend

        with np.load(path) as file:
            self.about = json.loads(str(file["about"]))
            module = file["module"].tobytes().decode()
            values = [file[f"input{number}"] for number in range(self.about["inputs"])]
            for number, large in enumerate(self.about["variables"]):
                values.append(drawn(number, **large) if large else file[f"variable{number}"])
        self._values = [jax.device_put(value) for value in values]
        self._updates = [(int(old), int(new)) for old, new in _UPDATE.findall(module)]
        options = backend.get_compile_options(num_replicas=1, num_partitions=1)
        self.executable = backend.get_backend().compile_and_load(module, jax.devices()[:1], options)

    def step(self) -> Any:
        """Queue one step. Returns its loss, which makes the host wait only when it is read."""
        results = self.executable.execute(self._values)
        for old, new in self._updates:
            self._values[old] = results[new]
        return results[self.about["outputs"].index("loss")]

    def milliseconds(self) -> float:
        """The median of `ROUNDS` rounds, each of about `ROUND_S`."""
        count = max(1, round(ROUND_S / self._seconds_each(2)))
        return 1e3 * statistics.median(self._seconds_each(count) for _ in range(ROUNDS))

    def _seconds_each(self, count: int) -> float:
        start = time.perf_counter()
        losses = [self.step() for _ in range(count)]
        losses[-1].block_until_ready()
        return (time.perf_counter() - start) / count

    def memory_gb(self) -> float:
        """What the compiled program needs: its batch, variables and working space."""
        sizes = self.executable.get_compiled_memory_stats()
        return (sizes.argument_size_in_bytes + sizes.temp_size_in_bytes) / 1e9


def peer_milliseconds(mode: str, shape: list[int]) -> float:
    """NaN if it fails, as torch.compile does without a compiler, so that the other rows stand."""
    script = Path(__file__).with_name("torch_baseline.py")
    command = [sys.executable, str(script), "--mode", mode, "--shape", *map(str, shape)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    found = re.search(r"([\d.]+) ms a step", output)
    return float(found[1]) if found else math.nan


def report(path: Path, peer_modes: list[str]) -> bool:
    """Print one program's rows. Returns whether its losses are the CPU's."""
    replay = Replay(path)
    name, shape, precision = (replay.about[key] for key in ("recipe", "shape", "precision"))
    title = f"`{name}`, batch {shape[0]}, {shape[1]}x{shape[2]}, {precision}"
    if not replay.about["cpu_losses"]:  # prepared with --memory_only
        print(f"| {title} | | | {replay.memory_gb():.2f} GB | | |", flush=True)
        return True
    losses = np.array([float(replay.step()) for _ in range(CHECKED_STEPS)])
    differences = abs(losses / replay.about["cpu_losses"] - 1)
    own_ms = replay.milliseconds()
    print(
        f"| {title} | {own_ms:.2f} ms | {1e3 * shape[0] / own_ms:.0f} | "
        f"{replay.memory_gb():.2f} GB | {differences[0]:.3%}, {differences.max():.3%} | |",
        flush=True,
    )
    if name == "paper":
        for mode in peer_modes:
            peer_ms = peer_milliseconds(mode, shape)
            print(
                f"| The same in PyTorch, {mode} | {peer_ms:.2f} ms | "
                f"{1e3 * shape[0] / peer_ms:.0f} | | | {peer_ms / own_ms:.2f}x |",
                flush=True,
            )
    return bool(differences.max() <= LOSS_TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the --out of replay_prepare")
    parser.add_argument("--peers", nargs="*", choices=PEER_MODES, default=list(PEER_MODES))
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.npz"))
    if not paths:
        sys.exit(f"error: {options.folder} holds no programs. Write them with replay_prepare.")

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the peer needs memory too
    # On a CPU, order the operations for the least memory, and not to run many at once.
    in_order = "--xla_cpu_enable_concurrency_optimized_scheduler=false"
    os.environ["XLA_FLAGS"] = f"{in_order} {os.environ.get('XLA_FLAGS', '')}"
    import jax
    import torch

    device = jax.devices()[0]
    if (device.platform == "gpu") != torch.cuda.is_available():
        sys.exit("error: Only one of JAX and PyTorch sees a GPU. Install both with CUDA.")
    print(f"XLA replay on {device.device_kind}; jax {jax.__version__}, torch {torch.__version__}\n")
    losses = f"Loss off the CPU's: first step, worst of {CHECKED_STEPS}"
    print(f"| Step | Time | Pairs a second | Memory | {losses} | Ratio |")
    print("|---|---|---|---|---|---|")
    differing = [path.stem for path in paths if not report(path, options.peers)]
    if differing:
        sys.exit(f"error: The losses of {', '.join(differing)} differ from the CPU's.")


if __name__ == "__main__":
    main()
