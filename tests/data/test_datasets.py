import shutil

import numpy as np
import pytest

from mtdepth.data.batches import Batches
from mtdepth.data.datasets import open_dataset
from mtdepth.data.pool import Pool
from mtdepth.data.targets.hints import stereo_hints
from mtdepth.errors import UserError
from mtdepth.images import read_depth, read_image, write_image
from mtdepth.io.cache import UNCACHED_CODE
from tests.support import CAMERA, python, store_of


def test_a_kitti_list_finds_pngs_and_keeps_each_days_camera(kitti):
    dataset = open_dataset(kitti, kitti / "train.txt")
    first, last = dataset.samples[0], dataset.samples[-1]
    assert first.images[1] == "2011_09_26/2011_09_26_drive_0005_sync/image_03/data/0000000000.png"
    assert (first.frame, last.frame) == ("2011_09_26_drive_0005/0", "2011_09_28_drive_0001/2")
    assert (first.camera.fx, last.camera.fx) == (180, 176)
    assert last.camera.baseline_m == pytest.approx(0.5373)


def test_a_pair_that_monodepth2_lists_for_both_sides_counts_once(kitti, tmp_path):
    (tmp_path / "list").write_text(
        "".join(f"2011_09_26/2011_09_26_drive_0005_sync 1 {s}\n" for s in "lr")
    )
    assert len(open_dataset(kitti, tmp_path / "list").samples) == 1


def test_kitti_raw_needs_a_list(kitti):
    with pytest.raises(UserError, match="--list=eigen_train"):
        open_dataset(kitti)


@pytest.mark.parametrize("listed", [False, True])
def test_cityscapes_trains_on_the_top_four_fifths_of_train_and_extra(cityscapes, listed):
    dataset = open_dataset(cityscapes, cityscapes / "train.txt" if listed else None)
    assert [sample.camera.baseline_m for sample in dataset.samples] == [
        0.209313,
        0.209313,
        0.222126,
    ]
    store = store_of(dataset, 102, 256, 0)
    whole = read_image(cityscapes / dataset.samples[2].images[1])
    assert np.array_equal(store.arrays(store.records[2])["right"], whole[:102])
    assert store.records[0].camera.size == (256, 102)


def test_a_view_without_labels_is_ignored_everywhere(own_street):
    shutil.rmtree(own_street / "labels/right")
    store = store_of(open_dataset(own_street), 32, 96, 0)
    arrays = store.arrays(store.records[0])
    assert arrays["left.labels"].max() < 6 and (arrays["right.labels"] == 255).all()


def test_hints_find_the_true_disparity(street):
    left, right = (read_image(street / side / "000000.png") for side in ("left", "right"))
    hints = stereo_hints(left, right, 96, 288, 0.2)[0].astype(float)
    truth_m = read_depth(street / "depth/000000.png")
    both = (hints > 0) & (truth_m > 0)
    assert both.sum() > 0.7 * (truth_m > 0).sum()
    assert np.median(abs(CAMERA.depth_m(hints[both]) / truth_m[both] - 1)) < 0.04


def test_hints_place_what_one_camera_cannot_see_behind_and_reach_the_border():
    random = np.random.default_rng(0)
    wall, board = (random.integers(0, 256, (48, width, 3), np.uint8) for width in (328, 60))
    left, right = wall[:, :320].copy(), wall[:, 8:].copy()
    left[:, 150:210], right[:, 126:186] = board, board
    hints_px = stereo_hints(left, right, 48, 320, 0.1)[:, 8:-8].astype(float) * 320
    unseen = hints_px[0, :, :8], hints_px[0, :, 134:146], hints_px[1, :, 190:202]
    assert np.mean(abs(np.hstack([*unseen, hints_px[1, :, -8:]]) - 8) < 1) > 0.95
    assert hints_px[0, :, 155:205] == pytest.approx(24, abs=0.5)


def test_the_cache_decodes_once_and_never_serves_a_changed_image(own_street, monkeypatch):
    def first_image():
        store = store_of(open_dataset(own_street), 96, 288, 0)
        return store.arrays(store.records[0])["left"]

    before = first_image()
    with monkeypatch.context() as patch:
        patch.setattr("mtdepth.data.store.decode", None)
        assert np.array_equal(first_image(), before)
    write_image(own_street / "left/000000.png", before // 2)
    assert np.array_equal(first_image(), before // 2)


def test_past_its_cap_or_damaged_the_cache_gives_the_same_arrays(street, tmp_path, monkeypatch):
    monkeypatch.setenv("MTDEPTH_CACHE", str(tmp_path))
    monkeypatch.setenv("MTDEPTH_CACHE_GB", "0.001")
    for height in 64, 96:  # the second size must evict the first
        store = store_of(open_dataset(street), height, 288, 0)
    entries = list((tmp_path / "entries").iterdir())
    assert 0.5e6 < sum(path.stat().st_size for path in entries) <= 1e6
    assert {path.name for path in entries} < {k for r in store.records for k in r.keys.values()}
    entries[0].write_bytes(entries[0].read_bytes()[:-999] + bytes(999))
    for record in store.records:
        assert np.array_equal(store.arrays(record)["left"], read_image(street / record.sample.name))


def test_a_batch_depends_only_on_seed_and_step_and_an_epoch_holds_each_sample_once(street):
    store = store_of(open_dataset(street), 32, 96, 0)
    batches, again, other = (Batches(Pool([store]), store.records, 4, seed) for seed in (0, 0, 1))
    epochs = [
        [x.tobytes() for k in steps for x in batches.batch(k)["left"]]
        for steps in ((0, 1, 2), (3, 4, 5))
    ]
    assert len(set(epochs[0])) == 12 and set(epochs[0]) == set(epochs[1]) and epochs[0] != epochs[1]
    for name, values in batches.batch(7).items():
        assert np.array_equal(
            values, np.concatenate([again.batch(7, part, 2)[name] for part in (0, 1)])
        )
    assert not np.array_equal(other.batch(7)["draws"], batches.batch(7)["draws"])


def test_cityscapes_faulty_frame_is_not_listed(cityscapes, tmp_path):
    root = shutil.copytree(cityscapes, tmp_path / "cityscapes")
    before = len(open_dataset(root).samples)
    faulty = root / "leftImg8bit/train_extra/troisdorf/troisdorf_000000_000073_leftImg8bit.png"
    faulty.parent.mkdir()
    faulty.write_bytes(b"")
    assert len(open_dataset(root).samples) == before


def test_absolute_paths_in_a_list_find_their_labels_and_never_are_them(street, unseen, tmp_path):
    lines = [f"{street}/left/000000.png", f"{unseen}/left/000100.png"]
    (tmp_path / "list.txt").write_text("\n".join(lines))
    inside, outside = open_dataset(street, tmp_path / "list.txt", right=False).samples
    assert inside.labels == (f"{street}/labels/left/000000.png",)
    assert outside.labels == (None,) and "labels" in outside.fault


def test_no_code_that_cache_keys_leave_out_makes_an_entry():
    makers = "data.store", "data.targets", "data.checks.survey", "data.datasets", "evaluation.units"
    code = f"import sys, {', '.join(f'mtdepth.{name}' for name in makers)}; print(*sys.modules)"
    used = {name.split(".")[1] for name in python(code).split() if name.startswith("mtdepth.")}
    assert "images" in used and not used & {name.removesuffix(".py") for name in UNCACHED_CODE}
