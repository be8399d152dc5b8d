"""Write one HTML page that shows how wrong some models are, and where. It needs no true depth."""

from __future__ import annotations

from pathlib import Path

from absl import flags as absl_flags

from mtdepth.cli.evaluate import define_bench
from mtdepth.cli.parsing import define_path, define_plugin, keywords


def define(flags: absl_flags.FlagValues) -> None:
    text = "Run folders or exports, parted by commas. Required."
    absl_flags.DEFINE_list("model", None, text, flags, required=True)
    define_bench(flags)
    define_path(flags, "out", "The page, such as report.html.", required=True)
    define_path(flags, "json", "Write each model's figures to this file.")
    define_plugin(flags)


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.reporting.report import report, summary

    arguments = keywords(flags)
    arguments["model"] = [name and Path(name).expanduser() for name in flags.model]
    print(summary(report(**arguments)))
    print(f"Open {flags.out} in a browser.")
