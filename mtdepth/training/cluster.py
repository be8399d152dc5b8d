"""Where and how a run computes: this process's place in TF_CONFIG, the strategy, the precision."""

from __future__ import annotations

import functools
import json
import os
from typing import Any

from mtdepth.core.runtime import onednn_has
from mtdepth.errors import UserError

PRECISIONS = ("auto", "float32", "bfloat16", "float16")


def _place() -> tuple[int, int]:
    """This process's rank, 0 for the chief, and the number of processes."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return 0, 1
        cluster, task = config["cluster"], config["task"]
        members = [
            (job, i) for job in ("chief", "worker") for i in range(len(cluster.get(job, ())))
        ]
        return members.index((task["type"], int(task["index"]))), len(members)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"TF_CONFIG does not place this process in a cluster ({error}). Expected "
            '{"cluster": {"worker": ["host:port", ...]}, "task": {"type": "worker", "index": 0}}.'
        ) from error


def is_chief() -> bool:
    return _place()[0] == 0


def worker_count() -> int:
    return _place()[1]


@functools.cache
def strategy() -> Any:
    """Every worker of TF_CONFIG, or else every visible device. Call it before any other op."""
    import tensorflow as tf

    if worker_count() > 1:
        return tf.distribute.MultiWorkerMirroredStrategy()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy(devices)
    return tf.distribute.get_strategy()


def gpus() -> list[dict[str, Any]]:
    import tensorflow as tf

    return list(
        map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    )


def choose_precision(asked: str, devices: list[dict[str, Any]], encoder: str) -> str:
    """bfloat16 on GPUs that have it (Ampere and later), and float16 on others. On a CPU, bfloat16
    if it has the instructions, except for the paper's network."""
    if asked != "auto":
        return asked
    if not devices:
        return "bfloat16" if encoder != "paper" and onednn_has("avx512_bf16") else "float32"
    oldest = min(device.get("compute_capability", (0, 0)) for device in devices)
    return "bfloat16" if oldest >= (8, 0) else "float16"
