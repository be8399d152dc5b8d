"""mtdepth doctor, on this machine and on stand-ins for broken ones."""

import os
import runpy
import time
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from mtdepth.doctor import examination, isolation, packages, probes
from mtdepth.doctor.packages import Package
from mtdepth.doctor.trial import Trial
from mtdepth.errors import UserError
from mtdepth.recipes import RECIPES
from tests.support import ROOT, python
from tests.test_devices import A100, MISMATCH, smi  # noqa: F401


@pytest.fixture
def in_this_process(monkeypatch):
    """With every package in order."""
    working = [Package(name, "1") for name in ("onnx", "onnxruntime", "tensorflow")]
    monkeypatch.setattr(examination, "check_packages", lambda: working)
    monkeypatch.setattr(examination, "isolated", lambda function, *given: function(*given))


def examine(recipes=(), **options):
    lines = []
    faults = examination.Examination(lines.append, **options).run(recipes)
    return "\n".join(lines), faults


def test_it_knows_every_recipe_and_requirement():
    assert tuple(RECIPES) == examination.RECIPES
    setup = runpy.run_path(str(ROOT / "setup.py"))
    for name in "TO_RUN_AN_EXPORT", "FOR_THE_REST":
        assert {Requirement(line).name for line in setup[name]} == set(getattr(packages, name))
    for name, extra in packages.EXTRA_OF.items():
        assert name in {Requirement(line).name for line in setup["EXTRAS"][extra]}


def test_an_unknown_recipe_is_refused(cli):
    assert "not 'slow'" in cli.refused("doctor", recipes="slow")


@pytest.mark.usefixtures("in_this_process")
def test_a_card_that_cannot_be_used_is_a_fault_unless_the_cpu_is_chosen(cli, smi):  # noqa: F811
    smi(A100)
    assert "Faults found: 2" in cli.refused("doctor", recipes="")
    text, _ = examine()
    assert "A100, 40960 MiB, driver 550" in text and "onnxruntime-gpu" in text
    assert "No fault found" in cli("doctor", recipes="", device="cpu")
    smi(MISMATCH)
    assert ["mismatch" in fault for fault in examine()[1]] == [True]


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize(("loss", "is_fault"), [(2.02, False), (2.5, True), (float("nan"), True)])
def test_a_gpus_losses_are_compared_with_the_cpus(monkeypatch, loss, is_fault):
    def trial(settings, folder):
        is_reference = (settings.device, settings.precision) == ("cpu", "float32")
        losses = [3.0, 2.0 if is_reference else loss]
        return Trial("8 x 640x192", "bfloat16", losses, 200.0, 3 * 10**9, 5400)

    monkeypatch.setattr(probes, "tensorflow_device", lambda device: ("1 x A100", True))
    monkeypatch.setattr(examination, "run_trial", trial)
    text, faults = examine(["fast"])
    assert bool(faults) == is_fault and "200.0   3.0 GB   1.5 hours" in text


@pytest.mark.usefixtures("in_this_process")
def test_a_failing_recipe_leaves_the_others_and_nothing_private_is_printed(monkeypatch):
    def trial(settings, folder):
        raise UserError(f"{Path.home()}/libdevice is missing.")

    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setattr(examination, "run_trial", trial)
    text, faults = examine(["tiny", "fast"])
    assert len(faults) == 2 and "~/libdevice" in text
    assert "someone" not in text and "hf_secret" not in text


def test_missing_broken_and_crashing_packages_are_named(tmp_path, monkeypatch):
    (tmp_path / "raising.py").write_text("raise OSError('libGL.so.1 is missing')")
    (tmp_path / "crashing.py").write_text("import os; os.write(2, b'Illegal'); os._exit(132)")
    monkeypatch.syspath_prepend(tmp_path)
    modules = {"tqdm": "tqdm", "absent": "absent", "raising": "raising", "crashing": "crashing"}
    monkeypatch.setattr(packages, "TO_RUN_AN_EXPORT", modules)
    monkeypatch.setattr(packages, "ENGINES", {"ai-edge-litert": "absent_extra"})
    monkeypatch.setattr(packages, "is_small_install", lambda: True)
    text, (absent, raising, crashing) = examine()
    assert "tqdm==" in text and "Optional: ai-edge-litert" in text
    assert "pip install ." in absent and "libGL" in raising and "132. Illegal" in crashing


def test_the_command_starts_without_any_package_but_absl():
    python(
        "import sys; before = set(sys.modules)\n"
        "import mtdepth.cli.main, mtdepth.cli.doctor\n"
        "new = {name.partition('.')[0] for name in set(sys.modules) - before}\n"
        "assert new - sys.stdlib_module_names <= {'mtdepth', 'absl', '__mp_main__'}, new"
    )


def test_a_check_that_hangs_is_given_up(monkeypatch):
    assert isolation.isolated(os.getpid) != os.getpid()
    monkeypatch.setattr(isolation, "PATIENCE_S", 0.1)
    with pytest.raises(UserError, match="no answer"):
        isolation.isolated(time.sleep, 60)
