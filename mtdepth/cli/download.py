"""Fetch the published lists, or the raw KITTI drives that a split needs (175 GB for Eigen's).

The same command continues an interrupted download. Files already there are never changed.
Cityscapes and KITTI 2015 need a registration, so they are fetched from their own sites.
"""

from __future__ import annotations

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_path
from mtdepth.errors import UserError

ARGUMENTS = "lists|kitti"


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "out", "The folder for the lists, or the KITTI raw root.", required=True)
    absl_flags.DEFINE_enum(
        "split",
        None,
        ["eigen", "kitti"],
        "The split whose train, val and test lists are meant. Default: eigen's drives, and every "
        "list.",
        flags,
    )
    absl_flags.DEFINE_list(
        "drives", None, "Only these drives of the split, such as 2011_09_26_drive_0001.", flags
    )
    absl_flags.DEFINE_string(
        "mirror",
        None,
        "A URL to fetch everything from instead. Under it are the lists as NAME.txt, and KITTI's "
        "archives as DATE_calib.zip and DRIVE/DRIVE_sync.zip.",
        flags,
    )


def main(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    from mtdepth.download.kitti import download_kitti
    from mtdepth.download.lists import download_lists

    # An unset shell variable must not turn a few drives into all of them.
    if flags.drives == []:
        raise UserError("--drives is empty. Name some drives, or leave it out to fetch them all.")
    if arguments == ["kitti"]:
        download_kitti(flags.out, flags.split or "eigen", flags.drives or (), flags.mirror)
    elif arguments != ["lists"]:
        raise UserError(
            f"mtdepth download takes one word, lists or kitti, and got {' '.join(arguments)!r}. "
            "See mtdepth download --help."
        )
    elif flags.drives:
        raise UserError("--drives applies to mtdepth download kitti. Leave it out for the lists.")
    else:
        download_lists(flags.out, flags.split, flags.mirror)
