import csv

import numpy as np
import pytest
from absl import flags as absl_flags

from experiments import draw_figures, run_table
from experiments.tables import FOLDER, TABLES, write_table
from mtdepth.cli import parsing, train
from mtdepth.cli.main import run_script
from mtdepth.data.augment import augment
from mtdepth.losses.objective import loss_terms
from mtdepth.models.network import build_network
from mtdepth.recipes import settings
from tests.support import random_batch, tiny

STEREO = {"image", "left_right", "smoothness"}
BOTH, ALL = STEREO | {"semantic"}, STEREO | {"semantic", "cross_task"}
# The loss terms of each row, and whether it has feature fusion.
EXPECTED = {
    "table2/monodepth": (STEREO, False),
    "table2/eigen_depth": (STEREO, True),
    "table2/eigen_semantic": (ALL, True),
    "table2/cityscapes_eigen_depth": (STEREO, True),
    "table2/cityscapes_eigen_semantic": (ALL, True),
    "table3/ramirez": (ALL, False),
    "table3/depth_ff": (STEREO, True),
    "table3/depth_semantic": (BOTH, False),
    "table3/depth_semantic_ff": (BOTH, True),
    "table3/all": (ALL, True),
    "table4/semantic": ({"semantic"}, False),
    "table4/semantic_depth": (BOTH, False),
    "table4/semantic_depth_ff": (BOTH, True),
    "table4/all": (ALL, True),
}


def recipe_of(name):
    flags = absl_flags.FlagValues()
    train.define(flags)
    parsing.parse(flags, [f"--flagfile={FOLDER / name}.flags", "--out=run"], "train")
    changes = {name: flags[name].value for name in settings()}
    return tiny(flags.recipe, **{key: value for key, value in changes.items() if value is not None})


def terms_of(recipe):
    network, targets = build_network(recipe, 5), augment(random_batch(recipe), recipe)
    return network, loss_terms(network(targets["left"]), targets, recipe)


@pytest.mark.parametrize(
    "row", [row for t in TABLES.values() for row in t.rows], ids=lambda r: r.flags
)
def test_each_rows_flags_change_the_network_and_the_loss_as_it_says(row):
    recipe = recipe_of(row.flags)
    (network, terms), (expected, fused) = terms_of(recipe), EXPECTED[row.flags]
    layers = {layer.name for layer in network.layers}
    assert set(terms) == expected
    assert {"spp" in layers, "shared_iconv5" in layers, any("attention" in n for n in layers)} == {
        fused
    }
    assert recipe.semantic_weight == (1 if row.flags.startswith("table4") else 0.1)
    for twin in filter(None, [row.same_as, row.pretraining]):
        assert recipe_of(twin) == recipe


def test_ramirezs_term_and_nearest_upsampling_each_change_the_loss():
    ramirez = recipe_of("table3/ramirez")
    assert (ramirez.cross_task_weight, ramirez.cross_task_start) == (0.1, 0)
    variants = ramirez, ramirez.replace(cross_task="paper"), ramirez.replace(upsampling="bilinear")
    assert len({float(terms_of(recipe)[1]["cross_task"]) for recipe in variants}) == 3


@pytest.mark.parametrize("name", ["fast", "best"])
def test_the_full_eigen_flag_files_are_their_recipes(name):
    assert recipe_of(f"{name}_eigen").name == name


def test_a_table_gives_mean_and_spread_and_keeps_text_as_text(tmp_path):
    results = [{"abs_rel": value, "max_depth_m": 80.0, "frames": 20} for value in (0.1, 0.2)]
    markdown = write_table(tmp_path / "t", "on my_data/<b>50%", ["abs_rel"], [("all", results)])
    assert (
        "| all | 80 | 0.150 ± 0.071 |" in " ".join(markdown.split())
        and r"my\_data/\<b\>50%" in markdown
    )
    latex = (tmp_path / "t.tex").read_text()
    assert (
        r"all & 80 & 0.150 $\pm$ 0.071" in " ".join(latex.split())
        and r"my\_data/\ensuremath{<}b\ensuremath{>}50\%" in latex
    )
    (row,) = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert float(row["abs_rel_std"]) == pytest.approx(np.sqrt(0.005)) and row["seeds"] == "2"


@pytest.mark.parametrize(
    ("script", "flag", "name"),
    [(run_table, "--table=3", "table3.tex"), (draw_figures, "--runs=runs", "figure4.png")],
)
def test_a_script_does_not_replace_someones_file(kitti, tmp_path, capsys, script, flag, name):
    (tmp_path / name).write_text("mine")
    flags = [flag, f"--data={kitti}", f"--test_list={kitti}/test.txt", f"--out={tmp_path}"]
    if script is draw_figures:
        flags.append("--figures=4")
    assert run_script(script.__name__, flags) == 1
    assert f"{name} would be replaced" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
