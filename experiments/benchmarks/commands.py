"""Every command as a whole process, on small and large inputs, with its peak memory."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

import mtdepth
from experiments.benchmarks.workspace import Workspace, command, copies, median_s
from mtdepth.data.store import Store
from mtdepth.data.targets import targets_for
from mtdepth.images import resize_bilinear, to_network_size, write_image
from mtdepth.inference.predict import predict_files
from mtdepth.io.video import video_writer


def _timed(what: str, *arguments: object) -> str:
    seconds, peak_mb = command(*arguments)
    return f"| {what} | {seconds:.1f} s, {peak_mb:.0f} MB | | |"


def preparing(space: Workspace) -> Iterator[str]:
    stereo, pairs = space.stereo, f"{space.count(96)} KITTI PNG pairs"
    data, teacher = f"--data={stereo}", f"--teacher={space.export('fast', 'onnx')}"
    space.empty_cache()
    yield _timed(f"`check`, {pairs}", "check", data, f"--out={space.fresh()}/sheet.jpg")
    sides = (
        f"--left={stereo}/left",
        f"--right={stereo}/right",
        f"--calibration={stereo}/calibration.json",
    )
    yield _timed(f"`rectify`, {pairs}", "rectify", *sides, f"--out={space.fresh()}")
    yield _timed(
        f"`label`, {pairs}, `fast` as ONNX", "label", data, teacher, f"--out={space.fresh()}"
    )
    dataset = mtdepth.open_dataset(stereo)
    seconds = median_s(lambda: Store(dataset, 192, 640, targets_for(dataset, 0.16)), 1)
    yield f"| Decoding and hints, {pairs}, from Python | {seconds:.1f} s | | |"
    space.empty_cache()
    for when in "cold", "warm":
        one_step = "--steps=1", "--encoder_weights=random", f"--out={space.fresh()}"
        yield _timed(
            f"`train`, `fast`, one step and a checkpoint, {when} cache", "train", data, *one_step
        )
    for name in "saved_model", "m.onnx", "m.tflite":
        yield _timed(
            f"`export` to {name}",
            "export",
            f"--model={space.run()}",
            f"--out={space.fresh() / name}",
        )


def predicting(space: Workspace) -> Iterator[str]:
    image, onnx, inputs = (
        mtdepth.read_image(space.pair[0]),
        space.export("fast", "onnx"),
        space.fresh(),
    )
    large = resize_bilinear(image, 2160, 7154)
    write_image(inputs / "4k.jpg", large[:, 1657:-1657])
    copies(space.pair[0], inputs / "many", space.count(1000))
    lengths = space.count(50), space.count(500)
    for frames in lengths:
        with video_writer(inputs / f"{frames}.mp4", 10) as write:
            for frame in range(frames):
                write(np.roll(image[:374], frame, 1))
    cases = {
        "one image, run folder": (space.run(), space.pair[0]),
        "one 4K image with `--focal_px`, ONNX": (
            onnx,
            inputs / "4k.jpg",
            "--focal_px=4156",
            "--same_camera",
        ),
        f"{space.count(1000):,} KITTI PNGs, ONNX": (onnx, inputs / "many"),
        **{f"a video of {n} frames, ONNX": (onnx, inputs / f"{n}.mp4") for n in lengths},
    }
    for what, (model, *rest) in cases.items():
        yield _timed(
            f"`predict`, {what}", "predict", f"--model={model}", f"--out={space.fresh()}", *rest
        )
    loaded = mtdepth.load(onnx)
    calls = {
        "a KITTI image": lambda: loaded.predict(image),
        "a 15-megapixel image": lambda: loaded.predict(large),
        "a KITTI image, file to files": lambda: predict_files(
            loaded, space.pair[:1], inputs / "out"
        ),
    }
    for what, call in calls.items():
        yield f"| From Python, ONNX: {what} | {1e3 * median_s(call, space.count(7)):.0f} ms | | |"


def scaling(space: Workspace) -> Iterator[str]:
    """A list as long as Eigen's, and ten times that."""
    for pairs in space.count(22_600), space.count(226_000):
        root = space.fresh()
        for side, image in zip(("left", "right"), space.pair, strict=True):
            (root / side).mkdir()
            for index in range(pairs):
                (root / side / f"{index:07d}.png").symlink_to(image.resolve())
        (root / "calibration.json").symlink_to(space.stereo / "calibration.json")
        (root / "list.txt").write_text(
            "".join(f"left/{i:07d}.png right/{i:07d}.png\n" for i in range(pairs))
        )
        flags = f"--data={root}", f"--list={root}/list.txt", f"--out={root}/sheet.jpg"
        yield _timed(f"`check`, a list of {pairs:,} pairs", "check", *flags)


def deploying(space: Workspace) -> Iterator[str]:
    """`tiny` in int8 on a drive of made-up motion, at the network's size."""
    image, inputs = to_network_size(mtdepth.read_image(space.pair[0]), 192, 640), space.fresh()
    count, model = space.count(1000), space.export("tiny", "onnx", fixed=True, int8=True)
    with video_writer(inputs / "drive.mp4", 10) as write:
        for number in range(count):
            frame = np.roll(image, number, 1)
            write(frame)
            write_image(inputs / f"frames/{number:04d}.jpg", frame)
    cases: dict[str, list[object]] = {
        f"{count:,} JPEGs": [inputs / "frames"],
        f"a video of {count:,} frames": [inputs / "drive.mp4"],
        "that video with `--steady`": [inputs / "drive.mp4", "--steady"],
    }
    for what, rest in cases.items():
        seconds, peak_mb = command("predict", f"--model={model}", f"--out={space.fresh()}", *rest)
        rate = f"{count / seconds:.0f} a second"
        yield f"| `predict`, `tiny`, {what} | {rate}, {peak_mb:.0f} MB | | |"
    loaded, frames = mtdepth.load(model), [np.roll(image, i, 1) for i in range(space.count(300))]
    for steady in False, True:
        start = time.perf_counter()
        count = sum(1 for _ in loaded.stream(frames, steady=steady))
        rate = f"{count / (time.perf_counter() - start):.0f} a second"
        yield f"| From Python: `stream(steady={steady})` | {rate} | | |"
    flags = f"--model={space.run('tiny')}", f"--data={space.stereo}"
    for suffix in "onnx", "tflite":
        out = f"--out={space.fresh()}/m.{suffix}"
        yield _timed(f"`export --int8`, `tiny`, {suffix}", "export", "--int8", *flags, out)
    page = f"--out={space.fresh()}/report.html"
    yield _timed(f"`report`, `tiny`, {space.count(96)} KITTI PNG pairs", "report", *flags, page)
