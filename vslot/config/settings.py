"""Every setting, defined once for the CLI, the Python API, run.json and the cache key."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from vslot.config.fields import drop_unset, option, validate_fields
from vslot.errors import VslotError

MAX_SLOT_COUNT = 128
MAX_OBJECT_COUNT = 10_000
MAX_INPUT_SIZE_PIXELS = 1400  # attention grows with the fourth power of the size
BUILTIN_MODEL, NO_MODEL = "builtin", "none"  # the values of --model that are not directories


def get_timm_name(backbone: str) -> str:
    """Return timm's architecture name for a --backbone value."""
    if backbone in ("small", "base", "large", "giant"):
        return f"vit_{backbone}_patch14_dinov2"
    return backbone.removesuffix(".lvd142m")


def parse_crop(crop: Any) -> tuple[int, ...]:
    """Return left, top, width and height, from text or from four integers."""
    text = ",".join(map(str, crop)) if isinstance(crop, Iterable) and not isinstance(crop, str) else str(crop)
    if not re.fullmatch(r"\d+(, ?\d+){3}", text):
        raise VslotError(f"--crop: {text!r} is not LEFT,TOP,WIDTH,HEIGHT as integers, such as 0,40,640,400")
    box = tuple(map(int, text.split(",")))
    if 0 in box[2:]:
        raise VslotError(f"--crop: {text} is empty; the last two numbers are its width and height")
    return box


def format_points(points: Any) -> str:
    """Format one or more points as the `point` setting. A point is X,Y[@FRAME], (x, y) or (x, y, frame)."""
    if isinstance(points, str) or not isinstance(points, Iterable):
        return re.sub(r"\s*([,@])\s*", r"\1", str(points))
    parts = list(points)
    if not all(isinstance(part, Real) for part in parts):
        return " ".join(map(format_points, parts))
    numbers = [str(part).removesuffix(".0") for part in parts]
    return "{},{}@{}".format(*numbers) if len(numbers) == 3 else ",".join(numbers)


def parse_points(points: str | None) -> list[tuple[str, float, float, int | None]]:
    """Return each point's text, x, y and frame."""
    parsed = []
    for text in (points or "").split():
        match = re.fullmatch(r"(-?\d+(?:\.\d+)?),(-?\d+(?:\.\d+)?)(?:@(\d{1,12}))?", text)
        if not match:
            raise VslotError(f"--point: {text!r} is not X,Y or X,Y@FRAME, such as 320,180 or 320,180@25")
        parsed.append((text, float(match[1]), float(match[2]), int(match[3]) if match[3] else None))
    return parsed


@dataclass(frozen=True)
class Settings:
    """Create with `Settings.resolve`, which applies the preset. The defaults here are `balanced`."""

    preset: str = option(
        "balanced",
        "common",
        "Speed-quality trade-off. paper is the first paper's method, on the whole frame.",
        choices=("fast", "balanced", "best", "paper"),
    )
    objects: int | None = option(
        None,
        "common",
        "The number of objects, if known: the maximum number of track ids.",
        low=1,
        high=MAX_OBJECT_COUNT,
    )
    all_slots: bool = option(False, "common", "Also assign ids to background slots.")
    model: str | None = option(
        None, "common", "A directory written by vslot train, or none for the untrained --preset paper."
    )

    point: str | None = option(
        None, "prompts", "Track the object at this pixel. Repeat for more objects, with ids 1, 2, 3."
    )
    prompts: str | None = option(
        None, "prompts", "Objects to track: a CSV of points or boxes, a PNG mask, or a directory of masks."
    )
    propagator: str = option(
        "builtin",
        "prompts",
        "sam2 redraws the prompted objects, or else all tracks, with SAM 2. It needs the extra vslot[sam].",
        choices=("builtin", "sam2"),
    )
    sam_size: int = option(
        1024,
        "prompts",
        "For sam2: the side of its input, a multiple of 64. 512 is faster, and coarser.",
        low=128,
        high=1024,
    )

    start: float = option(0.0, "input", "Start time, in seconds or HH:MM:SS.", low=0)
    end: float | None = option(None, "input", "End time (exclusive), in seconds or HH:MM:SS.", low=0)
    fps: float | None = option(None, "input", "Subsample the source to this frame rate.", low=1e-4)
    source_fps: float | None = option(
        None, "input", "Override the source's frame rate, if it is missing or wrong.", low=1e-4
    )
    crop: str | None = option(
        None, "input", "Process only the region LEFT,TOP,WIDTH,HEIGHT, in source pixels."
    )
    ignore_mask: str | None = option(None, "input", "A mask image whose white pixels are ignored.")

    backbone: str = option(
        "small",
        "features",
        "small, base, large, giant, or a timm DINOv2 name. The object head always reads small.",
    )
    size: int = option(
        644,
        "features",
        "The long side of the backbone's input, in pixels.",
        low=28,
        high=MAX_INPUT_SIZE_PIXELS,
    )
    key_rate: float = option(
        5.0, "features", "The maximum number of keyframes per second; 0 for every frame.", low=0
    )
    zoom: bool = option(
        True, "features", "Run a second, magnified pass on objects that are small in the frame."
    )
    delay: float | None = option(
        None, "features", "The maximum latency of a streamed result, in seconds of video.", low=0
    )
    keys: str = option(
        "head",
        "features",
        "head separates objects from background; features partitions the whole frame.",
        choices=("head", "features"),
    )
    precision: str = option(
        "auto",
        "features",
        "auto is int8 or half precision, as the device allows. rough is the fastest, and today the same.",
        choices=("auto", "float32", "rough"),
    )
    device: str = option("auto", "features", "auto, cpu, mps, cuda or cuda:N.")

    init: str = option(
        "grounded",
        "slots",
        "Slot initialization: salient seeds, a prediction, the previous slots, or noise.",
        choices=("grounded", "dtst", "previous", "gaussian"),
    )
    saliency: str = option(
        "grounded",
        "slots",
        "The saliency measure for seeds; --init gaussian has none.",
        choices=("grounded", "norm", "pca"),
    )
    slots: int = option(
        32,
        "slots",
        "Slots per frame. For a crowd, the default pipeline adds more, up to 128.",
        low=1,
        high=MAX_SLOT_COUNT,
    )
    alpha: float = option(
        0.5, "slots", "For grounded saliency: the penalty on similarity to the frame mean.", low=0, high=10
    )
    radius: int = option(1, "slots", "For grounded saliency: the neighbourhood, in patches.", low=0, high=16)
    iterations: int = option(
        2, "slots", "Slot Attention iterations; a clip's first frame gets one more.", low=1, high=20
    )
    refine: bool | None = option(
        None, "slots", "Refine slots over a temporal window. On with --init dtst; also valid with previous."
    )
    reseed_threshold: float = option(
        0.9,
        "slots",
        "For --init dtst: slots above this similarity merge, and the freed ones are reinitialized.",
        low=0,
        high=1,
    )
    masks_from: str = option(
        "attention",
        "slots",
        "The source of the masks. The decoder needs --model and --keys features.",
        choices=("attention", "decoder"),
    )
    seed: int = option(0, "slots", "Seed for --init gaussian and for training.", low=0, high=2**31 - 1)

    tracker: str = option(
        "merger",
        "tracking",
        "merger groups slots into objects. hungarian and none give each slot an id, by similarity or index.",
        choices=("merger", "hungarian", "none"),
    )
    merge_threshold: float = option(
        0.5, "tracking", "For the merger: higher gives parts, lower gives wholes.", low=0, high=1
    )
    min_score: float = option(
        0.5,
        "tracking",
        "The score that a track needs for an id. 0 keeps every detected object.",
        low=0,
        high=1,
    )
    memory: float = option(
        60.0,
        "tracking",
        "For the merger: how long a lost track keeps its id. Unlimited with --objects.",
        low=0,
        high=3600,
    )

    @classmethod
    def resolve(cls, **options: Any) -> Settings:
        """Return the preset's settings, overridden by every option that is not None."""
        options = drop_unset(options)
        if unknown := options.keys() - {f.name for f in fields(cls)}:
            raise VslotError(f"unknown option: {', '.join(sorted(unknown))}")
        return cls(**PRESETS.get(str(options.get("preset", cls.preset)), {}) | options)

    @property
    def has_prompts(self) -> bool:
        return bool(self.point or self.prompts)

    @property
    def propagates_slots(self) -> bool:
        """Whether a keyframe's slots are initialized from earlier slots."""
        return self.init in ("dtst", "previous")

    @property
    def refines_slots(self) -> bool:
        return self.init == "dtst" if self.refine is None else self.refine

    def __post_init__(self) -> None:
        validate_fields(self)
        parse_points(self.point)
        if self.end is not None and self.end <= self.start:
            raise VslotError(f"--end: {self.end:g} s is not after --start, {self.start:g} s")
        if self.sam_size % 64:
            raise VslotError(f"--sam-size: must be a multiple of 64, not {self.sam_size}")
        if self.refines_slots and not self.propagates_slots:
            raise VslotError("--refine: tracks each slot over time, so it needs --init dtst or previous")
        if self.masks_from == "decoder" and not (self.model and self.keys == "features"):
            raise VslotError("--masks-from: the decoder needs a model, and --preset paper or --keys features")


PRESETS: dict[str, dict[str, Any]] = {
    # Coarser patches make neighbours more similar, so the merge threshold is higher.
    "fast": {"size": 532, "key_rate": 2.4, "zoom": False, "precision": "rough", "merge_threshold": 0.55},
    "balanced": {},
    "best": {"size": 896, "key_rate": 6.0},
    "paper": {
        "key_rate": 0.0,
        "keys": "features",
        "slots": 7,
        "radius": 2,
        "reseed_threshold": 0.98,  # slots of raw features are all highly similar
        "tracker": "hungarian",
        "merge_threshold": 0.9,
    },
}
