"""A local HTTP server that stands in for the hosts of the lists and of KITTI."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mtdepth.data.published import PUBLISHED


class Mirror(ThreadingHTTPServer):
    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.monkeypatch = monkeypatch
        self.files = {}
        self.gets = []  # (path, first byte asked for)
        self.cuts = {}  # path: the bytes to send before hanging up, for each next request
        self.ranges = True
        self.online = True

    def publish(self, name, text, at=None):
        """Make `text` the published list of that name."""
        self.files[at or f"/{name}.txt"] = text.encode()
        sha256 = hashlib.sha256(text.encode()).hexdigest()
        self.monkeypatch.setitem(PUBLISHED, name, PUBLISHED[name]._replace(sha256=sha256))

    def verify_request(self, request, client_address):
        return self.online


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(0)

    def do_GET(self):
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        self.server.gets.append((self.path, start))
        body = self.answer(start if self.server.ranges else 0)
        cuts = self.server.cuts.get(self.path)
        self.wfile.write(body[: cuts.pop(0)] if cuts else body)

    def answer(self, start):
        if self.path not in self.server.files:
            self.send_error(404)
            return b""
        data = self.server.files[self.path]
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        return data[start:]

    def log_message(self, *arguments):
        pass


def serve(tmp_path, monkeypatch):
    """A fixture's body: an empty folder and cache, and every default address led to a `Mirror`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MTDEPTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mirror(monkeypatch) as server:
        monkeypatch.setattr("mtdepth.download.kitti.KITTI_URL", server.url)
        for name, published in PUBLISHED.items():
            monkeypatch.setitem(PUBLISHED, name, published._replace(url=f"{server.url}/{name}.txt"))
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
