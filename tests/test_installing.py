"""The small install, built as a wheel and run where only what it declares can be imported."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from mtdepth.cli.main import COMMANDS
from mtdepth.errors import UserError, import_extra
from mtdepth.images import read_image
from mtdepth.io.video import video_writer
from tests.support import ROOT, read

FIXTURES = ROOT / "tests/fixtures/format1"
FILES = {"onnx": FIXTURES / "model.onnx", "litert": FIXTURES / "model.tflite"}
FULL_INSTALL = "pip uninstall mtdepth-runtime && pip install ."


def needed_by(distribution, extra=""):
    """Every distribution that pip would bring with it."""
    found = {}
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            # Beside a GPU, `make` puts onnxruntime-gpu in the place of onnxruntime.
            builds = (metadata.distributions(name=requirement.name + end) for end in ("", "-gpu"))
            needed = next(build for some in builds for build in some)
            found |= {needed.name: needed, **needed_by(needed)}
    return found


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """For each extra, a site-packages folder with the wheel and links to what it needs."""
    folder = tmp_path_factory.mktemp("small")
    for name in "mtdepth", "runtime":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("build", "*.pyc"))
    shutil.copy(ROOT / "setup.py", folder)
    build = "pip wheel -q --no-deps --no-build-isolation --no-index ./runtime"
    subprocess.run([sys.executable, "-m", *build.split()], cwd=folder, check=True)
    for extra in FILES:
        site = folder / extra
        shutil.unpack_archive(next(folder.glob("*.whl")), site, "zip")
        small = metadata.Distribution.at(next(site.glob("*.dist-info")))
        for needed in needed_by(small, extra).values():
            for name in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(needed.locate_file(name))
    return {extra: folder / extra for extra in FILES}


def in_small_install(site, code, folder):
    """What `code` writes to stdout and to stderr. -I and -S hide every other package."""
    start = f"import sys; sys.path.append({str(site)!r})\n"
    start += "import mtdepth; from mtdepth.cli.main import main\n"
    command = [sys.executable, "-I", "-S", "-c", start + code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


@pytest.mark.parametrize("extra", FILES)
def test_it_predicts_images_and_videos(sites, unseen, tmp_path, extra):
    path = unseen / "left/000100.png"
    with video_writer(tmp_path / "drive.mp4", 10) as write:
        for _ in range(3):
            write(read_image(path))
    code = f"""
import json, numpy as np
flags = ["--model={FILES[extra]}", "--out=out", "--outputs=depth,labels,preview,npy,cloud"]
assert main(["predict", *flags, "{path}", "drive.mp4"]) == 0
y, x, c = np.mgrid[:96, :288, :3]
image, model = ((x + 2 * y + 80 * c) % 256).astype(np.uint8), mtdepth.load("{FILES[extra]}")
results = [model.predict(image), *model.stream([image] * 2, steady=True)]
assert len(results) == len(list(model.stream("drive.mp4"))) == 3
print(json.dumps([result.depth_m[::24, ::48].tolist() for result in results]))
"""
    output, _ = in_small_install(sites[extra], code, tmp_path)
    for depth_m in json.loads(output.splitlines()[-1]):
        np.testing.assert_allclose(depth_m, read(FIXTURES / "expected.json")["depth_m"], rtol=1e-3)
    for pattern, count in ("*.depth.png", 4), ("*.ply", 4), ("*.mp4", 1):
        assert len(list((tmp_path / "out").rglob(pattern))) == count


def test_its_help_works_and_the_other_commands_name_the_full_install(sites, street, tmp_path):
    commands = [
        ["demo"],
        ["download", "lists", "--out=o"],
        ["rectify", "--video=a.mp4", "--calibration=a.yml", "--out=o"],
        ["label", f"--data={street}", "--out=o"],
        ["train", f"--data={street}", "--out=o"],
        ["evaluate", f"--data={street}", f"--model={FILES['onnx']}"],
        ["report", f"--data={street}", f"--model={FILES['onnx']}", "--out=o.html"],
        ["export", f"--model={FIXTURES}/run", "--out=o.onnx"],
        ["predict", f"--model={FIXTURES}/run", "--out=o", f"{street}/left"],
        ["predict", f"--model={FIXTURES}/saved", "--out=o", f"{street}/left"],
    ]
    code = f"""
for command in {list(COMMANDS)}: assert main([command, "--help"]) == 0
for command in {commands}: assert main(command) == 1, command
"""
    _, errors = in_small_install(sites["onnx"], code, tmp_path)
    assert [line.endswith(FULL_INSTALL) for line in errors.splitlines()] == [True] * len(commands)
    assert not list(tmp_path.iterdir())


def test_from_python_a_missing_package_is_a_user_error(sites, street, tmp_path):
    calls = [
        f"load('{FILES['onnx']}')",
        f"load('{FIXTURES}/run')",
        f"train('{street}', 'o')",
        f"read_curves('{FIXTURES}/run')",
        "report()",
    ]
    code = "".join(
        f"try: mtdepth.{call}\nexcept mtdepth.UserError as error: print(error)\n" for call in calls
    )
    other_engine, *rest = in_small_install(sites["litert"], code, tmp_path)[0].splitlines()
    assert other_engine.endswith('pip install "./runtime[onnx]"')
    assert len(rest) == 4 and all(line.endswith(FULL_INSTALL) for line in rest)


def test_the_full_install_names_its_own_extra():
    with pytest.raises(UserError, match=re.escape('run: pip install ".[ros]"')):
        import_extra("absent_package.part", "ros")


def test_the_documented_commands_name_folders_and_extras_that_exist(sites):
    small = metadata.Distribution.at(next(sites["onnx"].glob("mtdepth*.dist-info")))
    extras = {
        Path(): runpy.run_path(str(ROOT / "setup.py"))["EXTRAS"],
        Path("runtime"): small.metadata.get_all("Provides-Extra"),
    }
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    commands = re.findall(r'pip install "(\.[\w/]*)\[(\w+)\]"', text)
    assert ("./runtime", "litert") in commands
    assert all(extra in extras[Path(folder)] for folder, extra in commands)
