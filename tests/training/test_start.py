"""What the command does to reach its first step sooner."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mtdepth.training import programs
from mtdepth.training.programs import KEPT
from tests.support import MTDEPTH, TINY, checkpoint, python, tiny


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Stands in for a process that compiles some programs. Gives those that it was offered."""
    monkeypatch.setenv("MTDEPTH_CACHE", str(tmp_path))
    monkeypatch.setattr("mtdepth.training.programs.is_claimed", lambda: True)

    def run(*compiled):
        monkeypatch.setenv("TF_XLA_FLAGS", "")
        programs.folder.cache_clear()
        with programs.cached(tiny()):
            offered = {path.name: path.read_text() for path in programs.folder().iterdir()}
            for name in compiled:
                (programs.folder() / name).write_text(name.upper())
        return offered

    yield run
    programs.folder.cache_clear()


def test_the_newest_programs_are_offered_to_the_next_run(start):
    assert start("a") == {} and start("b") == {"a": "A"} and start() == {"a": "A", "b": "B"}
    start(*(f"c{number}" for number in range(KEPT - 1)))
    assert len(start()) == KEPT and "b" in start() and "a" not in start()


@pytest.mark.parametrize("change", ["damage", "processor", "flags", "owner"])
def test_programs_that_may_not_fit_are_not_offered(start, tmp_path, monkeypatch, change):
    start("a")
    (entry,) = tmp_path.glob("entries/*")
    if change == "damage":
        entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    elif change == "processor":
        monkeypatch.setattr("mtdepth.training.programs.processor", lambda: ("another",))
    elif change == "flags":
        monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    elif os.geteuid() == 0:
        os.chown(entry, 1234, -1)
    else:
        pytest.skip("only root can give a file away")
    assert start() == {}


def test_a_users_own_program_keeps_its_xla_flags(monkeypatch):
    monkeypatch.setenv("TF_XLA_FLAGS", "--tf_xla_auto_jit=0")
    programs.folder.cache_clear()
    with programs.cached(tiny()):
        assert os.environ["TF_XLA_FLAGS"] == "--tf_xla_auto_jit=0"


def test_the_command_imports_tensorflow_without_what_it_does_not_use():
    python(
        "import gc, sys; from mtdepth.core import runtime\n"
        "runtime.claim_process(); runtime.import_tensorflow()\n"
        "assert gc.isenabled() and not {'matplotlib', 'scipy.signal'} & set(sys.modules)\n"
        "import matplotlib, scipy.sparse"
    )


@pytest.mark.slow
def test_a_run_with_stored_programs_compiles_none_and_gets_the_same_weights(street, tmp_path):
    folders = {"MTDEPTH_CACHE": tmp_path / "cache", "TMPDIR": tmp_path / "temporary files"}
    folders["TMPDIR"].mkdir()

    def train(out):
        command = [*MTDEPTH, "train", f"--data={street}", f"--out={out}", *TINY, "--steps=3"]
        done = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True)
        assert done.returncode == 0 and "| 1/3 [" in done.stderr, done.stderr
        entries = Path(tmp_path, "cache/entries").iterdir()
        return checkpoint(out)[0], [p.read_bytes() for p in entries if b"xla_" in p.read_bytes()]

    (first, stored), (second, stored_after) = train(tmp_path / "a"), train(tmp_path / "b")
    assert len(stored) == 1 and stored_after == stored
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert not list(folders["TMPDIR"].glob("mtdepth-xla-*"))
