"""absl flags, one set per command, with flag files read as people save them."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from mtdepth.cli import repeats
from mtdepth.core.devices import DEVICES
from mtdepth.errors import UserError
from mtdepth.io.files import read_text

HELP = frozenset({"--help", "-h", "--helpfull"})
DATA_KINDS = "A stereo or video folder, or the root of KITTI raw, KITTI 2015 or Cityscapes"


def define_path(flags: absl_flags.FlagValues, name: str, text: str, required: bool = False) -> None:
    """A flag whose value is a `Path`, with `~` expanded: shells leave it alone after `=`."""
    absl_flags.DEFINE(
        _PathParser(),
        name,
        None,
        f"{text} Required." if required else text,
        flags,
        absl_flags.ArgumentSerializer(),
        required=required,
    )


def define_data(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "data", f"{DATA_KINDS}.", required=True)
    define_list(flags)


def define_list(flags: absl_flags.FlagValues) -> None:
    text = "A list file, or a published list's name such as eigen_train."
    absl_flags.DEFINE_string("list", None, text, flags)


def define_plugin(flags: absl_flags.FlagValues) -> None:
    """`cli.main` runs these files before the command."""
    text = "Python files that register encoders and losses. See docs/extending.md."
    absl_flags.DEFINE_list("plugin", None, text, flags)


def define_device(flags: absl_flags.FlagValues) -> None:
    text = "auto uses the GPUs, and stops if there is one that cannot be used. See docs/gpu.md."
    absl_flags.DEFINE_enum("device", "auto", DEVICES, text, flags)


def define_xla(flags: absl_flags.FlagValues) -> None:
    text = "Compile the step with XLA. Turn it off if that fails on your card."
    absl_flags.DEFINE_bool("xla", True, text, flags)


def define_mounting(flags: absl_flags.FlagValues, height_text: str) -> None:
    absl_flags.DEFINE_float("camera_height_m", None, height_text, flag_values=flags)
    text = "How far that camera looks down. It is estimated if only its height is known."
    absl_flags.DEFINE_float("pitch_deg", None, text, flag_values=flags)


def define_frame_kind(flags: absl_flags.FlagValues) -> None:
    text = "For a model trained on mtdepth rectify's output: frames are"
    absl_flags.DEFINE_bool("unrectified", None, f"{text} raw from the camera.", flags)
    absl_flags.DEFINE_bool("rectified", False, f"{text} already rectified.", flags)


def frame_kind(flags: absl_flags.FlagValues) -> bool | None:
    """Whether frames are unrectified, or None if the user has not said."""
    if flags.rectified and flags.unrectified:
        raise UserError("--rectified and --unrectified contradict each other. Give one of them.")
    return False if flags.rectified else flags.unrectified


class _PathParser(absl_flags.ArgumentParser):
    def parse(self, argument: str) -> Path:
        if not argument:
            raise ValueError("the path is empty")
        return Path(argument).expanduser()


def parse(flags: absl_flags.FlagValues, argv: Sequence[str], program: str) -> list[str]:
    """Fill `flags` from a command line. Returns the other arguments."""
    values, others = _gather(flags, argv, ())
    try:
        return flags([program, *(f"--{name}={values[name]}" for name in values), *others])[1:]
    except absl_flags.Error as error:
        message = re.sub(
            r"flag --(\w+)=None: Flag .* other than None", r"--\1 is required", str(error)
        )
        raise UserError(f"{message.rstrip('.')}. See {program} --help.") from error


def keywords(flags: absl_flags.FlagValues) -> dict[str, Any]:
    """The flags that have a value, under the library's names for them."""
    values = {name: value for name, value in flags.flag_values_dict().items() if value is not None}
    values.pop("plugin", None)
    return {"list_name" if name == "list" else name: value for name, value in values.items()}


def describe(flags: absl_flags.FlagValues) -> str:
    """The flags' help, in the order of their definition."""
    blocks = []
    for name in flags:
        flag = flags[name]
        default = "" if flag.default is None else f" Default: {flag.default_unparsed}."
        text = textwrap.fill(
            flag.help + default, 96, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
        spelling = f"[no]{name}" if flag.boolean else name
        blocks.append(f"  --{spelling}\n{text}")
    return "\n".join([*blocks, "  --flagfile\n      Read more flags from a file, one a line."])


def _gather(
    flags: absl_flags.FlagValues, argv: Sequence[str], files: tuple[Path, ...]
) -> tuple[dict[str, str], list[str]]:
    """Each flag's one value, and the arguments that are left for absl to judge.

    `argv` is the command line, or the lines of the last of `files`. Its own flags override those
    of the flag files that it names, and of those a later one overrides an earlier.
    """
    own: dict[str, str] = {}
    included: dict[str, str] = {}
    others: list[str] = []
    place = files[-1] if files else "The command line"
    remaining = iter(argv)
    for argument in remaining:
        if argument == "--":
            others += [argument, *remaining]
            break
        name, value = _name_and_value(flags, argument, remaining)
        if name == "plugin" and value and files:  # it is code, so it goes with its flag file
            value = ",".join(str(files[-1].parent / Path(x).expanduser()) for x in value.split(","))
        if value is None:
            others.append(argument)
        elif name == "flagfile":
            path = _flag_file(value, files)
            values, unknown = _gather(flags, _flag_lines(path), (*files, path.resolve()))
            included |= values
            others += unknown
        elif name in own:
            own[name] = repeats.merged(flags[name], own[name], value, place)
        else:
            own[name] = value
    return included | own, others


def _name_and_value(
    flags: absl_flags.FlagValues, argument: str, remaining: Iterator[str]
) -> tuple[str, str | None]:
    """A flag in any of absl's spellings. The value is None for anything else."""
    name, equals, value = argument.lstrip("-").partition("=")
    if not argument.startswith("-"):
        return name, None
    if name in flags or name == "flagfile":
        if equals:
            return name, value
        is_switch = name in flags and flags[name].boolean
        return name, "true" if is_switch else next(remaining, None)
    switch = name.removeprefix("no")
    if switch in flags and flags[switch].boolean and not equals:
        return switch, "false"
    return name, None


def _flag_file(name: str, parents: tuple[Path, ...]) -> Path:
    """One that a flag file names is relative to that file."""
    path = Path(name).expanduser()
    path = parents[-1].parent / path if parents else path
    if path.resolve() in parents:
        raise UserError(f"The flag file {path} includes itself. Remove that line.")
    return path


def _flag_lines(path: Path) -> list[str]:
    arguments = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = re.sub(r"(^|\s)(#|// ).*", "", line).strip()
        if not line:
            continue
        match = re.fullmatch(r"""(--\w+)(?:(?:\s*=\s*|\s+)(["']?)(.*)\2)?""", line)
        if not match or " --" in line:
            raise UserError(
                f"{path}, line {number}: expected one --name=value, found {line[:60]!r}. "
                "Start comments with #."
            )
        arguments.append(match[1] if match[3] is None else f"{match[1]}={match[3]}")
    if not arguments:
        raise UserError(f"The flag file {path} holds no flags. Check that it was saved whole.")
    return arguments
