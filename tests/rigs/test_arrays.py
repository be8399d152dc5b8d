import os
import pickle
import struct
import zlib

import numpy as np
import pytest
import scipy.io

from mtdepth.errors import UserError
from mtdepth.rigs.calibration import read_rigs
from tests.rigs import synthetic as s
from tests.rigs.synthetic import POSE, SIZE, D, K, R, T

D1, D2 = D["pinhole"]
ARRAYS = {"mtxL": K[0], "distL": D1[None], "mtxR": K[1], "distR": D2[None], "R": R, "T": T[:, None]}


def assert_is_the_rig(path, unit=None):
    (rig,) = read_rigs([path], SIZE, unit)
    np.testing.assert_allclose(rig.pose, POSE, atol=1e-7)
    np.testing.assert_allclose([rig.left.matrix, rig.right.matrix], K)
    np.testing.assert_allclose([rig.left.distortion, rig.right.distortion], D["pinhole"])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_npz_is_read_around_its_maps_and_pickles(tmp_path):
    extras = {"map1": np.zeros((240, 320)), "rvecs": np.array([Trap(tmp_path / "ran")])}
    np.savez_compressed(tmp_path / "rig.npz", **ARRAYS, **extras, image_size=SIZE)
    assert_is_the_rig(tmp_path / "rig.npz", "m")
    assert not (tmp_path / "ran").exists()


def test_pickles_are_refused_unloaded(tmp_path):
    np.savez(tmp_path / "rig.npz", calibration=np.array([Trap(tmp_path / "ran")]))
    (tmp_path / "rig.pkl").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    for name in "rig.npz", "rig.pkl":
        with pytest.raises(UserError, match=r"never loaded.*np\.savez"):
            read_rigs([tmp_path / name], SIZE, "m")
    assert not (tmp_path / "ran").exists()


def with_pose_object():
    values = s.matlab(new=True)
    del values["RotationOfCamera2"], values["TranslationOfCamera2"]
    return values | {"PoseCamera2": {"R": R, "Translation": 1000 * T}}


@pytest.mark.parametrize(
    "variables",
    [{"s": s.matlab()}, s.matlab(), {"params": s.matlab(True), "n": 20}, {"s": with_pose_object()}],
    ids=["struct", "fields", "K", "PoseCamera2"],
)
def test_a_matlab_struct(tmp_path, variables):
    scipy.io.savemat(tmp_path / "rig.mat", variables, do_compression=True)
    assert_is_the_rig(tmp_path / "rig.mat")


@pytest.mark.parametrize("variables", [ARRAYS, {"rig": ARRAYS}])
def test_opencvs_matrices_in_a_mat_file(tmp_path, variables):
    scipy.io.savemat(tmp_path / "rig.mat", variables)
    assert_is_the_rig(tmp_path / "rig.mat", "m")


def element(kind, data):
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def mat_file(body, version=b"5.0"):
    return (b"MATLAB " + version + b" MAT-file").ljust(124) + b"\x00\x01IM" + body


def matlab_object():
    """A variable of class 17, as `save` writes an object, whose contents lie elsewhere."""
    opaque, numbers = (element(6, struct.pack("<II", kind, 0)) for kind in (17, 13))
    shape, name, reference = element(5, struct.pack("<ii", 1, 1)), element(1, b""), bytes(4)
    names = b"".join(element(1, text) for text in (b"stereoParams", b"MCOS", b"stereoParameters"))
    return element(14, opaque + names + element(14, numbers + shape + name + element(6, reference)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (mat_file(matlab_object()), r"MATLAB object.*toStruct\(stereoParams\)"),
        (mat_file(b"", b"7.3"), "HDF5.*-v7"),
        (mat_file(element(15, zlib.compress(bytes(70 * 2**20), 1))), "limit of 64 MB"),
        (mat_file(matlab_object())[:-20], "truncated or corrupt"),
        (b"PK\x03\x04", "truncated or corrupt"),
    ],
    ids=["object", "7.3", "oversized", "cut mat", "cut npz"],
)
def test_what_cannot_be_read_is_named(tmp_path, content, cause):
    (tmp_path / "rig").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_rigs([tmp_path / "rig"], SIZE, "m")
