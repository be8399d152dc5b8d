"""Check the install and the devices, and time a few steps of each recipe. No data, no download.

The status is 1 if something is wrong. The output is what a bug report should hold."""

from __future__ import annotations

import functools

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_device, define_xla
from mtdepth.doctor.examination import RECIPES, Examination
from mtdepth.errors import UserError


def define(flags: absl_flags.FlagValues) -> None:
    text = "The recipes to try. With none, as in --recipes=, it takes seconds."
    absl_flags.DEFINE_list("recipes", ",".join(RECIPES), text, flags)
    define_device(flags)
    define_xla(flags)


def main(flags: absl_flags.FlagValues) -> None:
    write = functools.partial(print, flush=True)
    if faults := Examination(write, flags.device, flags.xla).run(flags.recipes):
        raise UserError(f"Faults found: {len(faults)}. Each is described above.")
    print("\nNo fault found.")
