"""The benchmarks that have a peer or a target. Each yields lines of a Markdown table."""

from __future__ import annotations

import functools
import re
import shutil
import statistics
import time
from collections.abc import Iterator

import numpy as np
import onnxruntime

import mtdepth
from experiments.benchmarks import lidar_peer
from experiments.benchmarks.workspace import FRAME_SIZE, Workspace, command, copies, median_s
from mtdepth.cli.main import COMMANDS
from mtdepth.core.devices import gpus
from mtdepth.core.runtime import import_tensorflow
from mtdepth.data.layouts import kitti
from mtdepth.data.pool import Pool
from mtdepth.data.store import Store
from mtdepth.data.targets import targets_for
from mtdepth.images import to_network_size
from mtdepth.io.parallel import CORES

ROUNDS = 2  # ours and the peer take turns, so that a busy moment does not decide the ratio


def _versus(what: str, ours: float, peer: float, unit: str) -> str:
    return f"| {what} | {ours:.4g} {unit} | {peer:.4g} {unit} | {peer / ours:.2f}x |"


def step(space: Workspace) -> Iterator[str]:
    """The paper's step through `mtdepth train`: the median of its logged rates, less the first."""
    import_tensorflow()
    gpu = bool(gpus())
    batch, steps, modes = (8, 3000, ("eager", "amp", "compiled")) if gpu else (2, 14, ("eager",))
    rates, waits, peers = [], [], {mode: list[float]() for mode in modes}
    for _ in range(ROUNDS):
        run = space.fresh()
        command(
            "train",
            "--recipe=paper",
            f"--data={space.stereo}",
            f"--out={run}",
            f"--batch_size={batch}",
            f"--steps={steps}",
        )
        curves = mtdepth.read_curves(run)
        shutil.rmtree(run)
        rates += list(curves["train/pairs_per_s"].values())[1:]
        waits += list(curves["train/waiting_share"].values())[1:]
        for mode in modes:
            text = space.peer("torch_baseline.py", "--mode", mode, "--shape", batch, 256, 512)
            peers[mode] += map(float, re.findall(r"([\d.]+) ms a step", text))
    for mode, times in peers.items():
        what = f"`paper` step, batch {batch}, 256x512, against PyTorch {mode}"
        yield _versus(what, 1e3 * batch / statistics.median(rates), statistics.median(times), "ms")
    yield f"| Share of that step spent waiting for data | {statistics.median(waits):.2%} | | |"


def pipeline(space: Workspace) -> Iterator[str]:
    import_tensorflow()
    import tensorflow as tf

    from mtdepth.data.batches import Batches

    dataset, steps = mtdepth.open_dataset(space.stereo), space.count(300)
    store = Store(dataset, 256, 512, targets_for(dataset))
    stream = Batches(Pool([store]), store.records, 8, 0).stream(
        0, steps + 1, tf.distribute.get_strategy()
    )
    next(stream)
    ours_ms = 1e3 * median_s(lambda: sum(1 for _ in stream), 1) / (8 * steps)
    peer_ms = 1e3 / float(space.peer("torch_peers.py", "loader", space.stereo))
    yield _versus("Input pipeline, a KITTI PNG pair, after the first epoch", ours_ms, peer_ms, "ms")


def inference(space: Workspace) -> Iterator[str]:
    """A whole `predict` call, against monodepth2's bare network in ONNX Runtime."""
    image = to_network_size(mtdepth.read_image(space.pair[0]), *FRAME_SIZE[::-1])
    space.peer("torch_peers.py", "onnx", space.folder / "peer.onnx")
    pixels = {"image": image.transpose(2, 0, 1)[None] / np.float32(255)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    # Between calls its threads would spin, and take the cores from ours.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(space.folder / "peer.onnx", options)
    peer = functools.partial(session.run, None, pixels)
    for recipe in "tiny", "fast":
        paths = {
            "ONNX, int8": space.export(recipe, "onnx", fixed=True, int8=True),
            "LiteRT, int8": space.export(recipe, "tflite", fixed=True, int8=True),
            "ONNX": space.export(recipe, "onnx", fixed=True),
            "LiteRT": space.export(recipe, "tflite", fixed=True),
            "ONNX, for any size": space.export(recipe, "onnx"),
            "run folder": space.run(recipe),
        }
        for name, path in paths.items():
            ours = functools.partial(mtdepth.load(path).predict, image, same_camera=True)
            assert ours().depth_m is not None
            rounds = [[1e3 * median_s(x, space.count(20)) for x in (ours, peer)] for _ in range(3)]
            size = f", {path.stat().st_size / 1e6:.1f} MB" if path.is_file() else ""
            ours_ms, peer_ms = np.median(rounds, axis=0)
            yield _versus(f"`{recipe}`, {name}{size}", ours_ms, peer_ms, "ms")


def startup(space: Workspace) -> Iterator[str]:
    arguments = (
        "predict",
        f"--model={space.export('fast', 'onnx')}",
        f"--out={space.fresh()}",
        space.pair[0],
    )
    whole_s = statistics.median(command(*arguments)[0] for _ in range(space.count(5)))
    yield f"| One image with an ONNX model, whole process | {whole_s:.2f} s | | |"
    slowest_s = max(command(name, "--help")[0] for name in COMMANDS)
    yield f"| `mtdepth COMMAND --help`, the slowest | {slowest_s:.2f} s | | |"


def scoring(space: Workspace) -> Iterator[str]:
    frames, root = space.count(697), space.fresh()
    scans = sorted(space.kitti.glob("2011_*/*/velodyne_points/data/*.bin"))[:50]
    scan = max(scans, key=lambda path: path.stat().st_size)
    day, drive = scan.parents[3], scan.parents[2].relative_to(space.kitti)
    files = copies(scan, root / drive / "velodyne_points/data", frames)
    for path in day.glob("calib_*.txt"):
        shutil.copy(path, root / day.name)
    (root / "list.txt").write_text("".join(f"{drive} {i} l\n" for i in range(frames)))
    maps = np.random.default_rng(0).uniform(0.01, 0.05, (frames, 192, 640)).astype(np.float32)
    np.save(root / "maps.npy", maps)

    start = time.perf_counter()
    projection, camera = kitti.lidar_projection(day), kitti.read_camera(day)
    for file, disparity in zip(files, maps, strict=True):
        lidar_peer.abs_rel(file, projection, camera, disparity)
    peer_s = time.perf_counter() - start
    space.empty_cache()
    evaluate = functools.partial(
        mtdepth.evaluate, "eigen", root, list_name=root / "list.txt", predictions=root / "maps.npy"
    )
    for when in "first time", "cached":
        yield _versus(
            f"Scoring {frames} Eigen frames from a `.npy`, {when}",
            median_s(evaluate, 1),
            peer_s,
            "s",
        )
    shutil.rmtree(root)
