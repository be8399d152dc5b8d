"""A recipe: every setting that shapes the weights. `paper`, `fast` and `best` are values of it."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from mtdepth import limits
from mtdepth.errors import UserError

SIZE_MULTIPLE = 32
DEFAULT_RECIPE = "fast"
DEFAULT_NETWORK_PIXELS = 192 * 640
ENCODERS = ("paper", "resnet18", "resnet50", "dinov2_small", "dinov2_base", "dinov2_large")


def _setting(
    default: Any, text: str, *choices: str, low: float = 0, high: float = 2**31 - 1
) -> Any:
    metadata = {"help": text, "choices": choices, "range": (low, high)}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's. Each field but `name` is also a flag of `mtdepth train`."""

    name: str = "paper"

    # The network
    depth: bool = _setting(True, "Learn depth.")
    semantic: bool = _setting(True, "Learn semantic labels.")
    height: int = _setting(256, "Network height, a multiple of 32. 0: from the data.")
    width: int = _setting(512, "Network width, a multiple of 32. 0: from the data.")
    encoder: str = _setting("paper", "The encoder.", *ENCODERS)
    decoder: str = _setting("paper", "The decoder.", "paper", "light")
    channels: float = _setting(1.0, "Multiplies every layer's channels.", low=0.01, high=4)
    share_decoder: bool = _setting(True, "Paper decoder: the tasks share levels 6 and 5.")
    spp: bool = _setting(True, "Paper decoder: spatial pyramid pooling after the encoder.")
    attention: bool = _setting(True, "Paper decoder: channel attention at each level.")
    upsampling: str = _setting("bilinear", "Paper decoder: upsampling.", "bilinear", "nearest")
    token_px: int = _setting(12, "DINOv2: network pixels per token.", low=4, high=32)
    frozen_blocks: int = _setting(0, "DINOv2: how many of the first blocks do not train.")
    max_disparity: float = _setting(0.3, "As a fraction of width. 0: from the data.", high=1)
    start_disparity: float = _setting(0.15, "Where the heads start. 0: from the data.", high=1)

    # The losses
    image_weight: float = _setting(1.0, "Weight of the image loss.")
    left_right_weight: float = _setting(1.0, "Weight of left-right consistency (paper decoder).")
    smoothness_weight: float = _setting(0.1, "Weight of edge-aware smoothness.")
    semantic_weight: float = _setting(0.1, "Weight of the cross-entropy.")
    class_balance: float = _setting(0.0, "0: pixels weigh alike. 1: classes do.", high=1)
    cross_task: str = _setting("paper", "The loss that ties the tasks.", "paper", "ramirez", "none")
    cross_task_weight: float = _setting(1.0, "Weight of the cross-task loss.")
    cross_task_start: int = _setting(
        -1, "Its first step. -1: when the semantic loss stops improving, or half way.", low=-1
    )
    hint_weight: float = _setting(0.0, "Weight of the stereo-matching hints.")
    sky_weight: float = _setting(0.0, "Weight of the pull of sky pixels toward infinity.")

    # The augmentation
    flip: bool = _setting(True, "Mirror and swap the views, half the time.")
    color_jitter: float = _setting(1.0, "Strength of the colour changes; 1 is the paper's.", high=2)

    # The optimisation
    batch_size: int = _setting(8, "Pairs a step, over all devices.", low=1, high=4096)
    epochs: int = _setting(50, "Length of the run, in passes over the data.", low=1)
    steps: int = _setting(0, "Length of the run, in steps. 0: from the epochs.")
    schedule: str = _setting("halving", "The learning-rate schedule.", "halving", "one_cycle")
    learning_rate: float = _setting(1e-4, "Peak learning rate.", low=1e-12)
    encoder_rate_factor: float = _setting(1.0, "The encoder's rate, over the learning rate.")
    muon: bool = _setting(False, "Update the decoder's hidden kernels by Muon, not by Adam.")
    beta_2: float = _setting(0.999, "Adam's second moment's decay.", high=0.99999)
    weight_decay: float = _setting(0.0, "Decoupled weight decay of kernels.", high=1)
    average_share: float = _setting(
        0.0, "The model is the mean of the weights over this last share of the run.", high=1
    )
    val_share: float = _setting(0.0, "Share of pairs held out, without --val_list.", high=0.5)
    seed: int = _setting(0, "Seeds the first weights, the data order and the augmentation.")

    def __post_init__(self) -> None:
        for field in settings():
            _check(field, getattr(self, field.name))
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


def settings() -> list[dataclasses.Field[Any]]:
    """The fields that users set."""
    return [field for field in dataclasses.fields(Recipe) if field.metadata]


def _nearest_size(pixels: float) -> int:
    return max(1, round(pixels / SIZE_MULTIPLE)) * SIZE_MULTIPLE


def _check(field: dataclasses.Field[Any], value: Any) -> None:
    low, high = field.metadata["range"]
    if choices := field.metadata["choices"]:
        valid, expected = value in choices, f"one of {', '.join(choices)}"
    elif field.type == "bool":
        valid, expected = isinstance(value, bool), "true or false"
    else:
        whole = field.type == "int"
        valid = isinstance(value, int if whole else (int, float)) and low <= value <= high
        expected = f"a {'whole ' * whole}number from {low:g} to {high:g}"
    if not valid:
        raise UserError(f"--{field.name} must be {expected}, and is {value!r}.")


PAPER = Recipe()
FAST = PAPER.replace(
    name="fast",
    height=0,
    width=0,
    encoder="resnet18",
    decoder="light",
    max_disparity=0.0,
    start_disparity=0.0,
    left_right_weight=0.0,
    smoothness_weight=0.0,
    class_balance=0.5,
    cross_task="none",
    hint_weight=1.0,
    sky_weight=0.1,
    color_jitter=0.5,
    epochs=30,
    schedule="one_cycle",
    learning_rate=5e-3,
    encoder_rate_factor=0.2,
    muon=True,
    beta_2=0.99,
    weight_decay=0.01,
    average_share=0.3,
    val_share=0.02,
)
BEST = FAST.replace(
    name="best",
    encoder="dinov2_small",
    token_px=10,
    frozen_blocks=8,
    semantic_weight=0.3,
    encoder_rate_factor=0.02,
)
RECIPES = {recipe.name: recipe for recipe in (PAPER, FAST, BEST)}


def get_recipe(name: str = DEFAULT_RECIPE, **changes: Any) -> Recipe:
    """A named recipe, with some settings changed."""
    if name not in RECIPES:
        raise UserError(f"There is no recipe {name!r}. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[name].replace(**changes)
