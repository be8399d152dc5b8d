"""HTTP downloads that resume. Each takes `fix`, the advice that ends its error messages."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path

import requests

from mtdepth.errors import UserError

_TIMEOUT_S = 5, 60  # to connect, and between bytes
_CHUNK_BYTES = 2**16


def fetch(url: str, limit_bytes: int, fix: str) -> bytes:
    """A small file's content."""
    data = bytearray()
    with _request("GET", url, fix) as response:
        for chunk in response.iter_content(_CHUNK_BYTES):
            data += chunk
            if len(data) > limit_bytes:
                raise UserError(f"{url} is over the limit of {limit_bytes // 2**20} MB. {fix}")
    return bytes(data)


def remote_size(url: str, fix: str) -> int:
    """A file's length in bytes, without downloading it."""
    with _request("HEAD", url, fix) as response:
        length = response.headers.get("Content-Length", "")
    if not length.isdecimal() or not int(length):
        raise UserError(f"The server does not give the size of {url}. {fix}")
    return int(length)


def bytes_held(path: Path, size: int) -> int:
    """How much of a download of `size` bytes is in `path`. A longer file is not its start."""
    held = path.stat().st_size if path.exists() else 0
    return held if held <= size else 0


def resume(url: str, path: Path, size: int, report: Callable[[int], object], fix: str) -> None:
    """Complete `path` to the `size` bytes at `url`, telling `report` its length as it grows.

    A cut connection is opened again for as long as each attempt gets further.
    """
    while (held := bytes_held(path, size)) < size:
        try:
            _extend(url, path, held, size, report, fix)
        except UserError:
            if bytes_held(path, size) <= held:
                raise


def _extend(
    url: str, path: Path, held: int, size: int, report: Callable[[int], object], fix: str
) -> None:
    with _request("GET", url, fix, start=held) as response:
        # A server may ignore Range, and send the whole file.
        resumed = held and response.status_code == HTTPStatus.PARTIAL_CONTENT
        with path.open("ab" if resumed else "wb") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                file.write(chunk)
                report(file.tell())
                if file.tell() > size:
                    break
    if (length := path.stat().st_size) != size:
        raise UserError(f"{url} gave {length:,} bytes, and {size:,} were announced. {fix}")


@contextlib.contextmanager
def _request(method: str, url: str, fix: str, start: int = 0) -> Iterator[requests.Response]:
    # Lengths and ranges must count the file's own bytes, not those of a compressed stream.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    cause = "the server cannot be reached"
    try:
        with requests.request(
            method, url, headers=headers, stream=True, timeout=_TIMEOUT_S
        ) as response:
            cause = f"the server answers {response.status_code} {response.reason}"
            response.raise_for_status()
            cause = "the connection was cut"
            yield response
    except (requests.RequestException, ValueError) as error:
        if isinstance(error, ValueError):
            cause = "that is not an http:// or https:// address, so check --mirror"
        elif isinstance(error, requests.exceptions.SSLError):
            cause = "the secure connection failed (REQUESTS_CA_BUNDLE names a proxy's certificate)"
        raise UserError(f"Could not download {url}: {cause}. {fix}") from error
