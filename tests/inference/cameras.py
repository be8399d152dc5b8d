"""Network cameras on 127.0.0.1: motion JPEG over HTTP, and H.264 over RTSP; and a stand-in."""

import base64
import contextlib
import http.client
import http.server
import signal
import socketserver
import struct
import threading
import time
import types
from pathlib import Path

import av
import cv2

PASSWORD = "hunter2"


@contextlib.contextmanager
def serve(*connections, interval_s=0.02, file=None):
    """The URL of a stream. Each connection sends its frames and breaks; later ones are refused.

    With `file`, it is the URL of those bytes instead.
    """
    remaining = iter(connections)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            expected = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
            if self.headers["Authorization"] != f"Basic {expected}":
                self.begin(401, {"WWW-Authenticate": 'Basic realm="camera"'})
            elif file is not None:
                self.begin(200, {"Content-Length": len(file)})
                self.wfile.write(file)
            elif (frames := next(remaining, None)) is None:
                self.begin(503, {})
            else:
                self.begin(200, {"Content-Type": "multipart/x-mixed-replace;boundary=next"})
                with contextlib.suppress(ConnectionError):
                    for frame in frames:
                        self.send_frame(frame)

        def begin(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def send_frame(self, frame):
            jpeg = cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()
            head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(interval_s)

        def log_message(self, *arguments):
            pass

    yield from _listening("http", Handler)


@contextlib.contextmanager
def serve_rtsp(frames, frames_per_s=10):
    """The URL of a stream whose packets come over the RTSP connection itself."""
    description = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:1\r\n"
    headers = "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nRange: npt=0-\r\n"

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError, av.FFmpegError):
                while (request := self.rfile.readline()) and not self.answer(request):
                    pass
                self.play()

        def answer(self, request):
            number = http.client.parse_headers(self.rfile)["CSeq"]
            body = description if request.startswith(b"DESCRIBE") else ""
            head = f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\n{headers}Content-Length: {len(body)}"
            self.wfile.write(f"{head}\r\n\r\n{body}".encode())
            return request.startswith(b"PLAY")

        def play(self):
            sink = types.SimpleNamespace(write=self.send_packet)
            with av.open(sink, "w", "rtp", {"rtpflags": "skip_rtcp", "packetsize": "1200"}) as out:
                send_h264(out, frames, frames_per_s)

        def send_packet(self, packet):
            with contextlib.suppress(ConnectionError):
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)

    yield from _listening("rtsp", Handler)


def send_h264(container, frames, frames_per_s):
    """Sooner than their times say."""
    options = {"tune": "zerolatency", "g": "5", "x264-params": "repeat-headers=1"}
    stream = container.add_stream("libx264", frames_per_s, options)
    for number, frame in enumerate(frames):
        if not number:
            stream.height, stream.width = frame.shape[:2]
        container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        time.sleep(0.02)


class Interrupted:
    """As `cv2.VideoCapture`, with a user who ends the command on seeing a recording begin."""

    def __init__(self, frame):
        self.frame, self.is_pressed = frame[..., ::-1].copy(), False
        self.isOpened = self.set = self.release = lambda *arguments: True

    def read(self):
        time.sleep(0.02)
        if not self.is_pressed and any(Path().glob("*/camera-*/times.csv")):
            self.is_pressed = True
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        return True, self.frame


def _listening(scheme, handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{scheme}://admin:{PASSWORD}@127.0.0.1:{server.server_port}/video?key={PASSWORD}"
        finally:
            server.shutdown()
