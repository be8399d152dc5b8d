"""Error by distance and by class, coverage, and the uncertainty's scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mtdepth
from mtdepth.core.classes import ClassTable
from mtdepth.evaluation.summary import summary
from mtdepth.images import write_image
from mtdepth.metrics import surer_half_error
from tests.evaluation.wall import SHAPE, folder_of, wall

STRIPES_M = np.repeat([4, 8, 16, 16], 16)


def test_bands_and_classes_pool_the_pixels_of_all_frames(tmp_path):
    folder_of(tmp_path, [STRIPES_M, 5])
    for number in range(2):
        labels = np.broadcast_to(np.repeat(np.uint8([0, 1, 1, 255]), 16), SHAPE)
        write_image(tmp_path / f"labels/frames/{number}.png", labels.copy())
    classes = ClassTable.from_names(["low wall", "thin"], "model-labelled")
    classes.write(tmp_path / "labels/classes.json")
    result = mtdepth.evaluate(data=tmp_path, model=wall())
    expected = {
        "2_5m": (1.5, 1.5, 1 / 8),
        "5_10m": ((0.25 + 4 * 1) / 5, (0.25 + 4 * 1) / 5, 5 / 8),
        "10_20m": (0.375, -0.375, 2 / 8),
        "class_low_wall": ((1.5 + 1) / 2, (1.5 + 1) / 2, 1 / 4),
        "class_thin": ((0.25 + 0.375 + 2) / 4, (0.25 - 0.375 + 2) / 4, 1 / 2),
    }
    for group, figures in expected.items():
        found = [result[f"{name}_{group}"] for name in ("abs_rel", "bias", "share")]
        assert found == pytest.approx(figures, abs=1e-5)
    assert "abs_rel_20_40m" not in result and "uncertainty_mean" not in result
    assert result["classes_from"] == "folder"
    assert all(text in summary(result) for text in ("2 to 5 m", "low_wall", "model-labelled"))


def test_the_surer_half_is_that_of_the_lowest_uncertainty(tmp_path):
    folder_of(tmp_path, [STRIPES_M])
    model = wall(uncertainty=np.repeat([0.4, 0.1, 0.2, 0.3], 16))
    result = mtdepth.evaluate(data=tmp_path, model=model)
    assert result["uncertainty_mean"] == pytest.approx(0.25)
    assert result["surer_half_ratio"] == pytest.approx((0.25 + 0.375) / 2 / 0.625)


@given(st.lists(st.floats(0, 5), min_size=1, max_size=30))
def test_a_flat_uncertainty_gains_nothing_and_a_perfect_one_most(values):
    errors = np.array(values)
    assert surer_half_error(errors, np.ones_like(errors)) == pytest.approx(errors.mean())
    lower_half = np.sort(errors.repeat(2))[: len(errors)]
    assert surer_half_error(errors, errors) == pytest.approx(lower_half.mean(), abs=1e-9)


def test_withheld_frames_are_scored_and_masked_pixels_are_not(tmp_path):
    folder_of(tmp_path, [STRIPES_M])
    mask = np.broadcast_to(STRIPES_M > 4, SHAPE).copy()
    result = mtdepth.evaluate(data=tmp_path, model=wall(uncertainty=1.0, mask=mask))
    assert (result["withheld_frames"], result["coverage"]) == (1, 0.75)
    assert result["abs_rel"] == pytest.approx((0.25 + 2 * 0.375) / 3)
