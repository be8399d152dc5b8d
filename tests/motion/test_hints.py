"""Hints from rendered drives, against the renderer's exact depth."""

import shutil
import weakref

import numpy as np
import pytest

import mtdepth
from mtdepth.data.decoding import decode
from mtdepth.data.targets.motion import motion_hints
from mtdepth.data.tracing import trace
from mtdepth.demo.drive import CarAhead, Drive, weaving_path, write_drive
from mtdepth.demo.street import CAR
from mtdepth.errors import UserError
from mtdepth.images import read_depth, read_ids, read_image, write_image
from mtdepth.motion.flow import View
from mtdepth.motion.route import Lack, find_route
from tests.support import CAMERA, edit


def traced(folder, poses, seed=1, **options):
    write_drive(folder, "drive", seed, poses, CAMERA, **options)
    return trace(mtdepth.open_dataset(folder))


def against_truth(dataset, sample):
    """The hints' depth over the true one, NaN where there is no hint or no truth within 40 m."""
    hints = motion_hints(dataset, sample, decode(dataset, sample))
    truth_m = read_depth(
        (dataset.root / sample.name.replace("frames", "depth")).with_suffix(".png")
    )
    with np.errstate(divide="ignore"):
        return np.where((hints > 0) & (truth_m > 0) & (truth_m < 40), 1 / (hints * truth_m), np.nan)


def assert_in_metres(dataset, samples):
    for sample in samples:
        ratios = against_truth(dataset, sample)
        assert np.isfinite(ratios).mean() > 0.5, sample.name
        assert np.nanmedian(ratios) == pytest.approx(1, abs=0.04), sample.name
        assert np.nanmedian(abs(ratios - 1)) < 0.06, sample.name


@pytest.mark.parametrize(
    ("steps_m", "path", "scale"),
    [
        ([1.0] * 10, {}, "height"),
        ([1.0] * 10, {}, "poses"),
        (np.linspace(0.4, 1.5, 10), {}, "speed"),
        ([0.08] * 50, {}, "height"),  # 60 frames a second, or a walk
        ([-0.8] * 10, {}, "height"),
        ([0.5] * 12, {"height_m": 1.0, "pitch_deg": 12}, "height"),
        ([0.2] * 12, {"height_m": 1.2, "pitch_deg": 35}, "height"),
    ],
    ids=[
        "height",
        "poses",
        "speed",
        "small steps",
        "reversing",
        "low and looking down",
        "seeing only the floor",
    ],
)
def test_hints_are_in_metres(tmp_path, steps_m, path, scale):
    dataset = traced(tmp_path, weaving_path(steps_m, **path), scales=[scale]).dataset
    assert len(dataset.samples) > 0.7 * len(steps_m)
    assert_in_metres(dataset, dataset.samples[:: len(steps_m) // 3])


def test_a_red_light_and_a_turn_on_the_spot_are_counted_and_left_out(tmp_path):
    steps_m = [1] * 6 + [0] * 8 + [1] * 6 + [0] * 24 + [1] * 6
    turns_deg = [0] * 20 + [6] * 12 + [-6] * 12 + [0] * 6
    found = traced(tmp_path, weaving_path(steps_m, turns_deg), scales=["height", "speed"])
    numbers = {int(sample.name[-10:-4]) for sample in found.dataset.samples}
    assert numbers >= {*range(7), *range(15, 20), *range(47, 50)}
    assert not numbers & {*range(7, 15), *range(26, 39)}
    assert found.lacks[Lack.STILL] == 8 and found.lacks.total() == 51 - len(numbers)
    assert found.lacks[Lack.NO_PARALLAX] >= 13
    assert_in_metres(found.dataset, found.dataset.samples[::4])


@pytest.mark.parametrize("scale", ["height", "poses"])
def test_a_cut_and_a_damaged_frame_are_never_neighbours(tmp_path, scale):
    poses = weaving_path([1] * 15)
    write_drive(tmp_path, "drive", 1, poses, CAMERA, scales=[scale])
    write_drive(tmp_path, "drive", 2, poses[:8], CAMERA, scales=[])
    if scale == "height":
        edit(tmp_path / "calibration.json", camera_height_m=1.6)
    (tmp_path / "frames/drive/000012.png").write_bytes(b"\x89PNG")
    dataset = trace(mtdepth.open_dataset(tmp_path)).dataset
    sound = [sample for sample in dataset.samples if not sample.fault]
    assert len(sound) >= 12 and "000012" not in str([s.moment.neighbours for s in sound])
    assert [s.name for s in dataset.samples if s.fault] == ["frames/drive/000012.png"]
    for sample in sound:
        names = sample.name, *sample.moment.neighbours
        assert len({name < "frames/drive/000008" for name in names}) == 1


def test_a_car_that_keeps_its_distance_stands_on_the_road(tmp_path):
    dataset = traced(tmp_path, weaving_path([1] * 8), car_ahead=CarAhead(10, 10)).dataset
    sample = dataset.samples[6]
    truth_m = read_depth(tmp_path / sample.name.replace("frames", "depth"))
    is_ahead = (read_ids(sample.labels[0]) == CAR) & (abs(truth_m - 10) < 0.3)
    is_ahead[:, :110] = is_ahead[:, 175:] = False
    assert is_ahead.sum() > 400
    assert np.mean(abs(against_truth(dataset, sample)[is_ahead] - 1) < 0.12) > 0.9
    unlabelled = mtdepth.open_dataset(tmp_path, labelled=False)
    assert np.mean(abs(against_truth(unlabelled, sample)[is_ahead] - 1) < 0.12) < 0.2


@pytest.mark.parametrize("masked", [True, False])
def test_a_bonnet_gives_no_hints_and_does_not_stop_the_camera(tmp_path, masked):
    write_drive(tmp_path, "drive", 1, weaving_path([1] * 8), CAMERA)
    bonnet = np.random.default_rng(0).integers(0, 256, (14, 288, 3), np.uint8)
    for path in tmp_path.glob("frames/drive/*"):
        write_image(path, np.vstack([read_image(path)[:-14], bonnet]))
    if masked:
        write_image(
            tmp_path / "mask.png", np.repeat(np.uint8([255] * 82 + [0] * 14)[:, None], 288, 1)
        )
    dataset = trace(mtdepth.open_dataset(tmp_path)).dataset
    ratios = against_truth(dataset, dataset.samples[5])
    assert np.isnan(ratios[-14:]).mean() > (0.999 if masked else 0.8)
    assert np.nanmedian(ratios) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("poses", "reason"),
    [
        (weaving_path([0] * 5), "6 were taken standing still"),
        (weaving_path([0] * 5, 3), "6 have no parallax"),
        (weaving_path([1] * 5, pitch_deg=-22), "no ground in view"),
    ],
)
def test_a_recording_that_cannot_teach_is_refused_with_the_reason(tmp_path, poses, reason):
    with pytest.raises(UserError, match=reason):
        traced(tmp_path, poses).dataset.refuse_faults()


def test_metres_are_never_invented(tmp_path):
    with pytest.raises(UserError, match=r"camera_height_m.*speed/ or poses/"):
        traced(tmp_path, weaving_path([1] * 5), scales=[])
    write_drive(tmp_path, "drive", 1, weaving_path([1] * 5), CAMERA, scales=["speed"])
    edit(tmp_path / "calibration.json", camera_height_m=1.2)
    with pytest.raises(UserError, match=r"of 1.2 m \(its speed would mean 1\.[56]\d m"):
        trace(mtdepth.open_dataset(tmp_path))


def test_a_recordings_images_are_not_kept():
    images, most_alive = [], 0

    def views():
        nonlocal most_alive
        for pose in weaving_path([0.3] * 20):
            grey = Drive.random(1).render(CAMERA, pose)[0][..., 1].copy()
            images.append(weakref.ref(grey))
            most_alive = max(most_alive, sum(image() is not None for image in images))
            yield View(grey, np.ones(grey.shape, bool))

    assert len(find_route(views(), CAMERA).legs) > 2 and most_alive <= 3


@pytest.mark.parametrize("scale", ["height", "speed"])
def test_real_hints_agree_with_lidar(shared_data, tmp_path, scale):
    video, truth = shared_data / "video", shared_data / "video_truth"
    (tmp_path / "frames/drive0001").mkdir(parents=True)
    for path in sorted(video.glob("frames/drive0001/*"))[:30]:
        shutil.copy(path, tmp_path / "frames/drive0001")
    shutil.copyfile(video / "calibration.json", tmp_path / "calibration.json")
    if scale == "speed":
        edit(tmp_path / "calibration.json", camera_height_m=None)
        (tmp_path / "speed").mkdir()
        shutil.copy(truth / "speed/drive0001.csv", tmp_path / "speed")
    dataset = trace(mtdepth.open_dataset(tmp_path)).dataset
    for sample in dataset.samples[5::10]:
        hints = motion_hints(dataset, sample, decode(dataset, sample))
        truth_m = read_depth(truth / f"depth/drive0001/{sample.name[-10:-4]}.png")
        ratios = 1 / (hints * truth_m)[(hints > 0) & (truth_m > 0)]
        assert len(ratios) > 0.8 * (truth_m > 0).sum() and abs(ratios - 1).mean() < 0.08
