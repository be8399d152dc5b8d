"""Score a model, or saved predictions, on a benchmark or on a folder with true depth."""

from __future__ import annotations

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_data, define_mounting, define_path, define_plugin, keywords


def define(flags: absl_flags.FlagValues) -> None:
    define_bench(flags)
    define_path(flags, "model", "A run folder or an export.")
    text = "A .npy [N, H, W] as monodepth or monodepth2 saves it, or a folder of depth PNGs."
    define_path(flags, "predictions", text)
    text = (
        "For a .npy: disparity, monodepth2 or m. For PNGs: as --depth_unit. Needed only where "
        "the values leave doubt."
    )
    absl_flags.DEFINE_string("predictions_unit", None, text, flags)
    absl_flags.DEFINE_string("crop", None, "garg (eigen's default), eigen or none.", flags)
    absl_flags.DEFINE_bool("flip", False, "Blend in the mirrored image's prediction.", flags)
    text = "Rescale each prediction by the truth's median, so that metres are not tested."
    absl_flags.DEFINE_bool("median_scaling", False, text, flags)
    absl_flags.DEFINE_bool("allow_overlap", False, "Score frames that the model trained on.", flags)
    define_path(flags, "json", "Write the result, with its settings, to this file.")
    define_path(flags, "save_predictions", "Write the model's disparities to this .npy.")
    text = "Write this .zip for KITTI's server, from --data=test_depth_prediction_anonymous."
    define_path(flags, "submission", text)
    define_plugin(flags)


def define_bench(flags: absl_flags.FlagValues) -> None:
    """The flags that say what to score on, which `report` has too."""
    text = "eigen, eigen_improved, kitti2015 or cityscapes. Your own folder needs none."
    absl_flags.DEFINE_string("benchmark", None, text, flags)
    define_data(flags)
    absl_flags.DEFINE_float("max_depth_m", 80, "The depth cap.", flag_values=flags)
    text = "One step of a folder's depth/: kitti (1/256 m, the default), mm, cm, or 0.2mm."
    absl_flags.DEFINE_string("depth_unit", None, text, flags)
    text = "The height of a folder's camera over the ground, in place of its calibration.json's."
    define_mounting(flags, text)


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.evaluation.evaluate import evaluate
    from mtdepth.evaluation.summary import summary

    print(summary(evaluate(**keywords(flags))))
