"""Which frames an export takes: raw or rectified, and of what size."""

from __future__ import annotations

import dataclasses
import re

from mtdepth.core.card import ModelCard
from mtdepth.errors import UserError
from mtdepth.geometry.camera import same_aspect
from mtdepth.io.limits import check_pixels


def for_frames(
    card: ModelCard,
    unrectified: bool | None,
    same_camera: bool,
    input_size: str | tuple[int, int] | None,
) -> ModelCard:
    """The export's card."""
    unrectified, same_camera = _frame_kind(card, unrectified), same_camera or card.same_camera
    card = dataclasses.replace(card, unrectified=unrectified, same_camera=same_camera)
    return dataclasses.replace(card, input_size=_checked_size(input_size, card))


def frame_size(card: ModelCard) -> tuple[int, int]:
    """The (width, height) of the frames that it is meant for."""
    return card.input_size or _own_size(card)


def _own_size(card: ModelCard) -> tuple[int, int]:
    """That of the training camera's frames, of the kind that the export takes."""
    if not card.camera:  # any size will do, and an odd one tests more
        return card.recipe.width + 7, card.recipe.height + 5
    if card.unrectified and card.camera.raw:
        return card.camera.raw.size
    return card.uncut_size or card.camera.size


def _frame_kind(card: ModelCard, stated: bool | None) -> bool | None:
    stated = card.unrectified if stated is None else stated
    camera = card.camera
    if stated is None and camera and camera.raw and same_aspect(camera.size, camera.raw.size):
        raise UserError(
            "This model learned on rectified frames, and the camera's raw frames have the same "
            "shape. Say which the export will be given: --unrectified (raw) or --rectified."
        )
    return stated


def _checked_size(given: str | tuple[int, int] | None, card: ModelCard) -> tuple[int, int] | None:
    """A size for which the graph would give no metres is refused."""
    if given is None:
        return None
    text = given if isinstance(given, str) else "x".join(map(str, given))
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX]\s*([1-9]\d*)\s*", text)):
        raise UserError(f"--input_size is {text!r}. Give WIDTHxHEIGHT in pixels, such as 640x192.")
    width, height = int(match[1]), int(match[2])
    check_pixels(width, height, "--input_size")
    if not card.camera:
        return width, height
    own = _own_size(card)
    if card.unrectified and card.camera.raw:
        is_own, is_resize = own == (width, height), same_aspect(own, (width, height))
    else:
        rows = card.kept_rows(width, height)
        is_own = card.camera_for(width, rows, may_be_resized=False) is not None
        is_resize = card.camera_for(width, rows) is not None
    if is_own or (is_resize and card.same_camera):
        return width, height
    fix = "Add --same_camera if they are its frames, resized." if is_resize else "Keep that shape."
    raise UserError(
        f"--input_size={width}x{height} would get no metres: the training camera's frames are "
        f"{own[0]}x{own[1]}. {fix}"
    )
