"""Reading and writing video, one RGB frame at a time. PyAV is imported only once it is needed."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import cv2
import numpy as np

from mtdepth.errors import UserError
from mtdepth.io.files import atomic
from mtdepth.io.limits import check_pixels

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

VIDEO_SUFFIXES = (
    *(".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg"),
    *(".3gp", ".asf", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".mjpeg", ".mjpg", ".mts"),
    *(".mxf", ".ogv", ".ts", ".vob", ".wmv", ".y4m"),
)
BARE_STREAMS = ("h264", "hevc", "mjpeg", "jpeg_pipe")  # FFmpeg's formats that have no container
_UNKNOWN_RATE = 30.0  # frames a second
_BT_601 = 6  # FFmpeg's number for the matrix between RGB and YUV that we write with
# "veryfast" takes four times as long, and longer than a small network, to save a third of the size.
_H264 = {"crf": "20", "preset": "ultrafast"}


class Frame(NamedTuple):
    time_s: float  # since the video's first frame
    pixels: Callable[
        [], np.ndarray
    ]  # converts it to upright uint8 RGB; call it on the reading thread


class Video:
    """A video file. Iterate over it for its frames, as upright uint8 RGB.

    Opening it reads its packets without decoding them, which refuses nearly every file that was
    cut short. Damage inside a frame shows only when that frame is reached. Both are a UserError.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with _ffmpeg_errors() as errors, self._open() as (container, stream):
            check_pixels(stream.codec_context.width, stream.codec_context.height, path)
            stated_rate = float(stream.average_rate or stream.guessed_rate or _UNKNOWN_RATE)
            cut_short = _header_promises_more(container, stream, path.stat().st_size)
            self._format = container.format.name
            times_s = self._packet_times_s(container, stream, stated_rate)
        if self._format == "mpeg":
            # It states no length, and joining its packets into frames hides an incomplete one.
            with self._open(fflags="+noparse+nofillin") as (container, _):
                cut_short = any(packet.is_corrupt for packet in container.demux())
        # Matroska's reader reports a cut only in its log.
        if cut_short or any("ended prematurely" in message for _, _, message in errors):
            raise self._damaged("the file ends before the video does")
        if not times_s:
            raise self._damaged("it holds no frames")
        self.start_s = min(times_s)  # of the first frame, on the file's own clock
        self.times_s = np.sort(times_s) - self.start_s  # of each frame, since the first
        self.has_times = self._format not in BARE_STREAMS  # otherwise they are a guess
        self.stated_frames = len(times_s)
        self.frames_per_s = _mean_rate(self.times_s, stated_rate)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (frame.pixels() for frame in self.frames())

    def frames(self) -> Iterator[Frame]:
        """Each frame with its time. One whose pixels are never asked for costs less."""
        from av.video.reformatter import VideoReformatter

        converter = VideoReformatter()
        count = 0
        with self._open() as (container, stream):
            for packet in _from_first_keyframe(container, stream):
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise self._damaged(f"frame {count} is damaged")
                    check_pixels(frame.width, frame.height, self.path)
                    if self._format == "avi" or frame.pts is None:
                        time_s = float(self.times_s[min(count, self.stated_frames - 1)])
                    else:
                        time_s = frame.time - self.start_s
                    count += 1
                    yield Frame(time_s, functools.partial(upright_rgb, frame, converter))
        if not count:
            raise self._damaged("none of its frames can be decoded")

    @contextlib.contextmanager
    def _open(self, **options: str) -> Iterator[tuple[InputContainer, VideoStream]]:
        import av

        if not self.path.is_file():
            raise UserError(f"{self.path} does not exist. Check the path.")
        # A playlist under a video's name must not lead to the network.
        options["protocol_whitelist"] = "file"
        try:
            name = str(self.path.resolve())
            with av.open(name, container_options=options, metadata_errors="replace") as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise self._damaged("it holds no video in a known codec")
                yield container, stream
        except PermissionError:
            raise
        except av.FFmpegError as error:
            raise self._damaged(str(error.strerror)) from error

    def _packet_times_s(
        self, container: InputContainer, stream: VideoStream, stated_rate: float
    ) -> list[float]:
        """The times of the frames that a player shows, in the order in which they are stored."""
        times_s: list[float] = []
        for packet in _from_first_keyframe(container, stream):
            if packet.is_corrupt:
                raise self._damaged(f"frame {len(times_s)} is incomplete")
            # A video trimmed without re-encoding keeps frames that only serve to decode others.
            if packet.is_discard or not packet.size:
                continue
            # AVI stores only the order of decoding.
            stamp = packet.dts if self._format == "avi" else packet.pts
            if stamp is not None:
                times_s.append(float(stamp * packet.time_base))
            else:
                times_s.append(times_s[-1] + 1 / stated_rate if times_s else 0.0)
        return times_s

    def _damaged(self, evidence: str) -> UserError:
        return UserError(
            f"{self.path} is truncated, corrupt or not a video ({evidence}). Copy it again, or "
            "re-encode what is left of it."
        )


def _from_first_keyframe(container: InputContainer, stream: VideoStream) -> Iterator[Packet]:
    """The stream's packets, less any at the start whose reference frames were trimmed away."""
    return itertools.dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))


def _header_promises_more(container: InputContainer, stream: VideoStream, size: int) -> bool:
    """Whether the header or the index describes more than the file's `size` in bytes."""
    if container.format.name == "avi":
        # FFmpeg scales an AVI's duration, in frames, by the share of its bytes that are there.
        return (stream.duration or 0) < stream.frames
    return any(entry.pos + entry.size > size for entry in stream.index_entries)


def _mean_rate(times_s: np.ndarray, stated_rate: float) -> float:
    """The header's rate, which is exact for a steady video, unless the times contradict it."""
    intervals, span_s = len(times_s) - 1, float(times_s[-1])
    if span_s == 0 or abs(span_s * stated_rate - intervals) < 0.5:
        return stated_rate
    return intervals / span_s


def upright_rgb(frame: VideoFrame, converter: VideoReformatter) -> np.ndarray:
    pixels = converter.reformat(frame, format="rgb24").to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


@contextlib.contextmanager
def _ffmpeg_errors() -> Iterator[list[tuple[int, str, str]]]:
    """The level, source and text of each error that FFmpeg logs on this thread in the block."""
    import av.logging

    level, skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as errors:
            yield errors
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skip_repeated)


@contextlib.contextmanager
def video_writer(path: Path, frames_per_s: float) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends an RGB frame to an MP4, which appears once the block ends.

    It is H.264 in yuv420p, as browsers need, so an odd last row or column is repeated. A failure
    to write, as on a full disk, is an OSError and leaves no file.
    """
    rate, ticks = Fraction(frames_per_s).limit_denominator(10_000), itertools.count()
    with atomic(path) as partial, _Mp4(partial, rate, 1 / rate, {"movflags": "faststart"}) as mp4:
        yield lambda pixels: mp4.append(pixels, next(ticks))


@contextlib.contextmanager
def recording_writer(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """As `video_writer`, for frames that each have a time in seconds and cannot be had again.

    The file grows in place, a second at a time. So it plays, however the process ends.
    """
    growing = {"movflags": "empty_moov", "frag_duration": "1000000", "flush_packets": "1"}
    with _Mp4(path, Fraction(_UNKNOWN_RATE), Fraction(1, 1000), growing, tune="zerolatency") as mp4:
        yield lambda pixels, time_s: mp4.append(pixels, round(1000 * time_s))


class _Mp4:
    """Times are whole numbers of `tick_s`. `options` are for the container, and `more` for x264."""

    def __init__(
        self, path: Path, rate: Fraction, tick_s: Fraction, options: dict[str, str], **more: str
    ) -> None:
        import av

        self._container = av.open(str(path.absolute()), "w", "mp4", container_options=options)
        self._stream = self._container.add_stream("libx264", rate, _H264 | more)
        self._stream.pix_fmt = "yuv420p"
        self._stream.codec_context.colorspace = _BT_601
        self._stream.codec_context.time_base = tick_s
        self._last_tick = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._container:
            if self._last_tick >= 0:
                self._container.mux(self._stream.encode(None))

    def append(self, pixels: np.ndarray, tick: int) -> None:
        import av

        height, width = pixels.shape[:2]
        if height % 2 or width % 2:
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        planes = cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420)  # faster than FFmpeg's own
        frame = av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), "yuv420p")
        if self._last_tick < 0:
            self._stream.width, self._stream.height = frame.width, frame.height
        frame.pts = self._last_tick = max(tick, self._last_tick + 1)
        self._container.mux(self._stream.encode(frame))
