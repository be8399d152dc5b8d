"""Train a model into a run folder. The same command resumes it, and more --steps extend it.

Flags without a default take the recipe's value: see docs/recipes.md."""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Any

from absl import flags as absl_flags

from mtdepth.cli.parsing import (
    DATA_KINDS,
    define_device,
    define_list,
    define_path,
    define_plugin,
    define_xla,
    keywords,
)
from mtdepth.recipes import DEFAULT_RECIPE, RECIPES, settings
from mtdepth.training.cluster import PRECISIONS

_DEFINERS: dict[object, Callable[..., object]] = {
    bool: absl_flags.DEFINE_bool,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
}


class _Folders(absl_flags.ListParser):
    """Repeats add up as a list's do, but the library parts it: a folder's name may have a comma."""

    def parse(self, argument: Any) -> Any:
        if not argument:
            raise ValueError("the path is empty")
        return argument


def define(flags: absl_flags.FlagValues) -> None:
    text = f"DIR[,DIR...]. {DATA_KINDS}. --list, --labels and --val_list are the first one's."
    absl_flags.DEFINE(_Folders(), "data", None, text, flags, absl_flags.ArgumentSerializer())
    define_list(flags)
    define_path(flags, "labels", "A labels folder. By default, labels/ under --data.")
    define_path(flags, "out", "The run folder.", required=True)
    text = f"Default: {DEFAULT_RECIPE}, the run's own when resuming, or that of --init_from."
    absl_flags.DEFINE_enum("recipe", None, list(RECIPES), text, flags)
    absl_flags.DEFINE_string("val_list", None, "A list of samples to score as the run goes.", flags)
    define_path(
        flags, "init_from", "Start from the weights of this run, SavedModel or weights file."
    )
    text = "Also learn from this run or export, or from an ONNX model of relative inverse depth."
    absl_flags.DEFINE_string("teacher", None, text, flags)
    text = "A .safetensors file in place of the hub's, or 'random' to train from scratch."
    absl_flags.DEFINE_string("encoder_weights", None, text, flags)
    text = "Of the network's arithmetic. Default: auto, or the run's own when resuming."
    absl_flags.DEFINE_enum("precision", None, PRECISIONS, text, flags)
    define_device(flags)
    define_xla(flags)
    absl_flags.DEFINE_bool("skip_bad", None, "Leave bad samples out instead of refusing.", flags)
    text = "Time between checkpoints. By default 30 to 600, so that saving takes 1% of the time."
    absl_flags.DEFINE_float("checkpoint_seconds", None, text, 0, flag_values=flags)
    define_plugin(flags)
    for name, field in settings().items():
        if typing.get_origin(field.annotation) is typing.Literal:
            choices = typing.get_args(field.annotation)
            absl_flags.DEFINE_enum(name, None, choices, field.description, flags)
        else:
            define_flag = _DEFINERS.get(field.annotation, absl_flags.DEFINE_list)
            define_flag(name, None, field.description, flag_values=flags)


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.training.train import train

    given = keywords(flags)
    run = train(given.pop("data", None), **given)
    print(f"The model is in {run}. Next: mtdepth predict --model={run} --out=DIR IMAGE...")
