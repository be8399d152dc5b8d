"""A card that is there and cannot be used, played by stand-ins for nvidia-smi and the libraries."""

import os
import re
import runpy
import subprocess
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import mtdepth
from mtdepth.core import devices, nvidia, onnx_engine
from mtdepth.core.card import ModelCard
from mtdepth.core.runtime import import_tensorflow
from mtdepth.demo.street import CLASSES
from mtdepth.errors import UserError
from mtdepth.training import cluster
from mtdepth.training.assembly import build_step
from tests import layouts
from tests.support import CAMERA, ROOT, TINY, python, random_batch, read, tiny

A100 = "echo 'NVIDIA A100, 40960 MiB, 550.54.15'"
MISMATCH = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
AMPERE = {"device_name": "A100", "compute_capability": (8, 0)}
VOLTA = {"device_name": "V100", "compute_capability": (7, 0)}
METAL = {"device_name": "METAL"}
RUN = ROOT / "tests/fixtures/format1/run"


@pytest.fixture
def smi(tmp_path, monkeypatch):
    """Call it with the body of a shell script, which becomes nvidia-smi."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # so that it is put back afterwards
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    def install(body):
        layouts.write_text(tmp_path / "bin/nvidia-smi", f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)

    return install


@pytest.fixture
def teacher(tmp_path):
    return layouts.segformer(tmp_path / "teacher")


@pytest.fixture
def gpu_build(monkeypatch):
    """onnxruntime-gpu, which gets the card only once its libraries have been loaded."""
    state = SimpleNamespace(has_libraries=True, loaded=False, fails=False)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers):
            super().__init__(path, options, [onnx_engine.CPU])
            self.given = providers if state.loaded else [onnx_engine.CPU]

        def get_providers(self):
            return self.given

        def run(self, *arguments):
            if state.fails:
                raise RuntimeError("no kernel image is available")
            return super().run(*arguments)

    def preload():
        state.loaded = state.has_libraries

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload)
    monkeypatch.setattr(onnxruntime, "cuda_version", "12.8")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [onnx_engine.CUDA])
    return state


def test_train_stops_at_a_card_that_it_cannot_use(cli, smi, street, tmp_path, monkeypatch):
    smi(A100)
    monkeypatch.setattr(devices, "installed_version", lambda name: None)
    out = tmp_path / "run"
    message = cli.refused("train", *TINY, data=street, out=out)
    assert all(part in message for part in ("A100", "nvidia-cublas", ".[cuda]", "--device=cpu"))
    assert "A100" in cli.refused("train", *TINY, data=street, out=out, teacher=RUN)
    with pytest.raises(UserError, match="A100"):
        mtdepth.train(street, out)
    assert not out.exists()


@pytest.mark.usefixtures("eager")
def test_a_run_goes_on_with_another_device(cli, smi, street, tmp_path):
    smi(A100)
    out = tmp_path / "run"
    assert "x CPU" in cli("train", *TINY, data=street, out=out, steps=1, device="cpu")
    assert "A100" in cli.refused("train", out=out, steps=2)
    smi("echo 'No devices were found'; exit 6")
    mtdepth.train(None, out, steps=2)
    assert read(out / "status.json")["resumed_from"] == 1
    assert read(out / "recipe.json")["device"].startswith("CPU")


@pytest.mark.parametrize("verb", [mtdepth.train, mtdepth.label])
def test_an_unknown_device_is_refused(verb, street, tmp_path):
    with pytest.raises(UserError, match="auto, cpu"):
        verb(street, tmp_path / "out", device="tpu")


@pytest.mark.parametrize("value", ["", "-1", "NoDevFiles"])
def test_hiding_the_cards_is_a_choice(smi, monkeypatch, value):
    smi(A100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    devices.use_device("auto")
    assert "hidden" in devices.device_name()


@pytest.mark.parametrize(
    ("script", "visible", "cause"),
    [
        (A100, "1", "names card 1"),
        ("echo 'Tesla K80, 11441 MiB, 470.256.02'", "0", "driver is 470"),
        (A100, "GPU-8932f937", "do not load"),
    ],
)
def test_the_cause_is_named(smi, monkeypatch, script, visible, cause):
    smi(script)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(devices, "installed_version", lambda name: "12.9")
    with pytest.raises(UserError, match=cause):
        devices.use_device("auto")


@pytest.mark.parametrize(("script", "cause"), [(MISMATCH, "mismatch"), ("exec sleep 9", "answer")])
def test_a_failing_nvidia_smi_is_a_warning(cli, smi, street, teacher, monkeypatch, script, cause):
    smi(script)
    monkeypatch.setattr(nvidia, "PATIENCE_S", 9 if script == MISMATCH else 0.1)
    output = cli("label", data=street, out=teacher.parent / "labels", teacher=teacher)
    assert cause in output and "runs on the CPU" in output


def test_the_cpu_cannot_be_chosen_once_a_gpu_has_started(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("Visible devices cannot be modified after being initialized")

    monkeypatch.setattr(tf.config, "set_visible_devices", refuse)
    with pytest.raises(UserError, match="already started"):
        devices.use_device("cpu")


def test_a_cudnn_that_has_dropped_the_card_is_refused(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["card"])
    for card, version in (VOLTA, "9.10.2.21"), (AMPERE, "9.29.0.40"), (VOLTA, "9.11.0.98"):
        monkeypatch.setattr(devices, "gpus", lambda card=card: [card])
        monkeypatch.setattr(devices, "installed_version", lambda name, version=version: version)
        if version != "9.11.0.98":
            devices.use_device("auto")
    with pytest.raises(UserError, match="V100"):
        devices.use_device("auto")


def test_label_stops_at_a_card_that_its_teacher_cannot_use(cli, smi, street, teacher, tmp_path):
    smi(A100)
    out = tmp_path / "labels"
    assert onnx_engine.GPU_PACKAGE in cli.refused("label", data=street, out=out, teacher=teacher)
    assert "TensorFlow cannot" in cli.refused("label", data=street, out=out, teacher=RUN)
    assert not out.exists()
    assert mtdepth.label(street, out, teacher, device="cpu") == 24


def test_the_teacher_says_where_it_runs(cli, smi, gpu_build, street, teacher, tmp_path):
    smi(A100)
    flags = {"data": street, "out": tmp_path / "labels", "teacher": teacher}
    assert "runs on the GPU" in cli("label", **flags)
    assert "runs on the CPU" in cli("label", **flags, device="cpu")
    gpu_build.fails = True
    assert re.search("no kernel image.*--device=cpu", cli.refused("label", **flags))
    gpu_build.has_libraries = False
    assert ".[cuda]" in cli.refused("label", **flags)
    onnxruntime.cuda_version = "13.0"
    assert "needs CUDA 13.0" in cli.refused("label", **flags)


def test_an_onnx_runtime_that_does_not_load_is_one_error(monkeypatch):
    def fail(*arguments):
        raise ImportError("libcudart.so.13: cannot open shared object file")

    monkeypatch.setattr(onnx_engine, "import_extra", fail)
    monkeypatch.setattr(onnx_engine, "installed_version", lambda name: "1.27.0")
    with pytest.raises(UserError, match=r"libcudart.*<1\.27"):
        mtdepth.load(RUN.parent / "model.onnx")


@pytest.mark.parametrize(("script", "cuda"), [("echo 'GPU 0: A100'", True), (MISMATCH, False)])
def test_make_installs_cuda_where_a_driver_lists_a_card(smi, script, cuda):
    smi(script)
    plan = subprocess.check_output(["make", "-nsB", "install"], cwd=ROOT, text=True)
    assert (".[cuda]" in plan) == (onnx_engine.GPU_PACKAGE in plan) == cuda
    assert f"{devices.CUDNN}<9.11" in runpy.run_path(str(ROOT / "setup.py"))["EXTRAS"]["cuda"]


def test_cards_without_fast_half_precision_get_float32():
    for card in METAL, {"compute_capability": (6, 1)}:
        assert cluster.choose_precision("auto", [card], "resnet18") == "float32"


def small_step(xla):
    recipe = tiny(height=32, width=32, semantic=False, smoothness_weight=0.0, left_right_weight=0.0)
    card = ModelCard(recipe, (CAMERA,), CLASSES, "stereo", frozenset())
    controls = dict.fromkeys(["rate", "averaging_rate", "cross_task_on"], np.float32(1e-4))
    return build_step(card, "float32", xla), (random_batch(recipe), controls)


@pytest.mark.slow
def test_noxla_and_another_makers_gpu_compile_nothing_and_get_the_same_loss(monkeypatch):
    def compiles(step, arguments):
        graph = step.function.get_concrete_function(*arguments).graph.as_graph_def()
        marks = [f.attr.get("_XlaMustCompile") for f in graph.library.function]
        return any(mark and mark.b for mark in marks)

    (usual, arguments), (plain, _) = small_step(True), small_step(False)
    assert float(plain(*arguments)["loss"]) == pytest.approx(float(usual(*arguments)["loss"]), 1e-4)
    assert compiles(usual, arguments) and not compiles(plain, arguments)
    monkeypatch.setattr(devices, "gpus", lambda: [METAL])
    assert not compiles(*small_step(True))


def test_memory_grows_unless_the_user_says_otherwise(monkeypatch):
    for given, expected in ("false", "false"), (None, "true"):
        monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", given or "")
        if not given:
            monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
        import_tensorflow()
        assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == expected


def test_an_export_is_compared_without_tf32(tmp_path, monkeypatch):
    is_on = tf.config.experimental.tensor_float_32_execution_enabled
    monkeypatch.setattr("mtdepth.exporting.probe.difference_on_probes", lambda *_: is_on())
    assert mtdepth.export(RUN, tmp_path / "model.safetensors") is False and is_on()


@pytest.mark.parametrize(("cards", "way"), [([AMPERE], "NCCL"), ([METAL], "AUTO"), ([], "AUTO")])
def test_workers_with_nvidia_cards_ask_for_nccl(monkeypatch, cards, way):
    monkeypatch.setattr(cluster, "worker_count", lambda: 2)
    monkeypatch.setattr(cluster, "gpus", lambda: cards)
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", dict)
    assert cluster.strategy.__wrapped__()["communication_options"].implementation.name == way


@pytest.mark.slow
def test_batches_are_copied_to_a_single_card(street):
    """A second logical CPU plays the card."""
    python(
        f"""
import mtdepth, numpy as np, tensorflow as tf
from mtdepth.data.batches import Batches
from mtdepth.data.pool import Pool
from mtdepth.training import cluster
from tests.support import store_of
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
card = tf.config.list_logical_devices("CPU")[1]
tf.config.list_logical_devices = lambda kind: [card]
store = store_of(mtdepth.open_dataset({str(street)!r}), 32, 96)
batches = Batches(Pool([store]), store.records, 2, 0)
streamed = list(batches.stream(0, 3, cluster.input_strategy()))
assert len(streamed) == 3
for step, batch in enumerate(streamed):
    assert batch["left"].backing_device.endswith("CPU:1")
    assert np.array_equal(batch["left"], batches.batch(step)["left"])
""",
        cwd=ROOT,
    )
