"""A bag's topics and messages. Whatever is wrong with the file is a UserError."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mtdepth.errors import UserError, import_extra
from mtdepth.images import find_files

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
_METADATA = "metadata.yaml"  # which makes a folder one ROS 2 bag


def find_bags(path: Path) -> list[Path]:
    """The bag at `path`, or those in a folder of bags."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if path.name == _METADATA:
        return [path.parent]
    if (path / _METADATA).exists() or (path.is_file() and path.suffix in BAG_SUFFIXES):
        return [path]
    files = find_files(path, (*BAG_SUFFIXES, _METADATA)) if path.is_dir() else []
    if not files:
        raise UserError(
            f"{path} is no bag and holds none. Give a .bag, .mcap or .db3 file, or a ROS 2 bag's "
            "folder."
        )
    bags = (file.parent if (file.parent / _METADATA).exists() else file for file in files)
    return list(dict.fromkeys(bags))


class Bag:
    """An open bag. Use `open_bag`."""

    def __init__(self, path: Path, reader: Any) -> None:
        self.path, self._reader = path, reader

    def topics(self, *types: str) -> dict[str, int]:
        """The topics that have messages of these types, such as Image, and their numbers."""
        return {
            name: topic.msgcount
            for name, topic in self._reader.topics.items()
            if topic.msgcount and str(topic.msgtype).rpartition("/")[2] in types
        }

    def unread(self, topic: str) -> Iterator[tuple[float, Callable[[], Any]]]:
        """The time at which each message was recorded, and a function that reads it."""
        with _as_user_error(self.path):
            for connection, time_ns, data in self._reader.messages(
                self._reader.topics[topic].connections
            ):
                yield time_ns / 1e9, functools.partial(self._read, data, connection.msgtype)

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """Each message with the time in its header, or if that is unset, when it was recorded."""
        for recorded_s, read in self.unread(topic):
            message = read()
            stamp = message.header.stamp
            yield stamp.sec + stamp.nanosec / 1e9 or recorded_s, message

    def _read(self, data: bytes, kind: str) -> Any:
        with _as_user_error(self.path):
            return self._reader.deserialize(data, kind)


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    highlevel = import_extra("rosbags.highlevel", "ros")
    typesys = import_extra("rosbags.typesys", "ros")
    with _as_user_error(path):
        # Bags from before ROS 2 Iron do not define their messages. Those read here never changed.
        known = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
        reader = highlevel.AnyReader([path], default_typestore=known)
        reader.open()
    with contextlib.closing(reader):
        yield Bag(path, reader)


@contextlib.contextmanager
def _as_user_error(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except Exception as error:  # each storage and each compression raises its own kinds
        raise UserError(
            f"{path} is truncated, corrupt or not a bag ({' '.join(str(error).split())[:200]}). "
            "Copy it again. If its recording was cut off, mend it with rosbag reindex, ros2 bag "
            "reindex or mcap recover."
        ) from error
