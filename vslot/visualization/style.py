"""Overlay style. The field metadata defines the options of `vslot render`."""

from dataclasses import dataclass, fields
from typing import Any

from vslot.config.fields import drop_unset, option, validate_fields
from vslot.errors import VslotError


@dataclass(frozen=True)
class Style:
    fill: bool = option(True, "style", "Fill each mask with its color.")
    opacity: float = option(0.45, "style", "Opacity of the fill, from 0 to 1.")
    outline: bool = option(True, "style", "Draw each mask's outline.")
    labels: bool = option(True, "style", "Draw the id on each object, or next to a small one.")
    boxes: bool = option(False, "style", "Draw bounding boxes.")
    trails: bool = option(False, "style", "Draw each track's trajectory over the last two seconds.")
    side_by_side: bool = option(False, "style", "Show the source on the left.")
    color_by: str = option(
        "track", "style", "Color each track, or each slot before merging.", choices=("track", "slot")
    )
    ids: tuple[int, ...] | None = option(None, "style", "Draw only these ids, such as 1,4,7.")

    @classmethod
    def resolve(cls, **options: Any) -> Style:
        """Return the default style, overridden by every option that is not None."""
        if unknown := options.keys() - {f.name for f in fields(cls)}:
            raise VslotError(f"unknown style option: {', '.join(sorted(unknown))}")
        return cls(**drop_unset(options))

    def __post_init__(self) -> None:
        validate_fields(self)
        if not 0 <= self.opacity <= 1:
            raise VslotError(f"--opacity: must be from 0 to 1, not {self.opacity}")
