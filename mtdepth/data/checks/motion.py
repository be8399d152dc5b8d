"""Whether a moving rig took its two views at different moments.

A camera that is k baselines ahead of its place sees near things spread out from the centre. With x
and y as fractions of the focal length, a match then has

    row offset = k * (y * disparity - x * row offset)

and its depth is wrong by about k * x, long before the median row offset reaches a pixel.
"""

from __future__ import annotations

import numpy as np

from mtdepth.data.checks.alignment import offsets_of, tolerance_px
from mtdepth.data.checks.regression import Slope, robust_slope
from mtdepth.geometry.camera import Camera

MIN_MATCHES = 30
MIN_TRAVEL_BASELINES = 0.15  # KITTI's synchronised pairs stay under this
MIN_STANDARD_ERRORS = 5
MIN_EFFECT = 0.15  # the deviation of the row offsets that the travel causes, in row tolerances
MIN_SHARE = 0.3  # the same, over the median row offset
MIN_GAIN_SHARE = 0.3  # of the least effect, which no other term may be able to explain
CLEARLY_BETTER = 0.8  # one fit's scatter over another's
_MIN_DISPARITY_SHARE = 0.2  # of the true one; where the travel cancels it, it tells nothing

EVIDENCE = "row offsets grow with disparity and with distance from the centre"
ADVICE = (
    "The cameras are out of step, as when one starts late or drops a frame. Trim or renumber that "
    "one's frames, or record with cameras that are triggered together."
)


def out_of_step(points: np.ndarray, camera: Camera) -> bool:
    """Whether one pair's rectified matches, [N, 4], show that the rig moved between its views."""
    if len(points) < MIN_MATCHES:
        return False
    disparity, rows = offsets_of(points).T
    rows = rows * camera.fx / camera.fy
    x, y = (points[:, 0] - camera.cx) / camera.fx, (points[:, 1] - camera.cy) / camera.fy
    turning = [x, x * y]  # roll and yaw; pitch is the fit's constant
    # A slightly wrong focal length or distortion spreads the rows too, but whatever the depth.
    lens_error = [y, y * (x * x + y * y)]
    # With the rows on both sides, this fit can also explain their noise, so it is only a guess.
    guess = robust_slope(rows, [*turning, y * disparity - x * rows]).value
    spread = y * disparity / np.maximum(1 + guess * x, _MIN_DISPARITY_SHARE)
    tolerance = tolerance_px(camera.width)
    # A calibration that is far off bends the rows a little in every way.
    least_effect_px = max(MIN_EFFECT * tolerance, MIN_SHARE * float(np.median(abs(rows))))

    def is_clear(travel: Slope) -> bool:
        return bool(
            abs(travel.value) > max(MIN_TRAVEL_BASELINES, MIN_STANDARD_ERRORS * travel.error)
            and np.std(travel.value * spread) > least_effect_px
            and travel.gain_px > MIN_GAIN_SHARE * least_effect_px
            and travel.scatter_px < 2 * tolerance
        )

    if is_clear(robust_slope(rows, [*turning, *lens_error, spread])):
        return True
    # Where depth follows the row, as on a road, the two are hard to tell apart in one fit.
    travel = robust_slope(rows, [*turning, spread])
    if not is_clear(travel):
        return False
    return travel.scatter_px < CLEARLY_BETTER * robust_slope(rows, turning + lens_error).scatter_px
