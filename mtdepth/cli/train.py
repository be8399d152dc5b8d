"""Train a model into a run folder. The same command resumes it, and more --steps extend it.

Flags without a default take the recipe's value: see docs/recipes.md."""

from __future__ import annotations

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_data, define_path, keywords
from mtdepth.recipes import DEFAULT_RECIPE, RECIPES, settings
from mtdepth.training.cluster import PRECISIONS


def define(flags: absl_flags.FlagValues) -> None:
    define_data(flags, required=False)
    define_path(flags, "labels", "A labels folder. By default, labels/ under --data.")
    define_path(flags, "out", "The run folder.", required=True)
    text = f"Default: {DEFAULT_RECIPE}, or the run's own when resuming."
    absl_flags.DEFINE_enum("recipe", None, list(RECIPES), text, flags)
    absl_flags.DEFINE_string("val_list", None, "A list of pairs to score as the run goes.", flags)
    define_path(flags, "init_from", "Start from the weights of this run folder or SavedModel.")
    text = "A .safetensors file in place of the hub's, or 'random' to train from scratch."
    absl_flags.DEFINE_string("encoder_weights", None, text, flags)
    text = "Of the network's arithmetic. Default: auto, or the run's own when resuming."
    absl_flags.DEFINE_enum("precision", None, PRECISIONS, text, flags)
    absl_flags.DEFINE_bool("skip_bad", None, "Leave bad samples out instead of refusing.", flags)
    text = "Time between checkpoints. By default 30 to 600, so that saving takes 1% of the time."
    absl_flags.DEFINE_float("checkpoint_seconds", None, text, 0, flag_values=flags)
    definers = {"bool": "DEFINE_bool", "int": "DEFINE_integer", "float": "DEFINE_float"}
    for field in settings():
        text, choices = field.metadata["help"], field.metadata["choices"]
        if choices:
            absl_flags.DEFINE_enum(field.name, None, choices, text, flags)
        else:
            getattr(absl_flags, definers[str(field.type)])(
                field.name, None, text, flag_values=flags
            )


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.training.train import train

    given = keywords(flags)
    run = train(given.pop("data", None), **given)
    print(f"The model is in {run}. Next: mtdepth predict --model={run} --out=DIR IMAGE...")
