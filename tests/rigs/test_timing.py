"""A moving rig, whose two views must be of one moment."""

from fractions import Fraction

import av
import numpy as np
import pytest

from mtdepth.data.checks.report import check
from mtdepth.data.datasets import open_dataset
from mtdepth.errors import UserError
from mtdepth.images import read_image
from tests.rigs import synthetic as s

VIDEOS = "--left=l.mkv", "--right=r.mkv"


def film(path, side, numbers, delay_ms=0):
    """Each of the frames at its own time, 30 a second, without loss."""
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 30, width=320, height=240, pix_fmt="bgr0")
        stream.codec_context.time_base = Fraction(1, 1000)
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(s.drive(side, number))
            frame.pts, frame.time_base = round(number * 1000 / 30) + delay_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def pairs(count, late_from=None):
    late = range(count if late_from is None else late_from, count)
    return [(s.drive(0, n), s.drive(1, n + 1 if n in late else n)) for n in range(count)]


@pytest.mark.parametrize(
    ("lefts", "rights"),
    [
        ([0, 1, 2, 3, 4], [0, 1, 3, 4]),
        ([0, 1, 3, 4], [0, 1, 2, 3, 4]),
        ([0, 1, 2, 3], [1, 2, 3]),
        ([0, 1, 2, 3, 4], [0, 2, 4]),
    ],
    ids=["right drops one", "left drops one", "right starts late", "half the rate"],
)
def test_videos_are_paired_by_time(run, out, tmp_path, lefts, rights):
    film(tmp_path / "l.mkv", 0, lefts)
    film(tmp_path / "r.mkv", 1, rights)
    assert "unpaired" in run([s.kalibr()], pairs=[], sources=VIDEOS)
    shared = [number for number in lefts if number in rights]
    assert s.written(out) == [f"{lefts.index(number):06d}" for number in shared]
    found = [read_image(path) for path in sorted(out.glob("right/*"))]
    out.rename(tmp_path / "from videos")
    run([s.kalibr()], pairs=[pairs(5)[number] for number in shared])
    assert np.array_equal(found, [read_image(path) for path in sorted(out.glob("right/*"))])


def test_videos_half_a_frame_apart_are_refused(run, tmp_path):
    film(tmp_path / "l.mkv", 0, range(3))
    film(tmp_path / "r.mkv", 1, range(3), delay_ms=16)
    assert "starts 16 ms after" in run([s.kalibr()], pairs=[], sources=VIDEOS, status=1)


def test_a_view_that_is_always_a_frame_late_is_refused(run):
    assert "not simultaneous" in run([s.kalibr()], pairs=pairs(4, late_from=0), status=1)


@pytest.mark.parametrize("first", [17, 23])
def test_so_is_one_that_falls_behind_part_way(run, first):
    log = run([s.kalibr()], pairs=pairs(24, late_from=first), status=1)
    assert f"b/{first}.png: row offsets grow with disparity" in log


def test_so_is_a_knock_part_way(run):
    knocked = [(left, np.roll(right, 3, axis=0)) for left, right in pairs(2)]
    log = run([s.kalibr()], pairs=pairs(11) + knocked, status=1)
    assert "b/11.png: matching rows are" in log


def test_lone_bad_pairs_are_left_out(run, out):
    recording = pairs(14)
    recording[3] = s.drive(0, 3), s.drive(1, 4)
    for covered in 7, 8, 9:
        recording[covered] = s.drive(0, covered), s.drive(1, covered) * 0
    assert "Left out 4 of the pairs" in run([s.kalibr()], pairs=recording)
    assert {int(name) for name in s.written(out)} == set(range(14)) - {3, 7, 8, 9}


def test_a_focal_length_that_is_a_little_off_is_not_taken_for_travel(run, out):
    run([s.kalibr(intrinsics=[234.5, 232.5, 156, 124])], pairs=pairs(6))
    assert len(s.written(out)) == 6


def test_check_finds_a_late_view_in_a_stereo_folder_too(run, out):
    run([s.kalibr()], pairs=pairs(5))
    for number in range(4):
        (out / f"right/{number + 1}.png").replace(out / f"right/{number}.png")
    (out / "left/4.png").unlink()
    with pytest.raises(UserError, match="not simultaneous"):
        check(open_dataset(out)).conclusion()
