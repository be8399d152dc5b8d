import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from mtdepth.cli.main import main
from mtdepth.demo.drive import CarAhead, weaving_path, write_drive
from mtdepth.demo.street import write_street
from tests import layouts
from tests.support import CAMERA, TINY

os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # the tests are the same beside a GPU
# Tiny networks spend their time compiling, not running.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# Importing OpenVINO would otherwise report to its makers.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTDEPTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("MTDEPTH_DATA"):
        pytest.skip("MTDEPTH_DATA does not name the real sample data")
    return Path(os.environ["MTDEPTH_DATA"]).resolve()


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """A stereo folder of 12 synthetic pairs with labels/ and depth/. Copy it before changing it."""
    return write_street(tmp_path_factory.mktemp("street"), range(12), CAMERA)


@pytest.fixture(scope="session")
def unseen(tmp_path_factory):
    return write_street(tmp_path_factory.mktemp("unseen"), range(100, 104), CAMERA)


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """A video folder of one drive of 12 frames, behind a car. Copy it before changing it."""
    folder, poses = tmp_path_factory.mktemp("video"), weaving_path([1] * 11)
    return write_drive(folder, "a", 1, poses, CAMERA, car_ahead=CarAhead(12, 10))


@pytest.fixture
def own_street(street, tmp_path):
    return Path(shutil.copytree(street, tmp_path / "street"))


@pytest.fixture(scope="session")
def run(street, tmp_path_factory):
    """A tiny finished run of `fast` on `street`."""
    out = tmp_path_factory.mktemp("runs") / "tiny"
    assert main(["train", f"--data={street}", f"--out={out}", *TINY, "--steps=30"]) == 0
    return out


@pytest.fixture(scope="session")
def kitti(tmp_path_factory):
    return layouts.kitti_raw(tmp_path_factory.mktemp("kitti"))


@pytest.fixture(scope="session")
def kitti2015(tmp_path_factory):
    return layouts.kitti2015(tmp_path_factory.mktemp("kitti2015"))


@pytest.fixture(scope="session")
def cityscapes(tmp_path_factory):
    return layouts.cityscapes(tmp_path_factory.mktemp("cityscapes"))


@pytest.fixture
def eager():
    """For runs of a few steps, which are over before their graph would have been compiled."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.fixture
def cli(capfd):
    return Command(capfd)


class Command:
    """`mtdepth`, in this process. Flags may be given as keywords."""

    def __init__(self, capfd):
        self.capfd = capfd

    def _run(self, arguments, flags):
        self.capfd.readouterr()
        status = main([*map(str, arguments), *(f"--{k}={v}" for k, v in flags.items())])
        return status, "".join(self.capfd.readouterr())

    def __call__(self, *arguments, **flags):
        status, output = self._run(arguments, flags)
        assert status == 0, output
        return output

    def refused(self, *arguments, **flags):
        """The one error message of a command that must fail."""
        status, output = self._run(arguments, flags)
        assert status == 1 and output.count("error: ") == 1, output
        return output.partition("error: ")[2]
