"""Flags that are given twice in one place: lists add up, and two different values are refused."""

from __future__ import annotations

import contextlib

from absl import flags as absl_flags

from mtdepth.errors import UserError


def merged(flag: absl_flags.Flag, first: str, second: str, place: object) -> str:
    """The one value that stands for both."""
    if isinstance(flag.parser, absl_flags.ListParser):
        if not (first and second):
            raise UserError(f"{place} repeats --{flag.name}, once with no value. Fill or drop it.")
        return ",".join(dict.fromkeys(f"{first},{second}".split(",")))
    with contextlib.suppress(ValueError):
        if first == second or flag.parser.parse(first) == flag.parser.parse(second):
            return first
    raise UserError(f"{place} gives --{flag.name} twice, as {first!r} and {second!r}. Keep one.")
