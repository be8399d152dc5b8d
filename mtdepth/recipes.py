"""A recipe: every setting that shapes the weights. Each named recipe is a value of it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import pydantic
from pydantic.fields import FieldInfo

from mtdepth.errors import UserError
from mtdepth.io import limits
from mtdepth.io.validation import first_problem

SIZE_MULTIPLE = 32
DEFAULT_RECIPE = "fast"
DEFAULT_NETWORK_PIXELS = 192 * 640


def _setting(default: Any, text: str) -> Any:
    return pydantic.Field(default, description=text)


def _number(default: float, text: str, low: float = 0, high: float = 2**31 - 1) -> Any:
    return pydantic.Field(default, description=text, ge=low, le=high)


@pydantic.dataclasses.dataclass(
    frozen=True, config=pydantic.ConfigDict(strict=True, extra="forbid")
)
class Recipe:
    """The defaults are the paper's. Each field but `name` is also a flag of `mtdepth train`."""

    name: str = "paper"

    # The network
    depth: bool = _setting(True, "Learn depth.")
    semantic: bool = _setting(True, "Learn semantic labels.")
    uncertainty: bool = _setting(False, "Light and slim decoders: learn how far to trust depth.")
    height: int = _number(256, "Network height, a multiple of 32. 0: from the data.")
    width: int = _number(512, "Network width, a multiple of 32. 0: from the data.")
    encoder: str = _setting(
        "paper",
        "paper, mobilenetv4_small, resnet18, resnet50, dinov2_small, _base, _large, or a plugin's.",
    )
    decoder: Literal["paper", "light", "slim"] = _setting("paper", "The decoder.")
    channels: float = _number(1.0, "Multiplies every layer's channels.", low=0.01, high=4)
    share_decoder: bool = _setting(True, "Paper decoder: the tasks share levels 6 and 5.")
    spp: bool = _setting(True, "Paper decoder: spatial pyramid pooling after the encoder.")
    attention: bool = _setting(True, "Paper decoder: channel attention at each level.")
    upsampling: Literal["bilinear", "nearest"] = _setting("bilinear", "Paper decoder: upsampling.")
    token_px: int = _number(12, "DINOv2: network pixels per token.", low=4, high=32)
    frozen_blocks: int = _number(0, "DINOv2: how many of the first blocks do not train.")
    max_disparity: float = _number(0.3, "As a fraction of width. 0: from the data.", high=1)
    start_disparity: float = _number(0.15, "Where the heads start. 0: from the data.", high=1)
    reference_camera: bool = _setting(
        False, "Predict inverse depth for the commonest rig, so that all rigs agree."
    )

    # The losses
    depth_from: Literal["auto", "stereo", "motion", "both"] = _setting(
        "auto", "What teaches depth. auto: the right views, or a video folder's motion."
    )
    image_weight: float = _number(1.0, "Weight of the image loss.")
    left_right_weight: float = _number(1.0, "Weight of left-right consistency (paper decoder).")
    smoothness_weight: float = _number(0.1, "Weight of edge-aware smoothness.")
    semantic_weight: float = _number(0.1, "Weight of the cross-entropy.")
    class_balance: float = _number(0.0, "0: pixels weigh alike. 1: classes do.", high=1)
    rare_share: float = _number(0.005, "Rarer classes, in an image, weigh no more.", 1e-6, 1)
    cross_task: Literal["paper", "ramirez", "none"] = _setting(
        "paper", "The loss that ties the tasks."
    )
    cross_task_weight: float = _number(1.0, "Weight of the cross-task loss.")
    cross_task_start: int = _number(
        -1, "Its first step. -1: when the semantic loss stops improving, or half way.", low=-1
    )
    hint_weight: float = _number(0.0, "Weight of the hints, from stereo matching or motion.")
    hint_tolerance: float = _number(0.0, "Relative errors under this pull less hard.", high=1)
    hint_lean: float = _number(1.0, "1: too far costs as in abs_rel. 0: as too near does.", high=1)
    slope_weight: float = _number(0.0, "Weight of the hints' changes from pixel to pixel.")
    thing_weight: float = _number(0.0, "How much more the hints of people and thin things weigh.")
    mend_hints: bool = _setting(False, "Make the hints of things follow their labels.")
    teacher_weight: float = _number(1.0, "Weight of the depth of --teacher.")
    sky_weight: float = _number(0.0, "Weight of the pull of sky pixels toward infinity.")
    extra_losses: tuple[tuple[str, float], ...] = _setting((), "Plugins' terms: NAME:WEIGHT,...")

    # The augmentation
    flip: bool = _setting(True, "Mirror and swap the views, half the time.")
    color_jitter: float = _number(1.0, "Strength of the colour changes; 1 is the paper's.", high=2)
    hue_jitter: float = _number(0.0, "Strength of the changes of hue and saturation.", high=2)
    zoom_share: float = _number(0.0, "Share of frames that are zoomed.", high=1)
    strip_share: float = _number(0.0, "Share that get a strip of another frame.", high=1)
    paste_share: float = _number(0.0, "Share that get another's things.", high=1)

    # The optimisation
    batch_size: int = _number(8, "Pairs a step, over all devices.", low=1, high=4096)
    epochs: int = _number(50, "Length of the run, in passes over the data.", low=1)
    steps: int = _number(0, "Length of the run, in steps. 0: from the epochs.")
    schedule: Literal["halving", "one_cycle"] = _setting("halving", "The learning-rate schedule.")
    learning_rate: float = _number(1e-4, "Peak learning rate.", low=1e-12)
    encoder_rate_factor: float = _number(1.0, "The encoder's rate, over the learning rate.")
    muon: bool = _setting(False, "Update the decoder's hidden kernels by Muon, not by Adam.")
    beta_2: float = _number(0.999, "Adam's second moment's decay.", high=0.99999)
    weight_decay: float = _number(0.0, "Decoupled weight decay of kernels.", high=1)
    average_share: float = _number(
        0.0, "The model is the mean of the weights over this last share of the run.", high=1
    )
    val_share: float = _number(0.0, "Share of pairs held out, without --val_list.", high=0.5)
    seed: int = _number(0, "Seeds the first weights, the data order and the augmentation.")

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _as_user_error(cls, values: Any, validate: Callable[[Any], Recipe]) -> Recipe:
        try:
            return validate(values)
        except pydantic.ValidationError as error:
            name, problem = first_problem(error)
            raise UserError(f"--{name} {problem}. See mtdepth train --help.") from error

    @pydantic.field_validator("extra_losses", mode="before")
    @classmethod
    def _as_pairs(cls, given: Any) -> tuple[tuple[str, float], ...]:
        """From the flag's text, a list of its parts, a dictionary, or pairs."""
        if isinstance(given, str):
            given = filter(None, given.split(","))
        elif isinstance(given, Mapping):
            given = given.items()
        try:
            parts = [term.split(":") if isinstance(term, str) else term for term in given]
            pairs = tuple((name.strip(), float(weight)) for name, weight in parts)
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError("should be NAME:WEIGHT, such as my_term:0.1") from error
        if len(dict(pairs)) < len(pairs) or not all(math.isfinite(x) for _, x in pairs):
            raise ValueError("should give each name once, with a finite weight")
        return pairs

    def __post_init__(self) -> None:
        if not (self.depth or self.semantic):
            raise UserError("--nodepth and --nosemantic leave nothing to learn. Drop one of them.")
        for name, size in ("height", self.height), ("width", self.width):
            if size % SIZE_MULTIPLE:
                raise UserError(
                    f"--{name} must be a multiple of {SIZE_MULTIPLE}, and is {size}. "
                    f"Try {_nearest_size(size)}."
                )
        if self.height * self.width > limits.NETWORK_PIXELS:
            raise UserError(
                f"--height times --width is over the limit of {limits.NETWORK_PIXELS:,} pixels. "
                "Choose a smaller size."
            )
        if self.decoder == "paper" and self.encoder != "paper":
            raise UserError(
                f"--encoder={self.encoder} needs --decoder=light, as --recipe=fast has."
            )
        if self.start_disparity >= self.max_disparity > 0:
            raise UserError(
                f"--start_disparity ({self.start_disparity:g}) must be below --max_disparity "
                f"({self.max_disparity:g}). Lower it."
            )

    def replace(self, **changes: Any) -> Recipe:
        if unknown := set(changes) - {field.name for field in dataclasses.fields(self)}:
            raise UserError(f"A recipe has no setting {min(unknown)!r}. See mtdepth train --help.")
        if "epochs" in changes:
            changes.setdefault("steps", 0)
        return dataclasses.replace(self, **changes)

    @property
    def has_uncertainty(self) -> bool:
        return bool(self.depth and self.uncertainty and self.decoder != "paper")

    @property
    def rearranges(self) -> bool:
        return bool(self.zoom_share or self.strip_share or self.paste_share)

    def scaled(self, channels: int) -> int:
        return max(2, round(channels * self.channels))

    def total_steps(self, pairs: int) -> int:
        return self.steps or math.ceil(self.epochs * pairs / self.batch_size)

    def sized_for(self, width: int, height: int) -> Recipe:
        """Fill in a size that was left to the data: its aspect ratio, and no more pixels."""
        if self.width:
            scale = self.width / width
        elif self.height:
            scale = self.height / height
        else:
            scale = min(1.0, math.sqrt(DEFAULT_NETWORK_PIXELS / (width * height)))
        return self.replace(
            height=self.height or _nearest_size(height * scale),
            width=self.width or _nearest_size(width * scale),
        )


def settings() -> dict[str, FieldInfo]:
    """The fields that users set."""
    fields = Recipe.__pydantic_fields__  # type: ignore[attr-defined]
    return {name: field for name, field in fields.items() if field.description}


def _nearest_size(pixels: float) -> int:
    return max(1, round(pixels / SIZE_MULTIPLE)) * SIZE_MULTIPLE


PAPER = Recipe()
FAST = PAPER.replace(
    name="fast",
    height=0,
    width=0,
    encoder="resnet18",
    decoder="light",
    max_disparity=0.0,
    start_disparity=0.0,
    reference_camera=True,
    left_right_weight=0.0,
    smoothness_weight=0.0,
    semantic_weight=0.4,
    class_balance=0.75,
    rare_share=0.002,
    cross_task="none",
    hint_weight=1.0,
    hint_tolerance=0.1,
    hint_lean=0.5,
    slope_weight=3.0,
    thing_weight=3.0,
    mend_hints=True,
    sky_weight=0.1,
    uncertainty=True,
    hue_jitter=1.0,
    zoom_share=0.7,
    strip_share=0.6,
    paste_share=0.6,
    epochs=30,
    schedule="one_cycle",
    learning_rate=5e-3,
    encoder_rate_factor=0.2,
    muon=True,
    beta_2=0.99,
    weight_decay=0.01,
    average_share=0.3,
    val_share=0.04,
)
BEST = FAST.replace(
    name="best",
    encoder="dinov2_small",
    token_px=10,
    frozen_blocks=8,
    encoder_rate_factor=0.02,
)
TINY = FAST.replace(name="tiny", encoder="mobilenetv4_small", decoder="slim")
RECIPES = {recipe.name: recipe for recipe in (PAPER, TINY, FAST, BEST)}


def get_recipe(name: str = DEFAULT_RECIPE, **changes: Any) -> Recipe:
    """A named recipe, with some settings changed."""
    if name not in RECIPES:
        raise UserError(f"There is no recipe {name!r}. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[name].replace(**changes)
