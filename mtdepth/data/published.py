"""The published lists, by name. They belong to their authors, so they are fetched, not shipped."""

from __future__ import annotations

import hashlib
import logging
from pathlib import Path
from typing import NamedTuple

from mtdepth.data.layouts import cityscapes
from mtdepth.data.lists import Entry, parse_list, read_list
from mtdepth.errors import UserError
from mtdepth.io import limits
from mtdepth.io.files import StrPath, cache_folder, read_text, write_text

log = logging.getLogger(__name__)

_MONODEPTH = (
    "https://raw.githubusercontent.com/mrharicot/monodepth/"
    "b76bee4bd12610b482163871b7ff93e931cb5331/utils/filenames"
)
_MONODEPTH2 = (
    "https://raw.githubusercontent.com/nianticlabs/monodepth2/"
    "b676244e5a1ca55564eb5d16ab521a48f823af31/splits"
)


class PublishedList(NamedTuple):
    url: str
    sha256: str
    faulty: str | None = None  # a frame whose left image is reported faulty


PUBLISHED = {
    "eigen_train": PublishedList(
        f"{_MONODEPTH}/eigen_train_files.txt",
        "5baf510a33fa2f81b97642d86deebc2b6da752cedbcf87f1c741b2f601f16782",
    ),
    "eigen_val": PublishedList(
        f"{_MONODEPTH}/eigen_val_files.txt",
        "f8e938222a019027521bf8bc7933b068aa0cafe6c29d5f796e09da3635ff4785",
    ),
    "eigen_test": PublishedList(
        f"{_MONODEPTH}/eigen_test_files.txt",
        "78b73fe7d2ef9c352b54e6e5dd0578bbbf62257280b3d5bfb1e30bd451a35006",
    ),
    "kitti_train": PublishedList(
        f"{_MONODEPTH}/kitti_train_files.txt",
        "0e2a097283aa3327685300ad0dcdf5e39fd8b5dd37ec7069443af1e0d1281849",
    ),
    "kitti_val": PublishedList(
        f"{_MONODEPTH}/kitti_val_files.txt",
        "7dd36bcfcb465c79776d956a5f223b1e6965cc2be56312a3e9549d4062cd3cff",
    ),
    "kitti_test": PublishedList(
        f"{_MONODEPTH}/kitti_test_files.txt",
        "806ceafbdfd5f106101765684e6445f50585726da738bb1761761a27d499f24b",
    ),
    "kitti2015_test": PublishedList(
        f"{_MONODEPTH}/kitti_stereo_2015_test_files.txt",
        "27ab526be6f85dd894ca281a0f10bedbd15fec36804a88d505be723719e1a958",
    ),
    "cityscapes_train": PublishedList(
        f"{_MONODEPTH}/cityscapes_train_files.txt",
        "9d4f3dbd3385c5dd77b407e2b3dc2d48041c141779b6dc6092815464a98da659",
        faulty=cityscapes.FAULTY_FRAME,
    ),
    "cityscapes_val": PublishedList(
        f"{_MONODEPTH}/cityscapes_val_files.txt",
        "7e8a1decc1e81afac377442daa4ba55170e3d447d5ff646478afde3ed3ad130b",
    ),
    "cityscapes_test": PublishedList(
        f"{_MONODEPTH}/cityscapes_test_files.txt",
        "6d6a492c847ab527a0debdad888530d5beb385ed2dcbfd39e0cc00d7d01f3a58",
    ),
    "eigen_improved_test": PublishedList(
        f"{_MONODEPTH2}/eigen_benchmark/test_files.txt",
        "d56e5e509e6960a01fb93795f85028ac6e4a82ad40e64b6e968988e4db95b9be",
    ),
    "eigen_full_train": PublishedList(
        f"{_MONODEPTH2}/eigen_full/train_files.txt",
        "1b491141d87b7af9e6706609b7ce858c198c3a4ca61d180c7dc90815d5f2a986",
    ),
    "eigen_full_val": PublishedList(
        f"{_MONODEPTH2}/eigen_full/val_files.txt",
        "9c4446772ec58aaa60acbeef0fa6d1e8ef1b346ad4f78272d056d10cf1993af9",
    ),
    "eigen_zhou_train": PublishedList(
        f"{_MONODEPTH2}/eigen_zhou/train_files.txt",
        "00173a231642151c4693274e701ddd4cae7916520a757c7a94eae8e1173f7b0c",
    ),
    "eigen_zhou_val": PublishedList(
        f"{_MONODEPTH2}/eigen_zhou/val_files.txt",
        "64a868b8d2c66c3979a2d74c22ea2e9146850d5b9f5786ed8e5f92201ba1ad04",
    ),
}


def load_list(name_or_path: StrPath, mirror: str | None = None) -> list[Entry]:
    """The entries of a list file or, where there is no such file, of the list of that name."""
    name, path = str(name_or_path), Path(name_or_path).expanduser()
    if path.is_file():
        return read_list(path)
    if name not in PUBLISHED:
        raise UserError(
            f"{name} is neither a list file nor a published list. Check the path, or choose "
            f"from: {', '.join(PUBLISHED)}."
        )
    entries = parse_list(list_text(name, mirror), name)
    if faulty := PUBLISHED[name].faulty:
        log.info("%s leaves out the pair %s, whose left image is reported faulty.", name, faulty)
        return [entry for entry in entries if faulty not in entry.left]
    return entries


def split_lists(split: str) -> list[str]:
    """The names of the lists that make up the split `eigen` or `kitti`."""
    return [f"{split}_{part}" for part in ("train", "val", "test")]


def cached_path(name: str) -> Path:
    return cache_folder() / "lists" / f"{name}.txt"


def list_text(name: str, mirror: str | None) -> str:
    """A list's text, from the user's copy or the cache, or else fetched into the cache."""
    cached = cached_path(name)
    for path in Path("data_lists", cached.name), cached:
        if path.exists():
            return read_copy(name, path)

    from mtdepth.io import transfer

    url = f"{mirror.rstrip('/')}/{cached.name}" if mirror else PUBLISHED[name].url
    by_hand = f"Get {PUBLISHED[name].url} another way, and save it as {cached}"
    text = transfer.fetch(url, limits.LIST_BYTES, by_hand).decode(errors="replace")
    if not (plain := _verified(name, text)):
        raise UserError(f"{url} is not the published {name}: its checksum differs. {by_hand}")
    write_text(cached, plain)
    return plain


def read_copy(name: str, path: Path) -> str:
    if not (plain := _verified(name, read_text(path, limits.LIST_BYTES))):
        raise UserError(
            f"{path} is not the published {name}: its checksum differs. Move it away to have the "
            "original fetched. A list of your own is given by its path."
        )
    return plain


def _verified(name: str, text: str) -> str | None:
    """The text as published, whatever an editor did to its ends; None if it is another text."""
    plain = "\n".join(text.removeprefix("\ufeff").strip().splitlines()) + "\n"
    return plain if hashlib.sha256(plain.encode()).hexdigest() == PUBLISHED[name].sha256 else None
