import signal
import subprocess
import sys
import zipfile

import pytest
from absl import flags as absl_flags

from mtdepth.cli import parsing, predict
from mtdepth.cli.main import COMMANDS
from tests.support import MTDEPTH, ROOT, TINY, python, read


def test_help_lists_a_commands_own_flags_without_tensorflow():
    text = python(
        "import sys; from mtdepth.cli.main import main\n"
        f"for command in {list(COMMANDS)}: assert main([command, '--help']) == 0\n"
        "assert not {'tensorflow', 'keras', 'matplotlib'} & set(sys.modules)"
    )
    pages = dict(zip(COMMANDS, text.split("usage: mtdepth ")[1:], strict=True))
    assert "--batch_size" in pages["train"] and "--batch_size" not in pages["predict"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fly"], "no command 'fly'"),
        (["train", "--stepz=3"], "Did you mean: steps"),
        (["train", "--data=."], "--out is required"),
        (["train", "--out=r", "--data=.", "--steps=many"], "--steps=many"),
        (["train", "--out=r", "--data=.", "--height=100"], "multiple of 32"),
        (["train", "--out=r", "--data=.", "--steps=1", "--epochs=1"], "Give one"),
        (["train", "--out=r", "--data=nowhere"], "nowhere is not a folder"),
        (["train", "--out=r", "--data=."], "is not a dataset"),
        (["train", "--flagfile=absent.flags"], "absent.flags does not exist"),
        (["check", "--data=.", "stray"], "takes only flags"),
        (["predict", "--model=.", "--out=o", "a.png"], "not a run folder"),
        (["predict", "--model=m.onnx", "--out=o", "a.png"], "does not exist"),
        (["evaluate", "--benchmark=eigen", "--data=."], "--model or --predictions"),
        (["export", "--model=.", "--out=o", "--format=zip"], "--format must be"),
        (["export", "--model=.", "--out=w.keras"], "ends in .keras"),
        (["export", "--model=.", "--out=w.onnx", "--format=litert"], "not the suffix of litert"),
        (["export", "--model=.", "--out=w.h5", "--format=saved_model"], "ends in .h5"),
        (["export", "--model=.", "--out=depth-1.2"], "not a run folder"),
        (["check", "--data=a", "--data", "b"], "--data twice, as 'a' and 'b'"),
        (["check", "--data=a", "-all", "--noall"], "--all twice"),
        (["predict", "--focal_px=700", "--focal_px=710"], "--focal_px twice"),
        (["download", "kitti", "--drives=a", "--drives="], "once with no value"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(
    cli, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    assert cause in cli.refused(*arguments)
    assert not list(tmp_path.iterdir())


def test_an_error_after_tensorflow_loads_is_all_that_is_printed(run, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    command = [*MTDEPTH, "predict", f"--model={run}", f"--out={tmp_path}/out", tmp_path / "cut.jpg"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1 and "cut.jpg is truncated" in done.stderr


def test_output_that_nobody_reads_is_no_error():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*MTDEPTH, "--help"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


def test_flag_files_read_as_people_save_them(cli, run, street, tmp_path):
    lines = ["# tiny", "", *(f"  {flag.replace('=', ' = ')}  # why" for flag in TINY)]
    (tmp_path / "size.flags").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    (tmp_path / "all.flags").write_text(f'--flagfile=size.flags\n--data "{street}"\n--steps=9')
    output = cli("train", flagfile=tmp_path / "all.flags", recipe="fast", steps=30, out=run)
    assert "complete at step 30" in output
    (tmp_path / "all.flags").write_text("")
    assert "holds no flags" in cli.refused("train", flagfile=tmp_path / "all.flags")
    (tmp_path / "all.flags").write_text("--steps=3\nheight=64")
    assert "line 2" in cli.refused("train", flagfile=tmp_path / "all.flags")


def test_lists_add_up_and_the_command_line_overrides_a_flag_file_on_either_side(tmp_path):
    (tmp_path / "f").write_text("--model=filed\n--out=filed\n--outputs=cloud\n--rectified")
    flags = absl_flags.FlagValues()
    predict.define(flags)
    arguments = ["--model", "typed", "a.png", "--outputs=depth", "--flagfile", f"{tmp_path}/f"]
    arguments += ["--outputs=npy,depth", "--norectified", "--model=./typed", "--", "--out=b.png"]
    assert parsing.parse(flags, arguments, "predict") == ["a.png", "--out=b.png"]
    assert (flags.model.name, flags.out.name, flags.rectified) == ("typed", "filed", False)
    assert flags.outputs == ["depth", "npy"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing_half_written(tmp_path, number):
    code = (
        "import signal, sys, mtdepth.demo.tour as demo, mtdepth.cli.main as cli\n"
        "def render(folder, seeds):\n"
        "    folder.mkdir()\n"
        f"    signal.raise_signal({int(number)})\n"
        "demo.write_street = render\n"
        f"signal.signal({int(number)}, signal.SIG_DFL)\n"
        "print(cli.main(['demo', '--out=.']))"
    )
    assert int(python(code, cwd=tmp_path)) == 128 + number
    assert not list(tmp_path.iterdir())


def test_a_built_wheel_runs_outside_the_checkout(tmp_path, street):
    source = tmp_path / "source"
    subprocess.run(["cp", "-r", ROOT / "mtdepth", source.mkdir() or source], check=True)
    for name in "setup.py", "pyproject.toml", "README.md", "LICENSE":
        (source / name).write_bytes((ROOT / name).read_bytes())
    build = "pip wheel -q --no-deps --no-build-isolation --no-index -w .. ."
    subprocess.run([sys.executable, "-m", *build.split()], cwd=source, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    code = (
        "import mtdepth.cli.main as m; print(m.__file__)\n"
        f"m.main(['check', '--data={street}', '--out=sheet.png'])"
    )
    output = python(code, cwd=tmp_path / "site")
    assert str(tmp_path / "site") in output and "No faults found" in output


def test_a_run_records_what_made_it(run):
    about = read(run / "recipe.json")
    assert about["recipe"]["name"] == "fast" and about["versions"]["tensorflow"].startswith("2.")
    assert read(run / "status.json").items() >= {"step": 30, "steps": 30, "resumed_from": 0}.items()
    assert all(read(path)["format_version"] == 1 for path in run.glob("*.json"))
