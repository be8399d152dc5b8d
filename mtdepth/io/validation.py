"""Checking a file's values with pydantic, and wording its first complaint for a user."""

from __future__ import annotations

import re
from typing import Any, TypeVar

import pydantic

from mtdepth.errors import UserError

Schema = TypeVar("Schema", bound=pydantic.BaseModel)


def validated(schema: type[Schema], values: Any, source: object, fix: str) -> Schema:
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        place, problem = first_problem(error)
        raise UserError(f'{source}: "{place}" {problem}. {fix}') from error


def first_problem(error: pydantic.ValidationError) -> tuple[str, str]:
    """Where the first bad value is, as in "classes.2.id", and what is wrong with it."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    if first["type"] == "missing" or first["input"] is None:
        return place, "is missing"
    rule = re.sub(r"^(Value error,|\w+(?= should)) ", "", first["msg"])  # drops its subject
    return place, f"is {first['input']!r:.40}, and {rule}"
