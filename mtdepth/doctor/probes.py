"""Which device each library computes on. Each probe is meant for a process of its own."""

from __future__ import annotations

import tempfile
from pathlib import Path

from mtdepth.core import devices, nvidia, onnx_engine


def tensorflow_device(device: str) -> tuple[str, bool]:
    """Its description, and whether it is a GPU."""
    devices.use_device(device)
    gpus = devices.gpus()
    if not gpus:
        return devices.device_name(), False
    description = f"{len(gpus)} x {devices.device_name()}"
    if devices.are_nvidia(gpus):
        description += ", compute capability {}.{}".format(*gpus[0]["compute_capability"])
    return description, True


def teachers_device(device: str) -> str:
    """Where ONNX Runtime runs a convolution, when it is asked as `label` asks it."""
    import numpy as np
    import onnx.parser

    from mtdepth.inference.backends import onnx_session

    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 14]>'
        "probe (float[1, 3, 8, 8] x) => (float[1, 1, 1, 1] y) { y = Conv(x, x) }"
    )
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "probe.onnx"))
        session = onnx_session(path, gpu=device != "cpu")
    session.run(None, {"x": np.ones((1, 3, 8, 8), np.float32)})
    if onnx_engine.is_on_gpu(session):
        return "GPU"
    if device != "cpu":
        nvidia.refuse_idle_card("ONNX Runtime", onnx_engine.why_no_gpu)
    return "CPU"
