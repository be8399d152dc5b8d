"""`predict` on a stream from a local server, and on a stand-in for OpenCV's camera."""

import csv
import itertools
import os
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtdepth.errors import UserError
from mtdepth.images import read_depth, write_image
from mtdepth.inference.live import predict_live
from mtdepth.inference.model import Model
from mtdepth.inference.predict import predict_files
from mtdepth.io.live import LiveSource, is_live
from mtdepth.io.video import Video, recording_writer, video_writer
from tests.inference.cameras import PASSWORD, send_h264, serve, serve_rtsp
from tests.inference.test_model import Oracle, wall
from tests.support import MTDEPTH, ROOT

ONNX = ROOT / "tests/fixtures/format1/model.onnx"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mtdepth.io.live.RETRY_S", 0.05)


class Slow(Oracle):
    def __call__(self, images):
        time.sleep(0.1)
        return super().__call__(images)


def grey(metres):
    return np.full((128, 384, 3), metres, np.uint8)


def record(url, backend=None, **keywords):
    """Until the stream is lost."""
    with pytest.raises(UserError, match=r"did not come back.*results so far are kept"):
        predict_live(
            Model(backend or Oracle()), LiveSource(url, reconnect_s=0.1), "out", **keywords
        )


def depths():
    return {int(path.name[:6]): read_depth(path)[0, 0] for path in Path().glob("out/*/*.depth.png")}


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def test_a_slow_model_gets_the_newest_frames_and_its_preview_plays_at_real_speed():
    with serve(map(grey, range(10, 50))) as url:
        record(url, Slow())
    found = depths()
    assert all(metres == 10 + number for number, metres in found.items())
    assert 39 in found and len(found) < 40
    with next(Path("out").glob("*/times.csv")).open() as file:
        times_s = {int(row["frame"]): float(row["time_s"]) for row in csv.DictReader(file)}
    assert list(times_s) == sorted(found)
    preview = Video(next(Path("out").glob("*.preview.mp4")))
    expected_s = np.array(list(times_s.values()))
    assert preview.times_s == pytest.approx(expected_s - expected_s[0], abs=0.02)


def test_it_reconnects_and_says_so_and_never_shows_the_password(cli):
    with serve([grey(10)] * 5, [grey(20)] * 5) as url:
        status, output = cli._run(
            ["predict", url], {"model": ONNX, "out": "out", "reconnect_s": 0.1}
        )
    assert status == 1 and output.count("error: ") == 1 and "is back" in output
    taken = len(list(Video(next(Path("out").glob("*.preview.mp4")))))
    assert f"Took {taken} frames, and dropped {10 - taken} " in output
    written = b"".join(os.fsencode(path) + data for path, data in contents().items())
    assert PASSWORD not in output and PASSWORD.encode() not in written


def test_a_break_is_a_new_connection():
    with serve([grey(10)] * 4, [grey(20)] * 4) as url, pytest.raises(UserError, match="come back"):
        seen = set()
        for frame in LiveSource(url, reconnect_s=0.1):
            seen.add((frame.connection, int(frame.pixels[0, 0, 0])))
    assert seen == {(0, 10), (1, 20)}


def test_steadiness_starts_anew_after_a_break():
    found_m = []
    with serve(map(grey, [50, 52] * 8), [grey(51)] * 8) as url, pytest.raises(UserError):
        for result in Model(Oracle()).stream(url, steady=True, reconnect_s=0.1):
            if result.image[0, 0, 0] == 51:
                found_m.append(result.depth_m[64, 192])
    assert found_m[0] == pytest.approx(51, rel=1e-5)


def test_nothing_later_replaces_or_removes_a_recording(monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *arguments: "_now")
    with serve([grey(10)] * 3) as url:
        record(url)
        before = contents()
    (stem,) = {path.parent.name for path in before if path.suffix == ".png"}
    monkeypatch.setattr("mtdepth.io.live._safe_name", lambda address: stem.removesuffix("_now"))
    with serve([grey(20)] * 3) as url:
        record(url)
    write_image(Path("a.png"), wall())
    predict_files(Model(Oracle()), ["a.png"], "out")
    with video_writer(Path(f"{stem}.mp4"), 10) as write:
        write(wall())
    with pytest.raises(UserError, match="would be replaced"):
        predict_files(Model(Oracle()), [f"{stem}.mp4"], "out")
    assert before.items() < contents().items() and Path(f"out/{stem}~2.preview.mp4").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_a_playable_file_and_every_result(number):
    with serve(itertools.repeat(grey(50))) as url:
        command = [*MTDEPTH, "predict", f"--model={ONNX}", "--out=out", "--steady", url]
        with subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while process.poll() is None and len(list(Path().glob("out/*/*.labels.png"))) < 3:
                time.sleep(0.02)
            process.send_signal(number)
            output = process.communicate(timeout=60)[1]
    assert process.returncode == 0, output
    frames = len(list(Video(next(Path("out").glob("*.preview.mp4")))))
    assert frames == len(list(Path().glob("out/*/*.labels.png"))) >= 3
    assert not list(Path().rglob(".partial-*"))


def test_a_recording_plays_even_if_it_is_never_closed():
    with recording_writer(Path("growing.mp4")) as append:
        for number in range(35):
            append(grey(number), number / 10)
        Path("killed.mp4").write_bytes(Path("growing.mp4").read_bytes())
    assert 20 <= len(list(Video(Path("killed.mp4")))) < len(list(Video(Path("growing.mp4")))) == 35


def test_the_url_of_a_finished_video_gives_every_frame_once():
    with video_writer(Path("drive.mp4"), 10) as write:
        for metres in range(20, 100, 10):
            write(grey(metres))
    with serve(file=Path("drive.mp4").read_bytes()) as url:
        assert predict_live(Model(Slow()), LiveSource(url), "out") == 8
    assert [metres for _, metres in sorted(depths().items())] == pytest.approx(
        range(20, 100, 10), abs=2
    )


def test_h264_over_udp_is_joined_part_way_and_keeps_its_own_clock():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"udp://127.0.0.1:{probe.getsockname()[1]}"
    done = threading.Event()

    def send():
        with av.open(f"{url}?pkt_size=188", "w", "mpegts") as container:
            send_h264(container, (grey(70) for _ in iter(done.is_set, True)), 5)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        frames = list(itertools.islice(LiveSource(f"{url}?localaddr=127.0.0.1"), 4))
    finally:
        done.set()
        sender.join()
    assert all(abs(frame.pixels.mean() - 70) < 3 for frame in frames)
    assert [frame.time_s for frame in frames] == pytest.approx([x.number / 5 for x in frames])


def test_an_rtsp_camera_is_streamed_from_python_and_reconnects():
    with serve_rtsp([grey(70)] * 15) as url:
        source, frames = LiveSource(url), []
        for frame in source:
            frames.append(frame)
            if frame.connection:
                source.stop()
        assert frames[-2].time_s == pytest.approx(frames[-2].number / 10, abs=0.15)
        result = next(Model(Oracle()).stream(url, steady=True, reconnect_s=0))
    assert result.depth_m[64, 192] == pytest.approx(70, abs=3)


def test_a_source_that_never_gives_a_frame_is_one_error_and_writes_nothing(cli, monkeypatch):
    def refused(*inputs):
        message = cli.refused("predict", *inputs, model=ONNX, out="out")
        assert PASSWORD not in message and not Path("out").exists()
        return message

    with serve() as url:
        assert "401" in refused(url.replace("admin", "guest"))
        assert "only input" in refused(url, "a.png")
        assert "Give one of: rtsp" in refused(url.replace("http", "htp"))
        assert "0 or more" in refused(url, "--reconnect_s=-1")
    assert "refused" in refused(url.replace("http", "rtsp"))
    with serve(file=b"<html>Log in</html>") as url:
        assert "No video from http://127.0.0.1" in refused(url)
    monkeypatch.setattr("mtdepth.io.live.SILENCE_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert "silent" in refused(f"http://127.0.0.1:{mute.getsockname()[1]}")


@given(st.text("@:/?#&=%a.", max_size=6), st.sampled_from(["u:{}@cam/", "cam/{}", "cam?p={}"]))
def test_no_part_of_a_password_is_in_a_name(marks, form):
    name = LiveSource("rtsp://" + form.format(f"XX{marks}XX")).name
    assert name in ("rtsp://cam", "rtsp://stream")


def test_a_file_named_as_a_camera_is_a_file():
    assert is_live("0") and is_live(0) and is_live("/dev/video0") and is_live("RTSP://camera")
    Path("0").mkdir()
    assert not any(map(is_live, ["0", "0.png", Path("1"), "C://frames", "video0"]))


@pytest.mark.parametrize(("given", "opened"), [(0, 0), ("2", 2), ("/dev/video1", "/dev/video1")])
def test_a_camera_is_asked_for_the_training_size_and_released(monkeypatch, given, opened):
    calls = []

    class Capture:
        def __init__(self, source):
            calls.append(source)
            self.isOpened, self.set = lambda: True, lambda name, value: calls.append(value)
            self.release = released.set

        def read(self):
            time.sleep(0.005)
            return True, wall(metres=7)[..., ::-1].copy()

    released = threading.Event()
    monkeypatch.setattr("cv2.VideoCapture", Capture)
    results = Model(Oracle()).stream(given)
    assert next(results).depth_m[0, 0] == pytest.approx(7)
    results.close()
    assert calls == [opened, 384, 128] and released.wait(10)
