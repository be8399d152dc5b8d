"""What the samples take in the cache, and what `train` says of it."""

import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mtdepth.data.datasets import open_dataset
from mtdepth.data.packing import packed, unpacked
from mtdepth.errors import UserError
from mtdepth.io.cache import DEFAULT_CAP_GB
from mtdepth.recipes import FAST
from mtdepth.training.room import needed_bytes
from mtdepth.training.sources import Opened, Source
from tests.support import ROOT, TINY

EIGEN_PAIRS = 22_600 + 888


def stop(*arguments):
    raise UserError("Far enough.")


@given(st.data(), st.sampled_from([bool, np.uint8, np.float16]))
def test_packing_gives_back_every_pixel(data, dtype):
    before = data.draw(arrays(dtype, (9, 40, 1)))
    after = before.copy()
    after[3, 2:6] = data.draw(arrays(dtype, (4, 1)))
    kept = before.copy()
    for earlier in {}, {"a": before}, {"a": before[1:]}:
        back = unpacked(packed({"a": after}, earlier), earlier)
        assert list(back) == ["a"]
        np.testing.assert_array_equal(back["a"], after, strict=True)
    np.testing.assert_array_equal(before, kept)


@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_the_size_that_is_said_is_what_the_samples_take(cli, street, tmp_path, monkeypatch, recipe):
    monkeypatch.setenv("MTDEPTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mtdepth.training.train._run", lambda *arguments: None)
    output = cli("train", data=street, out=tmp_path / "run", recipe=recipe, height=192, width=576)
    said_mb = float(re.search(r"take about ([\d.]+) MB", output)[1])
    taken_mb = sum(path.stat().st_size for path in (tmp_path / "cache/entries").iterdir()) / 1e6
    assert said_mb == pytest.approx(taken_mb, rel=0.05)
    assert "not all fit" not in output


def test_a_small_cap_or_disk_is_told_before_any_sample_is_matched(
    cli, street, tmp_path, monkeypatch
):
    def warning():
        status, output = cli._run(["train", *TINY], {"data": street, "out": tmp_path / "run"})
        assert status == 1 and "Far enough" in output
        return "".join(re.findall("They will not all fit.*", output))

    monkeypatch.setenv("MTDEPTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mtdepth.training.preparation.surveyed_from", stop)
    with monkeypatch.context() as patch:
        patch.setenv("MTDEPTH_CACHE_GB", "0.0001")
        assert warning().endswith("The cap is 0.1 MB: set MTDEPTH_CACHE_GB=1.")
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=4 * 10**9 + 200_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    assert "room for 0.2 MB" in warning() and "cap" not in warning()
    (tmp_path / "cache/entries" / ("0" * 32)).write_bytes(bytes(200_000))
    assert not warning()  # an old entry's room can be had too


@pytest.mark.parametrize("name", ["fast_eigen", "best_eigen"])
def test_the_eigen_flag_files_fit_the_default_cap(street, name):
    flags = dict(re.findall(r"--(\w+)=(.*)", (ROOT / f"experiments/{name}.flags").read_text()))
    recipe = FAST.replace(height=int(flags["height"]), width=int(flags["width"]))
    dataset = open_dataset(street)
    eigen = Source(dataset.with_samples(dataset.samples[:1] * EIGEN_PAIRS), "stereo")
    assert needed_bytes(Opened(recipe, [eigen], None), recipe, True) < 0.9 * DEFAULT_CAP_GB * 1e9
