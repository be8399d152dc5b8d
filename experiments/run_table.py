"""Run one of the paper's tables: train what is missing, resume what is unfinished, score, and
write Markdown, CSV and LaTeX. Flags after a bare -- go to every mtdepth train."""

from __future__ import annotations

import gc
import itertools
import sys

from absl import flags as absl_flags

import mtdepth
from experiments.tables import FOLDER, SUFFIXES, TABLES, Row, Scored, write_table
from mtdepth.cli.main import dispatch, run_script
from mtdepth.cli.parsing import define_path
from mtdepth.errors import UserError
from mtdepth.evaluation.bench import open_benchmark
from mtdepth.gate.outputs import OutputFolder
from mtdepth.io.files import inside, write_json

ARGUMENTS = "[-- TRAIN_FLAG...]"


def define(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_enum("table", None, list(TABLES), "Required.", flags, required=True)
    define_path(flags, "data", "KITTI raw, with pseudo-labels in labels/.", required=True)
    define_path(flags, "test_data", "The benchmark's root: KITTI 2015 for table 4, else --data.")
    define_path(flags, "cityscapes", "Cityscapes, with pseudo-labels in labels/, for table 2.")
    define_path(flags, "out", "The folder for runs and tables.", required=True)
    absl_flags.DEFINE_list("seeds", "0", "One run of each row for each seed.", flags)
    absl_flags.DEFINE_list("rows", None, "Only these rows, by their flag files' names.", flags)
    absl_flags.DEFINE_string("test_list", None, "In place of the benchmark's own list.", flags)


def main(flags: absl_flags.FlagValues, train_flags: list[str]) -> None:
    table, test_data = TABLES[flags.table], flags.test_data or flags.data
    known = {row.name: row for row in table.rows}
    if unknown := set(flags.rows or ()) - set(known):
        raise UserError(f"--rows has no {min(unknown)!r}. Choose from: {', '.join(known)}.")
    rows = [known[name] for name in flags.rows or known]
    seeds = list(dict.fromkeys(flags.seeds))
    if not (seeds and all(seed.isdigit() for seed in seeds)):
        raise UserError("--seeds must be whole numbers, such as --seeds=0,1,2.")
    # What would fail only after days of training fails now.
    if any(row.pretraining for row in rows) and not flags.cityscapes:
        raise UserError(
            "Two rows start on Cityscapes. Give --cityscapes, or leave them out by --rows."
        )
    if flags.table == "4" and not flags.test_data:
        raise UserError("Table 4 is scored on KITTI 2015. Give its root as --test_data.")
    open_benchmark(table.benchmark, test_data, flags.test_list)[1].refuse_faults()
    outputs = OutputFolder(flags.out, "run_table")
    outputs.claim(f"table{flags.table}{suffix}" for suffix in SUFFIXES)
    outputs.claim(
        _score_name(row, seed, table.benchmark, cap)
        for row, seed, cap in itertools.product(rows, seeds, table.caps_m)
    )

    scored: dict[float, list[Scored]] = {cap: [] for cap in table.caps_m}
    for row in rows:
        for at_cap in scored.values():
            at_cap.append((row.title, []))
        for seed in seeds:
            run = _train(row, seed, flags, train_flags)
            model = mtdepth.load(run)
            for cap, at_cap in scored.items():
                result = mtdepth.evaluate(
                    table.benchmark,
                    test_data,
                    model=model,
                    list_name=flags.test_list,
                    max_depth_m=cap,
                )
                with outputs.write(_score_name(row, seed, table.benchmark, cap)) as partial:
                    write_json(partial, result | {"model": run})
                at_cap[-1][1].append(result)
    changes = f" Changed from the paper: {' '.join(train_flags)}." if train_flags else ""
    caption = (
        f"Table {flags.table}: trained on {flags.data}, scored on {result['frames']} frames of "
        f"{table.benchmark}, seeds {', '.join(seeds)}.{changes}"
    )
    lines = [line for at_cap in scored.values() for line in at_cap]
    print(write_table(flags.out / f"table{flags.table}", caption, table.metrics, lines))


def _score_name(row: Row, seed: str, benchmark: str, cap_m: float) -> str:
    """Beside the run, as a run folder holds only what training writes."""
    return f"{row.same_as or row.flags}/seed{seed}_{benchmark}_{cap_m:g}m.json"


def _train(row: Row, seed: str, flags: absl_flags.FlagValues, train_flags: list[str]) -> str:
    def stage(name: str, run: str, *own: str) -> str:
        out = inside(flags.out, f"{run}/seed{seed}").resolve()
        dispatch(
            [
                "train",
                f"--flagfile={FOLDER / name}.flags",
                *own,
                f"--seed={seed}",
                f"--out={out}",
            ]
        )
        gc.collect()  # frees the device's memory for the next run
        return str(out)

    start = []
    if row.pretraining:
        # Without a list, Cityscapes is train and train_extra: a --list for KITTI must not reach it.
        shared = ["--list=" if flag.startswith("--list=") else flag for flag in train_flags]
        first = stage(row.pretraining, row.pretraining, *shared, f"--data={flags.cityscapes}")
        start = [f"--init_from={first}"]
    return stage(row.flags, row.same_as or row.flags, *train_flags, f"--data={flags.data}", *start)


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))
