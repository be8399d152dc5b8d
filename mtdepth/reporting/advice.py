"""For each topic of a report, what one model's figures mean and what to do about them."""

from __future__ import annotations

from typing import NamedTuple

from mtdepth.evaluation.breakdown import Group
from mtdepth.reporting.measure import Measured

MUCH_WORSE = 1.5  # than the headline
MIN_SHARE = 0.005  # of the pixels, for a distance or a class to be named
WRONG_SCALE = 0.1
CALIBRATED = 1.3  # the factor by which the mean uncertainty may miss abs_rel
USEFUL_RATIO = 0.7  # of the surer half's error to all pixels'
STEADY = 0.1  # the change that 95% of a steady model's pixels stay under
TREND = 0.05  # a change in the held-out error that is more than noise
VIDEO_MS = 100


class Finding(NamedTuple):
    text: str
    is_warning: bool = False


NO_DEPTH = Finding("No depth was scored for this model.")


def overview(model: Measured) -> list[Finding]:
    scores, found = model.scores, []
    if seen := scores["overlapping_frames"]:
        text = (
            f"It trained on {seen:,} of these frames, so every figure here flatters it. Report on "
            "a recording that it has not seen."
        )
        found.append(Finding(text, True))
    if scores["abs_rel"] is None:
        return [*found, NO_DEPTH]
    error = scores["abs_rel"]
    found.append(Finding(f"Its depth is {error:.1%} off on average: {10 * error:.1f} m in 10 m."))
    found += [finding for finding in distance(model) if finding.is_warning]
    if abs(off := scores["median_ratio"] - 1) > WRONG_SCALE:
        text = (
            f"The whole scene reads {_too(off)}. Check the focal length, the baseline and the "
            "camera's height, in this folder and in the one that it trained on."
        )
        found.append(Finding(text, True))
    if scores["other_lens"]:
        found.append(Finding("This is not its own camera. Training on this one would help most."))
    if scores["coverage"] < 1 - MIN_SHARE:
        missing = 1 - scores["coverage"]
        found.append(
            Finding(f"It gives no depth for {missing:.0%} of the pixels: those are left out.")
        )
    if withheld := scores["withheld_frames"]:
        text = (
            f"{withheld:,} frames are so unlike its training data that predict gives them no "
            "depth. They are scored here all the same. Train on frames like them."
        )
        found.append(Finding(text, True))
    return found


def distance(model: Measured) -> list[Finding]:
    bands = _large(model.by_distance)
    if not bands:
        return [NO_DEPTH]
    near, best = bands[0], min(bands, key=lambda band: band.abs_rel)
    headline = model.scores["abs_rel"]
    if near.abs_rel > MUCH_WORSE * headline:
        text = (
            f"Near things are much worse than the headline of {headline:.0%}: at {near.name} the "
            f"error is {near.abs_rel:.0%}, and they read {_too(near.bias)}. Do not rely on it "
            "for near obstacles until it has trained on frames that have some."
        )
        return [Finding(text, True)]
    text = f"The nearest things, at {near.name}, are {near.abs_rel:.0%} off. "
    worst = max(bands, key=lambda band: band.abs_rel)
    if worst is near or worst.abs_rel < MUCH_WORSE * best.abs_rel:
        return [Finding(f"{text}Allow for that much at any distance.")]
    return [Finding(f"{text}Allow for {worst.abs_rel:.0%} at {worst.name}, where it is worst.")]


def classes(model: Measured) -> list[Finding]:
    if model.scores["abs_rel"] is None:
        return [NO_DEPTH]
    groups = _large(model.by_class)
    if not groups:
        return [Finding("Neither the folder nor the model has labels. mtdepth label writes some.")]
    worst = max(groups, key=lambda group: group.abs_rel)
    text = (
        f"Of the common classes it is worst on “{worst.name}”, which is {worst.abs_rel:.0%} off "
        f"and reads {_too(worst.bias)}. If that class matters to you, train on more of it."
    )
    return [Finding(text)]


def uncertainty(model: Measured) -> list[Finding]:
    scores = model.scores
    if "uncertainty_mean" not in scores:
        return [
            Finding("It has no uncertainty. To get one, train depth with any recipe but paper.")
        ]
    expected, made, ratio = (scores[k] for k in ("uncertainty_mean", "abs_rel", "surer_half_ratio"))
    text = f"It expects an error of {expected:.1%} and makes {made:.1%}, so"
    if expected / CALIBRATED <= made <= expected * CALIBRATED:
        level = Finding(f"{text} you can take its uncertainty as it is.")
    else:
        factor = made / max(expected, 1e-6)
        level = Finding(f"{text} multiply its uncertainty by {factor:.2g} here.", made > expected)
    text = f"The surer half of its pixels has {ratio:.0%} of the error of all, so"
    if ratio < USEFUL_RATIO:
        return [level, Finding(f"{text} dropping uncertain pixels pays.")]
    return [level, Finding(f"{text} dropping uncertain pixels gains little.", True)]


def flicker(model: Measured) -> list[Finding]:
    scores, found = model.scores, []
    if "flicker_p95" in scores:
        text = f"One pixel in twenty jumps by over {scores['flicker_p95']:.0%} between frames."
        if scores["flicker_p95"] > STEADY:
            found.append(Finding(f"{text} On a video, predict --steady calms that."))
        else:
            found.append(Finding(f"{text} That is steady enough to use frame by frame."))
    if "flicker_labels" in scores:
        found.append(Finding(f"{scores['flicker_labels']:.1%} of its labels flip."))
    return found


def training(model: Measured) -> list[Finding]:
    if not model.curves:
        return [Finding("It has no curves. Only a run folder keeps them, in logs/.")]
    errors = [error for _, error in sorted(model.curves.get("val/abs_rel", {}).items())]
    if len(errors) < 2:
        return [Finding("It has too few depth scores on held-out frames to show a trend.")]
    if errors[-1] > (1 + TREND) * min(errors):
        text = (
            f"Its held-out error rose from {min(errors):.1%} to {errors[-1]:.1%}. More recordings "
            "will help more than more steps."
        )
        return [Finding(text, True)]
    if errors[-1] < (1 - TREND) * errors[(len(errors) - 1) * 2 // 3]:
        return [Finding("Its held-out error was still falling. Train it for more --steps.")]
    text = (
        "Its held-out error levelled off, as it does when the learning rate falls. Try a run with "
        "twice the --steps; if that gains little, add recordings."
    )
    return [Finding(text)]


def speed(model: Measured) -> list[Finding]:
    time_ms = model.scores["ms_per_frame"]
    text = f"It keeps up with a camera of {1000 / time_ms:.3g} frames a second on this machine."
    if time_ms > VIDEO_MS:
        text += " For more, export it to ONNX, or distil it into the tiny recipe."
    return [Finding(text)]


def _large(groups: list[Group]) -> list[Group]:
    return [group for group in groups if group.share >= MIN_SHARE]


def _too(bias: float) -> str:
    return f"{abs(bias):.0%} too {'far' if bias > 0 else 'near'}"
