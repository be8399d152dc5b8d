"""The doctor's report, line by line. This process imports no package that may be broken."""

from __future__ import annotations

import os
import platform
import tempfile
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from mtdepth import __version__
from mtdepth.core import nvidia
from mtdepth.core.devices import CUDNN
from mtdepth.doctor import probes
from mtdepth.doctor.isolation import isolated
from mtdepth.doctor.packages import check_packages
from mtdepth.doctor.trial import Settings, Trial, run_trial
from mtdepth.errors import UserError, installed_version, is_small_install
from mtdepth.io.parallel import CORES

RECIPES = "paper", "tiny", "fast", "best"  # mtdepth.recipes needs pydantic
# Only these are printed: others may hold tokens, addresses or paths.
SHOWN_VARIABLES = "CUDA_VISIBLE_DEVICES", "KERAS_BACKEND", "OMP_NUM_THREADS"
TOLERANCE = 0.05  # between a loss on the GPU, in half precision, and on the CPU in float32
_HEADINGS = "Recipe", "Batch", "Precision", "Loss", "Against CPU", "Pairs/s", "Memory", "Eigen"
_ROW = "{:7} {:12} {:10} {:>7} {:>12} {:>8} {:>8} {:>11}"


class Examination:
    """`write` gets each line as soon as it is known."""

    def __init__(self, write: Callable[[str], None], device: str = "auto", xla: bool = True):
        self._write, self._device, self._xla = write, device, xla
        self._faults: list[str] = []

    def run(self, recipes: Sequence[str] = RECIPES) -> list[str]:
        """Returns the faults, each with its fix."""
        if unknown := set(recipes) - set(RECIPES):
            raise UserError(f"--recipes takes {', '.join(RECIPES)}, not {min(unknown)!r}.")
        self._machine()
        working = self._packages()
        self._say("")
        self._cards()
        if "onnx" in working and working & {"onnxruntime", "onnxruntime-gpu"}:
            self._teacher()
        if "tensorflow" in working:
            self._training(recipes)
        for fault in self._faults:
            self._say(f"\nFault: {fault}")
        return self._faults

    def _say(self, line: str) -> None:
        """Without the home folder, which holds the user's name."""
        home = os.path.expanduser("~").rstrip(os.sep)  # noqa: PTH111 (Path.home may raise)
        self._write(line.replace(home + os.sep, f"~{os.sep}") if home else line)

    def _machine(self) -> None:
        install = "small" if is_small_install() else "full"
        self._say(f"mtdepth {__version__}, the {install} install")
        self._say(f"Python {platform.python_version()}, {platform.platform()}, {CORES} cores")
        given = [f"{name}={os.environ[name]}" for name in SHOWN_VARIABLES if name in os.environ]
        self._say(" ".join(given))

    def _packages(self) -> set[str]:
        """Returns those that work."""
        packages = check_packages()
        versions = {package.name: package.version for package in packages if package.version}
        if cudnn := installed_version(CUDNN):
            versions[CUDNN] = cudnn
        listed = " ".join(f"{name}=={version}" for name, version in sorted(versions.items()))
        self._say("\n" + textwrap.fill(listed, 96, break_on_hyphens=False))
        for package in packages:
            if package.is_fault:
                self._faults.append(package.advice)
            elif package.advice:
                self._say(f"Optional: {package.advice}")
        return set(versions)

    def _cards(self) -> None:
        try:
            cards = nvidia.cards()
        except UserError as error:
            self._say(f"Cards: {error}")
            wants_no_gpu = self._device == "cpu" or nvidia.are_hidden() or is_small_install()
            if not wants_no_gpu:
                self._faults.append(str(error))
            return
        for card in cards:
            self._say(f"Card: {card.name}, {card.memory}, driver {card.driver}")
        if not cards:
            self._say("Cards: none of NVIDIA's")

    def _teacher(self) -> None:
        try:
            self._say(f"ONNX teachers run on: {isolated(probes.teachers_device, self._device)}")
        except UserError as error:
            self._faults.append(f"label cannot run an ONNX teacher. {error}")

    def _training(self, recipes: Sequence[str]) -> None:
        try:
            description, is_gpu = isolated(probes.tensorflow_device, self._device)
        except UserError as error:
            self._faults.append(f"train cannot start. {error}")
            return
        self._say(f"Training runs on: {description}")
        if not recipes:
            return
        self._say("\n" + _ROW.format(*_HEADINGS))
        with tempfile.TemporaryDirectory(prefix="mtdepth-doctor-") as folder:
            for name in recipes:
                self._recipe(Settings(name, is_gpu, self._device, xla=self._xla), Path(folder))
        how = "on one card" if is_gpu else "roughly, scaled up from this smaller size"
        self._say(f"Eigen is the time of the recipe's steps on KITTI's Eigen split, {how}.")

    def _recipe(self, settings: Settings, folder: Path) -> None:
        """On a GPU, which gets the full size, the CPU takes the same first steps."""
        try:
            trial, difference = isolated(run_trial, settings, folder), ""
            if settings.full_size:
                on_cpu = settings._replace(device="cpu", precision="float32", timed=False)
                difference = self._compared(settings, trial, isolated(run_trial, on_cpu, folder))
        except UserError as error:
            self._say(f"{settings.recipe:7} failed")
            retry = " See whether --noxla helps." if settings.xla else ""
            self._faults.append(f"{settings.recipe} does not train. {error}{retry}")
            return
        memory = f"{trial.peak_bytes / 1e9:.1f} GB" if trial.peak_bytes else "-"
        cells = settings.recipe, trial.shape, trial.precision, f"{trial.losses[-1]:.4f}"
        speed = f"{trial.pairs_per_s:.1f}", memory, _duration(trial.eigen_s)
        self._say(_ROW.format(*cells, difference or "-", *speed))

    def _compared(self, settings: Settings, trial: Trial, on_cpu: Trial) -> str:
        pairs = zip(trial.losses, on_cpu.losses, strict=True)
        differences = [abs(loss / expected - 1) for loss, expected in pairs]
        if not all(difference <= TOLERANCE for difference in differences):
            self._faults.append(
                f"{settings.recipe} has the losses {trial.losses} on the GPU, and {on_cpu.losses} "
                "on the CPU. Train with --noxla or --precision=float32, and report this output."
            )
        return f"{max(differences):.2%}"


def _duration(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:.0f} days"
