"""`Model.stream`: order, waiting, memory and threads."""

import itertools
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtdepth.demo.street import Street
from mtdepth.errors import UserError
from mtdepth.inference.model import Model
from mtdepth.io.pipeline import Pipeline
from mtdepth.io.video import video_writer
from tests.inference.test_model import Oracle, wall
from tests.inference.test_mounting import LENS, OTHER, ReadsRows, view
from tests.support import ROOT, python


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@settings(max_examples=20)
@given(st.lists(st.integers(1, 255), max_size=12))
def test_frames_come_in_order_even_from_one_reused_array(depths_m):
    def frames():
        frame = wall()
        for metres in depths_m:
            frame[..., 0] = metres
            yield frame

    results = list(Model(Oracle()).stream(frames()))
    assert [result.depth_m[0, 0] for result in results] == pytest.approx(depths_m)
    assert [result.image[0, 0, 0] for result in results] == depths_m


@pytest.mark.parametrize("keywords", [{}, {"steady": True}, {"camera_height_m": 1.2}])
def test_no_result_waits_for_a_later_frame(keywords):
    answered = threading.Semaphore(0)

    def frames():
        for _ in range(3):
            yield wall()
            assert answered.acquire(timeout=30)

    for _ in Model(ReadsRows()).stream(frames(), same_camera=True, **keywords):
        answered.release()


def test_the_next_frames_are_read_and_run_meanwhile_but_only_a_few():
    read, third_is_read = [], threading.Event()

    def frames():
        for number in itertools.count():
            read.append(number)
            if number == 2:
                third_is_read.set()
            yield wall()

    results = Model(backend := Oracle()).stream(frames())
    next(results)
    assert third_is_read.wait(30)
    results.close()
    assert len(read) == 3 and len(backend.seen) == 2


def test_an_error_comes_after_the_results_before_it():
    def frames():
        yield wall()
        raise KeyError("unplugged")

    for source, error in (frames(), KeyError), ([wall(), "a.png"], UserError):
        results = Model(Oracle()).stream(source)
        assert next(results).depth_m[0, 0] == pytest.approx(10)
        with pytest.raises(error):
            next(results)
    with pytest.raises(UserError, match="one image"):
        next(Model(Oracle()).stream(wall()))


def test_a_source_that_hangs_holds_up_neither_closing_nor_the_interpreter():
    code = f"""
import sys, threading, numpy as np, mtdepth, mtdepth.io.pipeline as pipeline
pipeline.PATIENCE_S = 0.01
def frames():
    yield from np.random.default_rng(0).integers(0, 255, (2, 96, 288, 3), np.uint8)
    threading.Event().wait()
model = mtdepth.load({str(ROOT / "tests/fixtures/format1/model.onnx")!r})
closed, forgotten = model.stream(frames()), model.stream(frames(), steady=True)
next(closed), next(closed), next(forgotten), next(forgotten), closed.close()
print([name for name in ("tensorflow", "keras", "matplotlib", "scipy") if name in sys.modules])
"""
    assert python(code, timeout=120) == "[]\n"


def test_a_video_file_is_a_source(tmp_path):
    with video_writer(tmp_path / "a.mp4", 10) as write:
        write(wall(metres=100))
    for name in tmp_path / "a.mp4", str(tmp_path / "a.mp4"):
        (result,) = Model(Oracle()).stream(name)
        assert result.depth_m[0, 0] == pytest.approx(100, abs=4)
    with pytest.raises(UserError, match="does not exist"):
        next(Model(Oracle()).stream(Path("absent.mp4")))


def test_the_pitch_settles_in_the_first_frames_and_then_stays(monkeypatch):
    monkeypatch.setattr("mtdepth.inference.stream.PITCH_AFTER", (1, 3))
    down, up = (view(OTHER, 1.2, pitch_deg, Street.random(0))[0] for pitch_deg in (4, -3))
    frames = [wall(300, 480), down, down, up, up]
    notes = [x.note for x in Model(ReadsRows()).stream(frames, **LENS, camera_height_m=1.2)]
    assert "No lines" in notes[0] and len(set(notes[2:])) == 1
    assert float(notes[-1].partition("=")[2].rstrip(".")) == pytest.approx(4, abs=0.3)


@settings(max_examples=20)
@given(st.lists(st.integers(), max_size=30))
def test_a_pipelines_map_is_map(values):
    with Pipeline() as pipeline:
        assert list(pipeline.map(str, pipeline.ahead(values))) == list(map(str, values))
