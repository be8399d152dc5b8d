"""Two-view geometry, scales and poses, on numbers that are known exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mtdepth.data.targets.motion import merged
from mtdepth.demo.drive import camera_pose
from mtdepth.errors import UserError
from mtdepth.motion import two_view
from mtdepth.motion.course import find_course
from mtdepth.motion.poses import on_camera_axes
from mtdepth.motion.route import Lack, Leg, Route
from mtdepth.motion.scale import Scale, leg_lengths_m


def seen_twice(seed, length=1.0):
    random = np.random.default_rng(seed)
    points = random.uniform([-8, -3, 6], [8, 3, 30], (200, 3))
    shift = random.normal(size=3)
    turn = Rotation.from_rotvec(random.normal(0, 0.05, 3)).as_matrix()
    motion = two_view.as_motion(turn, length * shift / np.linalg.norm(shift))
    moved = points @ turn.T + motion[:3, 3]
    return points / points[:, 2:], moved / moved[:, 2:], motion, points[:, 2]


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_any_motion_and_its_depths_are_recovered_despite_wrong_matches(seed):
    first, second, motion, depth = seen_twice(seed)
    second[:40, :2] += np.random.default_rng(seed).normal(0, 0.05, (40, 2))
    found = two_view.find_motion(first, second, 1e-3)
    np.testing.assert_allclose(found, motion, atol=0.01)
    points = two_view.triangulate(motion, first, second)
    np.testing.assert_allclose(1 / points.inverse_depth[40:], depth[40:], rtol=1e-3)
    assert points.off_line[40:].max() < 1e-6 < np.median(points.off_line[:40])


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_turn_alone_has_no_parallax(seed):
    assert two_view.parallax(*seen_twice(seed, length=0)[:2]) < 1e-6
    assert two_view.parallax(*seen_twice(seed)[:2]) > 3e-3


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_flat_floor_gives_the_true_motion_and_not_its_twin(seed):
    random = np.random.default_rng(seed)
    floor = np.c_[random.uniform(-1, 1, 200), np.ones(200), random.uniform(1, 3, 200)]
    poses = [camera_pose((0, 0, z), pitch_deg=35) for z in (0, 0.2)]
    seen = [(floor - pose[:3, 3]) @ pose[:3, :3] for pose in poses]
    first, second = (x / x[:, 2:] + random.normal(0, 3e-4, x.shape) * [1, 1, 0] for x in seen)
    true = np.linalg.inv(poses[1]) @ poses[0]
    assert two_view.find_motion(first, second, 2e-3)[:3, 3] @ true[:3, 3] / 0.2 > 0.999


def test_a_car_that_overtakes_rarely_bends_the_direction_of_travel():
    misses_deg, last = [], None
    for seed in range(40):
        random = np.random.default_rng(seed)
        street = random.uniform([-0.85, -0.22, 1], [0.85, 0.08, 1], (240, 3))
        car = random.uniform([2, 0.2, 11], [4, 1.5, 13], (60, 3))
        before = np.vstack([street * random.uniform(12, 70, (240, 1)), car])
        after = before + np.outer(np.arange(300) >= 240, [0, 0, random.uniform(1.1, 1.6)])
        true = np.linalg.inv(camera_pose((0, 0, 1), *random.normal(0, 0.2, 3)))
        seen = before, after @ true[:3, :3].T + true[:3, 3]
        rays = (x / x[:, 2:] + random.normal(0, 3e-4, x.shape) * [1, 1, 0] for x in seen)
        last = two_view.find_motion(*rays, 2e-3, last)
        misses_deg.append(np.degrees(np.linalg.norm(last[:3, 3] - true[:3, 3])))
    assert np.percentile(misses_deg, 90) < 1.5


def legs_of(poses, height_m=1.5):
    """The legs that perfect frames would tell, one between each two poses."""
    legs, before = [], None
    for number in range(len(poses) - 1):
        step = np.linalg.inv(poses[number]) @ poses[number + 1]
        length = np.linalg.norm(step[:3, 3])
        step[:3, 3] /= length
        ground = np.array([0, length / height_m, 0])
        growth = before and length / before
        frames = [number, number + 1]
        legs.append(Leg(frames, np.array([np.eye(4), step]), growth, length / 20, ground))
        before = length
    return legs


WALK = np.array(
    [
        camera_pose((3 + np.sin(i / 3), 0.1 * np.cos(i), 5 + i), 9 * i, 5 * np.sin(i))
        for i in range(12)
    ]
)
STEPS_M = np.linalg.norm(np.diff(WALK[:, :3, 3], axis=0), axis=1)
TRAVEL_M = np.cumsum([0, *STEPS_M])


@pytest.mark.parametrize("scale", [Scale(1.5), Scale(None, TRAVEL_M), Scale(1.5, TRAVEL_M, WALK)])
def test_each_source_of_scale_gives_the_lengths(scale):
    np.testing.assert_allclose(leg_lengths_m(legs_of(WALK), scale, "walk"), STEPS_M)


def test_one_wrong_ground_is_outvoted_and_a_missing_one_is_bridged():
    legs = legs_of(WALK)
    legs[3].ground[1] *= 2
    legs[6] = Leg(legs[6].frames, legs[6].poses, legs[6].growth, 0.05, None)
    np.testing.assert_allclose(leg_lengths_m(legs, Scale(1.5), "walk"), STEPS_M)


def test_a_leg_that_the_odometer_says_was_no_travel_gets_no_metres():
    legs = legs_of(WALK)
    legs[-1] = Leg(legs[-1].frames, legs[-1].poses, None, 0.05, None)
    lengths_m = leg_lengths_m(legs, Scale(None, np.r_[TRAVEL_M[:-1], TRAVEL_M[-2] + 0.01]), "walk")
    np.testing.assert_allclose(lengths_m, [*STEPS_M[:-1], np.nan])


def test_scales_that_disagree_are_refused_with_both_figures():
    with pytest.raises(UserError, match=rf"{TRAVEL_M[-1]:.1f} m by its speed.* of 1.2 m .*1.50 m"):
        leg_lengths_m(legs_of(WALK), Scale(1.2, TRAVEL_M), "walk")
    with pytest.raises(
        UserError, match=rf"by its poses, and {3.6 * TRAVEL_M[-1]:.1f} m by its speed"
    ):
        leg_lengths_m(legs_of(WALK), Scale(None, 3.6 * TRAVEL_M, WALK), "walk")


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    "axes", [np.eye(3), np.diag([1, -1, -1]), [[0, -1, 0], [0, 0, -1], [1, 0, 0]]], ids=str
)
def test_poses_are_read_on_opencvs_opengls_or_a_robots_axes_and_either_way_round(axes, inverted):
    stated = WALK @ two_view.as_motion(np.array(axes), np.zeros(3))
    stated = np.linalg.inv(stated) if inverted else stated
    np.testing.assert_allclose(on_camera_axes(stated, legs_of(WALK), "poses"), WALK, atol=1e-9)


def test_another_recordings_poses_are_refused():
    with pytest.raises(UserError, match="does not fit the frames"):
        on_camera_axes(np.random.default_rng(0).permutation(WALK), legs_of(WALK), "poses")


def test_frames_that_the_speed_does_not_reach_get_no_metres():
    line = np.array([camera_pose((0, 0, z)) for z in range(20)])
    travel_m = np.where(np.arange(20) < 8, np.arange(20), np.nan)
    course = find_course(Route(legs_of(line)), 20, Scale(None, travel_m), "line")
    assert course.lacks == dict.fromkeys(range(11, 20), Lack.NO_SCALE)
    assert course.neighbours(6) == [5] and not course.neighbours(15)


def test_motion_fills_a_pairs_gaps_at_its_scale_and_yields_where_they_differ():
    stereo = np.array([[0.02, 0.04, 0.06, 0.0, 0.05, 0.10]])
    motion = np.array([[1.00, 2.00, 3.00, 4.0, 0.10, 5.50]])
    np.testing.assert_allclose(merged(stereo, motion), [[0.02, 0.04, 0.06, 0.08, 0.05, 0.105]])
