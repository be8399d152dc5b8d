"""Frames from a camera or a stream's URL: always the newest, and again after a break."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.errors import UserError
from mtdepth.io.limits import check_pixels
from mtdepth.io.video import BARE_STREAMS, upright_rgb

log = logging.getLogger(__name__)

SCHEMES = "rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "udp", "rtp", "tcp", "srt"
RECONNECT_S = 30.0  # how long a lost source is tried again, by default
FIRST_FRAME_S = 20.0
SILENCE_S = 5.0  # after which a connection is taken to be broken
RETRY_S = 0.5
_URL = re.compile(r"([a-z][a-z0-9+]+)://(.*)", re.IGNORECASE | re.DOTALL)
_FFMPEG_OPTIONS = {
    "protocol_whitelist": ",".join([*SCHEMES, "tls", "crypto"]),  # a playlist must not name files
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "100000",  # microseconds. By default the first frame waits for 5 s of them
    "fpsprobesize": "0",
}


class LiveFrame(NamedTuple):
    number: int  # among all that arrived, so a gap is a dropped frame
    time_s: float  # since the first
    connection: int  # it goes up by one at each break
    pixels: np.ndarray


class _Arrival(NamedTuple):
    stamp_s: float | None  # on the source's own clock, if it has one
    pixels: Callable[[], np.ndarray]  # converts it to RGB, which a dropped frame is spared


def is_live(source: object) -> bool:
    """Whether it names a camera or a stream. A file or a folder named `0` is not a camera."""
    if isinstance(source, int):
        return True
    if not isinstance(source, str | os.PathLike):
        return False
    text = os.fspath(source)
    if re.fullmatch(r"[0-9]{1,3}", text):
        return isinstance(source, str) and not os.path.lexists(text)
    return bool(_URL.match(text) or re.fullmatch(r"/dev/(video[0-9]+|v4l/.+)", text))


class LiveSource:
    """Iterate over it once. `camera_size` is the (width, height) to ask a camera for.

    Attributes:
        name: For messages. It holds nothing of a URL that may be a password or a key.
        dropped: How many frames were replaced by a newer one before they were asked for.
    """

    def __init__(
        self,
        source: int | str | os.PathLike[str],
        camera_size: tuple[int, int] | None = None,
        reconnect_s: float = RECONNECT_S,
    ) -> None:
        if not reconnect_s >= 0:
            raise UserError(f"--reconnect_s is {reconnect_s}. Give 0 or more seconds, or inf.")
        self._address, self._camera_size, self._reconnect_s = str(source), camera_size, reconnect_s
        self.name, self.dropped = _safe_name(self._address), 0
        self._changed = threading.Condition()
        self._newest: tuple[int, float, int, _Arrival] | None = None
        self._is_stopped = self._has_ended = False
        self._is_file = False  # a URL may be that of a finished video, which can wait for us
        self._error: BaseException | None = None

    def stop(self) -> None:
        """End the iteration. Any thread may call it, and so may a signal's handler."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[LiveFrame]:
        receiver = threading.Thread(target=self._receive, name="mtdepth receiver", daemon=True)
        receiver.start()
        try:
            # Some sources connect, and then send no picture.
            patience_s: float | None = FIRST_FRAME_S
            while newest := self._take(patience_s):
                patience_s = None
                yield LiveFrame(*newest[:3], newest[3].pixels())
        finally:
            self.stop()
            receiver.join(RETRY_S)  # on a silent connection it ends later, by `SILENCE_S`

    def _take(self, patience_s: float | None) -> tuple[int, float, int, _Arrival] | None:
        with self._changed:
            if not self._changed.wait_for(
                lambda: self._newest or self._is_stopped or self._has_ended, patience_s
            ):
                raise self._unreachable(f"nothing in {patience_s:g} s")
            newest, self._newest = self._newest, None
            self._changed.notify_all()
            if self._error and not (newest or self._is_stopped):
                raise self._error
            return None if self._is_stopped else newest

    def _offer(self, frame: tuple[int, float, int, _Arrival]) -> None:
        with self._changed:
            if self._is_file:
                self._changed.wait_for(lambda: not self._newest or self._is_stopped)
            if self._is_stopped:
                return
            self.dropped += self._newest is not None
            self._newest = frame
            self._changed.notify_all()

    def _receive(self) -> None:
        try:
            time_s, last_stamp_s, last_arrival_s = 0.0, None, time.monotonic()
            last_connection = 0
            for number, (connection, arrival) in enumerate(self._across_breaks()):
                now_s = time.monotonic()
                step_s = now_s - last_arrival_s if number else 0.0
                # The network bunches frames up, so the source's clock is better, unless it jumps.
                stamps = last_stamp_s, arrival.stamp_s
                if (
                    connection == last_connection
                    and stamps[0] is not None
                    and stamps[1] is not None
                ):
                    stated_s = stamps[1] - stamps[0]
                    step_s = stated_s if 0 < stated_s < SILENCE_S else step_s
                time_s += step_s
                last_connection, last_stamp_s, last_arrival_s = connection, arrival.stamp_s, now_s
                self._offer((number, time_s, connection, arrival))
        except BaseException as error:
            self._error = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _across_breaks(self) -> Iterator[tuple[int, _Arrival]]:
        """Each frame with the number of its connection, until `stop` or the end of a file."""
        connect = self._from_url if _URL.match(self._address) else self._from_camera
        breaks, lost_s = 0, None  # `lost_s` is when the last break began
        while not self._is_stopped:
            has_frames, cause = False, "it ended"
            try:
                for arrival in connect():
                    if self._is_stopped:
                        return
                    if breaks and not has_frames:
                        log.info("%s is back.", self.name)
                    has_frames = True
                    yield breaks, arrival
                if self._is_file and has_frames:
                    return
            except ConnectionError as error:
                cause = str(error)
            if self._is_stopped:
                return
            if has_frames and self._is_file:
                raise UserError(f"The video at {self.name} broke off ({cause}). Download it first.")
            if has_frames:
                breaks, lost_s = breaks + 1, time.monotonic()
                log.warning("Lost %s (%s). Reconnecting.", self.name, cause)
            if lost_s is None:
                raise self._unreachable(cause)
            if time.monotonic() - lost_s >= self._reconnect_s:
                raise UserError(
                    f"{self.name} did not come back in {self._reconnect_s:g} s ({cause}). Check "
                    "it, or wait longer with --reconnect_s."
                )
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopped, RETRY_S)

    def _from_camera(self) -> Iterator[_Arrival]:
        camera = cv2.VideoCapture(int(self._address) if self._address.isdigit() else self._address)
        try:
            if not camera.isOpened():
                raise ConnectionError("it cannot be opened")
            if self._camera_size:
                camera.set(cv2.CAP_PROP_FRAME_WIDTH, self._camera_size[0])
                camera.set(cv2.CAP_PROP_FRAME_HEIGHT, self._camera_size[1])
            while (frame := camera.read())[0]:
                yield _Arrival(None, functools.partial(cv2.cvtColor, frame[1], cv2.COLOR_BGR2RGB))
        finally:
            camera.release()

    def _from_url(self) -> Iterator[_Arrival]:
        import av
        from av.video.reformatter import VideoReformatter

        converter = VideoReformatter()
        scheme, _, rest = self._address.partition("://")
        try:
            with av.open(
                f"{scheme.lower()}://{rest}",
                container_options=_FFMPEG_OPTIONS,
                timeout=SILENCE_S,
                metadata_errors="replace",
            ) as container:
                stream, kind = container.streams.best("video"), container.format.name
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise ConnectionError("it holds no video in a known codec")
                has_times = kind not in (*BARE_STREAMS, "mpjpeg")
                has_length = (container.size or 0) > 0 and kind not in ("hls", "mpjpeg")
                self._is_file = bool(container.duration) or has_length
                for packet in container.demux(stream):
                    if self._is_stopped:
                        return
                    frames = []
                    with contextlib.suppress(av.InvalidDataError):  # a network loses packets
                        frames = [frame for frame in packet.decode() if not frame.is_corrupt]
                    for frame in frames:
                        check_pixels(frame.width, frame.height, self.name)
                        stamp_s = frame.time if has_times or self._is_file else None
                        yield _Arrival(stamp_s, functools.partial(upright_rgb, frame, converter))
        except av.FFmpegError as error:  # its own text holds the whole URL
            is_silent = isinstance(error, av.ExitError)
            raise ConnectionError("it is silent" if is_silent else error.strerror) from None

    def _unreachable(self, cause: str) -> UserError:
        fix = "Check the address, any password, and that the stream is running."
        if not _URL.match(self._address):
            fix = "Check that it is plugged in, that you may use it, and that no other program is."
        return UserError(f"No video from {self.name} ({cause}). {fix}")


def _safe_name(address: str) -> str:
    """A URL's scheme, host and port. Cameras also take passwords in the path and the query."""
    url = _URL.match(address)
    if not url:
        return f"camera {Path(address).name}"
    scheme = url[1].lower()
    if scheme not in SCHEMES:
        raise UserError(f"A stream cannot be {scheme}://. Give one of: {', '.join(SCHEMES)}.")
    # After a slash, an @ may end a password or be part of one, so no host is safe to show.
    host = re.fullmatch(r"(?:[^/?#]*@)?([\w.:\[\]-]+)(?:[/?#][^@]*)?", url[2])
    return f"{scheme}://{host[1] if host else 'stream'}"
