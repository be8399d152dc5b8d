"""NumPy's .npz and MATLAB's .mat files as documents. Nothing in them is ever unpickled."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np

from mtdepth.errors import UserError
from mtdepth.rigs import matlab
from mtdepth.rigs.documents import Document, flatten

NPZ_BYTES = 512 * 2**20  # it may also hold rectification maps, which are not read
NPZ_ARRAYS = 10_000
MAT_BYTES = 64 * 2**20  # once unpacked; it is read whole
_SMALL_ARRAY_BYTES = 4096
_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15

_SAVEZ = "np.savez('rig.npz', K1=K1, D1=D1, K2=K2, D2=D2, R=R, T=T), or K and D for one camera"
_TO_STRUCT = "s = toStruct(stereoParams); save('rig.mat', 's', '-v7') % or of cameraParams"


def read_binary(path: Path) -> Document | None:
    """The file's small arrays by name, or None if it is not one of the binary formats."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"PK"):
        return _read_npz(path)
    if start.startswith(b"MATLAB "):
        return _read_mat(path, start)
    if start.startswith((b"\x93NUMPY", b"\x80")):
        raise UserError(
            f"{path} is a pickle or a single array. Pickles are never loaded, since they can run "
            f"code. Save the matrices by name: {_SAVEZ}."
        )
    return None


def _read_npz(path: Path) -> Document:
    _check_bytes(path, path.stat().st_size, NPZ_BYTES)
    arrays, pickled = {}, []
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist()[:NPZ_ARRAYS]:
                name = member.filename.removesuffix(".npy")
                if name == member.filename or member.file_size > _SMALL_ARRAY_BYTES:
                    continue
                data = archive.read(member)
                if b"'|O'" in data.partition(b"\n")[0]:  # the header's type for Python objects
                    pickled.append(name)
                else:
                    arrays[name] = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # a damaged archive raises a dozen kinds
        raise _damaged(path, error) from error
    if pickled and not any(array.shape == (3, 3) for array in arrays.values()):
        raise UserError(
            f"{path} holds {pickled[0]} as a pickle, which is never loaded, since it can run code. "
            f"Save plain arrays: {_SAVEZ}."
        )
    return Document(path, flatten(arrays))


def _read_mat(path: Path, start: bytes) -> Document:
    import scipy.io

    if start.startswith(b"MATLAB 7.3"):
        raise UserError(f"{path} is in MATLAB's HDF5 format. In MATLAB, run: {_TO_STRUCT}")
    _check_bytes(path, path.stat().st_size, MAT_BYTES)
    data = path.read_bytes()
    try:
        _check_bytes(path, _unpacked_bytes(data), MAT_BYTES)
        content = scipy.io.loadmat(io.BytesIO(data), simplify_cells=True)
    except UserError:
        raise
    except Exception as error:  # likewise
        raise _damaged(path, error) from error
    variables = {name: value for name, value in content.items() if not name.startswith("__")}
    values = list(variables.values())
    # The fields of a lone struct count as variables.
    fields = values[0] if len(values) == 1 and isinstance(values[0], dict) else variables
    entries = list(flatten(fields))
    # MATLAB keeps the contents of objects in a workspace of its own, in an undocumented form.
    has_objects = "__function_workspace__" in content or any(
        isinstance(value, scipy.io.matlab.MatlabOpaque) for value in values
    )
    document = Document(path, entries)
    has_matrices = sum(len(words) == 9 for _, words in entries) >= 3  # two lenses and R
    if has_objects and not (has_matrices or matlab.is_struct(document)):
        raise UserError(
            f"{path} holds a MATLAB object, which only MATLAB can open. Load it there, and run: "
            f"{_TO_STRUCT}"
        )
    return document


def _unpacked_bytes(data: bytes) -> int:
    """The size of a .mat file's variables, counted until it is past the limit."""
    tag = struct.Struct("<II" if data[126:128] == b"IM" else ">II")
    total, position = 0, _MAT_HEADER_BYTES
    while position + tag.size <= len(data) and total <= MAT_BYTES:
        kind, length = tag.unpack_from(data, position)
        position += tag.size
        if length == 0:
            raise ValueError("a variable is empty")
        if kind == _MAT_COMPRESSED:
            packed = data[position : position + length]
            total += len(zlib.decompressobj().decompress(packed, MAT_BYTES + 1))
        position += length
    return total


def _check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds more than the limit of {limit // 2**20} MB for such a file. Save the "
            "calibration alone."
        )


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(f"{path} is truncated or corrupt ({str(error)[:80]}). Copy it again.")
