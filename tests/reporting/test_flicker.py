"""Flicker on a rendered drive, whose true depth has none."""

import shutil

import numpy as np
import pytest

import mtdepth
from mtdepth.images import read_depth, read_ids
from mtdepth.reporting.flicker import depth_changes, label_flips
from mtdepth.reporting.steps import find_steps


@pytest.fixture(scope="module")
def step(video):
    return find_steps(mtdepth.open_dataset(video))[0]


@pytest.mark.parametrize("jump", [0, 0.2])
def test_a_metre_of_travel_is_no_flicker_and_a_jump_in_scale_is(video, step, jump):
    before, after = (read_depth(path) for path in sorted(video.glob("depth/a/*"))[:2])
    changes = depth_changes(before, after * (1 + jump), step.places, step.camera)
    assert np.median(changes) == pytest.approx(0.9 * jump, abs=0.015)


def test_labels_flip_only_where_they_change(video, step):
    before, after = (read_ids(path) for path in sorted(video.glob("labels/frames/a/*"))[:2])
    assert label_flips(before, after, step.places).mean() < 0.03
    assert label_flips(before, after + 1, step.places).mean() > 0.97


def test_only_frames_that_follow_each_other_are_steps(video, street, tmp_path):
    assert not find_steps(mtdepth.open_dataset(street))
    data = shutil.copytree(video, tmp_path / "video")
    frames = sorted(data.glob("frames/a/*"))
    frames[5].unlink()
    shutil.copy(frames[0], frames[1])  # the car stands still
    firsts = [data / step.samples[0].name for step in find_steps(mtdepth.open_dataset(data))]
    assert frames[0] in firsts and frames[4] not in firsts and set(frames[6:11]) <= set(firsts)
