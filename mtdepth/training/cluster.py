"""Where and how a run computes: this process's place in TF_CONFIG, the strategy, the precision."""

from __future__ import annotations

import functools
import json
import os
from typing import Any

from mtdepth.core.devices import Gpu, are_nvidia, gpus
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
        # Left to choose, it copies the gradients to the host and sends them by gRPC.
        ways = tf.distribute.experimental.CommunicationImplementation
        way = ways.NCCL if are_nvidia(gpus()) else ways.AUTO
        options = tf.distribute.experimental.CommunicationOptions(implementation=way)
        return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy(devices)
    return tf.distribute.get_strategy()


def input_strategy() -> Any:
    """The one that copies batches to the devices ahead of their step, as the default does not."""
    import tensorflow as tf

    if strategy().num_replicas_in_sync == 1 and (cards := tf.config.list_logical_devices("GPU")):
        return tf.distribute.OneDeviceStrategy(cards[0].name)
    return strategy()


def choose_precision(asked: str, devices: list[Gpu], encoder: str) -> str:
    """bfloat16 on NVIDIA's GPUs since Ampere, float16 on Volta and Turing, and float32 on any
    other. On a CPU, bfloat16 if it has the instructions, except for the paper's network."""
    if asked != "auto":
        return asked
    if not devices:
        return "bfloat16" if encoder != "paper" and onednn_has("avx512_bf16") else "float32"
    oldest = min(device.get("compute_capability", (0, 0)) for device in devices)
    if oldest >= (8, 0):
        return "bfloat16"
    return "float16" if oldest >= (7, 0) else "float32"
