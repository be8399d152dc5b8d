import os
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from mtdepth.errors import UserError
from mtdepth.io.video import Video, video_writer

TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 255, (16, 80, 3), np.uint8), (400, 80))
FRAMES = [np.ascontiguousarray(TEXTURE[:, 3 * i : 3 * i + 128]) for i in range(60)]
CONTAINERS = {  # a name, its codec and its container's options
    "index last.mp4": ("libx264", {}),
    "index first.mp4": ("libx264", {"movflags": "faststart"}),
    "fragments.mp4": ("libx264", {"movflags": "frag_keyframe+empty_moov"}),
    "mjpeg.mov": ("mjpeg", {"movflags": "faststart"}),
    "mpeg4.avi": ("mpeg4", {}),
    "mjpeg.avi": ("mjpeg", {}),
    "h264.avi": ("libx264", {}),
    "h264.mkv": ("libx264", {}),
    "live.mkv": ("libx264", {"live": "1"}),
    "vp8.webm": ("libvpx", {}),
    "mpeg2.mpg": ("mpeg2video", {}),
}


def encode(path, ticks=range(60), rotation=0):
    """FRAMES, shown at `ticks` thirtieths of a second, with a keyframe at least every 20."""
    codec, options = CONTAINERS[path.name]
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream(codec, 30, width=128, height=80, gop_size=20)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels, tick in zip(FRAMES, ticks, strict=False):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = tick, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbers(frames):
    """Which of FRAMES each frame shows."""
    references = np.array(FRAMES, np.int16)[:, ::4, ::4]
    return [abs(references - frame[::4, ::4]).sum(axis=(1, 2, 3)).argmin() for frame in frames]


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_whole_video_is_read_and_a_cut_one_refused(tmp_path, name):
    path = encode(tmp_path / name)
    video = Video(path)
    assert (video.stated_frames, video.frames_per_s) == (60, 30)
    assert numbers(video) == list(range(60))
    assert [round(frame.time_s * 30) for frame in video.frames()] == list(range(60))
    whole = path.read_bytes()
    for share in 0.91, 0.5, 0:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(UserError, match="truncated"):
            list(Video(path))


@pytest.mark.parametrize("name", ["index first.mp4", "mjpeg.avi", "h264.mkv"])
def test_a_cut_between_two_frames_is_refused(tmp_path, name):
    path = encode(tmp_path / name)
    with av.open(path) as container:
        last = list(container.demux(video=0))[55]
    path.write_bytes(path.read_bytes()[: last.pos + last.size])
    with pytest.raises(UserError, match="truncated"):
        Video(path)


@pytest.mark.parametrize("name", ["index last.mp4", "mjpeg.avi", "h264.mkv", "vp8.webm"])
def test_a_variable_rate_is_healthy_and_keeps_its_times(tmp_path, name):
    ticks = [*range(20), *range(20, 140, 3)]
    video = Video(encode(tmp_path / name, ticks))
    assert [round(frame.time_s * 30) for frame in video.frames()] == ticks
    assert video.frames_per_s == pytest.approx(30 * 59 / 137, 0.01)


@pytest.mark.parametrize(("name", "first"), [("trimmed.mp4", 15), ("trimmed.mkv", 20)])
def test_a_video_trimmed_without_encoding_is_healthy(tmp_path, name, first):
    """An MP4 hides the frames before its start. A Matroska file starts at its next keyframe."""
    whole = encode(tmp_path / "index last.mp4")
    with av.open(whole) as source, av.open(tmp_path / name, "w") as trimmed:
        stream = trimmed.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        for packet in packets if name.endswith(".mp4") else packets[15:]:
            shift = int(Fraction(15, 30) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            trimmed.mux(packet)
    video = Video(tmp_path / name)
    assert numbers(video) == list(range(first, 60))
    assert video.stated_frames == 60 - first


@pytest.mark.parametrize(("degrees", "quarter_turns"), [(90, 1), (180, 2), (-90, 3)])
def test_a_phones_video_is_turned_upright(tmp_path, degrees, quarter_turns):
    (frame,) = Video(encode(tmp_path / "index last.mp4", [0], degrees))
    assert abs(frame - np.rot90(FRAMES[0], quarter_turns).astype(int)).mean() < 15


@pytest.mark.parametrize("rate", [119.873, 30000 / 1001, 0.5])
def test_a_preview_plays_in_a_browser(tmp_path, rate):
    path = tmp_path / os.fsdecode(b"caf\xe9: 1") / os.fsdecode(b"stra\xdfe.mp4")
    with video_writer(path, rate) as write:
        for _ in range(3):
            write(np.full((33, 47, 3), (200, 60, 20), np.uint8))
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    video = Video(path)
    assert video.frames_per_s == pytest.approx(rate, 1e-6)
    frames = np.array(list(video))
    assert frames.shape == (3, 34, 48, 3)
    assert abs(frames - (200, 60, 20)).max() <= 4


@pytest.mark.parametrize("missing_bytes", [10, 5000])
def test_a_full_disk_is_an_error_and_leaves_nothing(tmp_path, missing_bytes):
    resource = pytest.importorskip("resource")

    def record(path):
        with video_writer(path, 30) as write:
            for frame in FRAMES:
                write(frame)

    record(tmp_path / "whole.mp4")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (tmp_path / "whole.mp4").stat().st_size - missing_bytes
    with pytest.raises(OSError, match="File too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
            record(tmp_path / "cut.mp4")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert [path.name for path in tmp_path.iterdir()] == ["whole.mp4"]


def test_importing_does_not_load_ffmpeg():
    code = "import sys, mtdepth.io.video; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
