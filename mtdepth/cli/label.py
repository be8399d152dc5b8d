"""Write pseudo-labels for both views of a dataset. Run it again to finish an interrupted call."""

from __future__ import annotations

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_data, define_device, define_path, define_plugin, keywords
from mtdepth.labelling import DEFAULT_TEACHER


def define(flags: absl_flags.FlagValues) -> None:
    define_data(flags)
    define_path(flags, "out", "The labels folder. train looks in labels/ under --data.", True)
    text = (
        "An mtdepth model, an ONNX segmentation model, or its Hugging Face name. The default's "
        "weights are NVIDIA's, for non-commercial use only."
    )
    absl_flags.DEFINE_string("teacher", DEFAULT_TEACHER, text, flags)
    absl_flags.DEFINE_bool("flip", False, "Average with the mirrored image's prediction.", flags)
    text = "Ignore pixels whose best class has a lower probability."
    absl_flags.DEFINE_float("min_confidence", 0, text, flag_values=flags)
    define_device(flags)
    define_plugin(flags)


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.labelling.label import label

    count = label(**keywords(flags))
    print(f"Wrote {count:,} label files to {flags.out}.")
