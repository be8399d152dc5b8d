"""`mtdepth demo`: the whole road on a synthetic street, through the ordinary code."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.core.runs import RunFolder
from mtdepth.demo.drive import CarAhead, weaving_path, write_drive
from mtdepth.demo.figures import Panel, Row, depth_panel, labels_panel, save_grid, uncertainty_panel
from mtdepth.demo.street import write_street
from mtdepth.errors import UserError
from mtdepth.evaluation.evaluate import evaluate
from mtdepth.exporting.export import export
from mtdepth.gate.outputs import OutputFolder
from mtdepth.gate.ownership import untouched_json
from mtdepth.images import find_files, read_depth, read_image
from mtdepth.inference.model import Model, load
from mtdepth.io.files import StrPath, inside, write_json
from mtdepth.recipes import get_recipe
from mtdepth.training.train import train

log = logging.getLogger(__name__)

RESULTS = "demo.json", "demo.png", "saved_model"
SEEDS = {"train": range(160), "test": range(1000, 1020)}
DRIVES, DRIVE_STEPS = 8, 24
RECIPE = get_recipe(
    "fast", height=64, width=192, channels=0.5, semantic_weight=0.5, encoder_rate_factor=1.0
)


def demo(out: StrPath, steps: int, video: bool = False) -> dict[str, Any]:
    """Render, train, score, draw and export into `out`. Returns the scores on unseen streets.

    With `video` it trains on one camera's drives and its height, and not on stereo pairs.
    Called again, it goes on from what is there.
    """
    folder, outputs = Path(out), _claim(out)
    for name, seeds in SEEDS.items():
        if not (folder / name).exists():
            log.info("Rendering streets to %s.", folder / name)
            with outputs.write(name) as partial:
                if video and name == "train":
                    _write_drives(partial)
                else:
                    write_street(partial, seeds)
    if video != (folder / "train" / "frames").is_dir():
        raise UserError(
            f"{out} holds the demo {'without' if video else 'with'} --video. Choose another --out."
        )
    # A demo that was begun keeps its own recipe, which may be an earlier version's.
    recipe = None if RunFolder(folder / "run").checkpoints() else RECIPE
    run = train(folder / "train", folder / "run", recipe, steps=steps, encoder_weights="random")
    model = load(run)
    truths = [read_depth(path) for path in find_files(folder / "test" / "depth")]
    result = evaluate("stereo", folder / "test", model=model)
    result["constant_abs_rel"] = best_constant_abs_rel(truths, result["max_depth_m"])
    with outputs.write("demo.json") as partial:
        write_json(partial, result)
    with outputs.write("demo.png") as partial:
        save_grid(partial, _rows(model, folder / "test", truths[:3]))
    with outputs.write("saved_model") as partial:
        export(run, partial)
    return result


def _write_drives(folder: Path) -> None:
    for seed in range(DRIVES):
        car_ahead = CarAhead(start_m=8 + 2 * seed, speed_m_s=10)
        path = weaving_path([1.0] * DRIVE_STEPS)
        write_drive(folder, f"drive{seed}", seed, path, car_ahead=car_ahead)


def _claim(out: StrPath) -> OutputFolder:
    """A new folder, or an earlier demo's."""
    outputs = OutputFolder(out, "demo")
    if not (any(outputs.history()) or outputs.is_empty()):
        # Version 0.2.0 kept no ledger. Its demo.json was empty until the scores were known.
        earlier = untouched_json(outputs.path / "demo.json")
        if earlier is None or (earlier and "constant_abs_rel" not in earlier):
            raise UserError(f"{out} already exists, and is not a demo's. Choose another --out.")
        results = RESULTS if earlier else RESULTS[:1]
        outputs.adopt(name for name in results if (outputs.path / name).exists())
    outputs.claim(RESULTS)
    inside(out, "run")
    return outputs


def best_constant_abs_rel(truths: list[np.ndarray], max_depth_m: float) -> float:
    """The score of the one depth that does best over all frames: a weighted median."""
    valid = [depth[(depth > 0) & (depth < max_depth_m)].astype(float) for depth in truths]
    depths = np.concatenate(valid)
    weights = np.concatenate([1 / (depth * depth.size * len(valid)) for depth in valid])
    best = np.quantile(depths, 0.5, weights=weights, method="inverted_cdf")
    return float(np.sum(weights * abs(depths - best)))


def _rows(model: Model, test: Path, truths: list[np.ndarray]) -> list[Row]:
    """The picture's row for each street."""
    assert model.camera and model.classes
    nearest_m = model.camera.depth_m(model.recipe.max_disparity)
    rows: list[Row] = []
    for path, truth_m in zip(find_files(test / "left"), truths, strict=False):
        result = model.predict(read_image(path))
        assert result.labels is not None
        depth_m = result.maps.get("depth_m", np.zeros_like(truth_m))
        row = {"Image": Panel(result.image), "Predicted depth": depth_panel(depth_m, nearest_m)}
        if result.uncertainty is not None:
            row["Uncertainty"] = uncertainty_panel(result.uncertainty)
        row["Predicted labels"] = labels_panel(result.labels, model.classes)
        row["True depth"] = depth_panel(truth_m, nearest_m)
        rows.append(row)
    return rows
