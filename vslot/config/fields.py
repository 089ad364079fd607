"""Dataclass fields with help text and limits, so that each option is declared once."""

import math
from dataclasses import field, fields
from typing import Any

from vslot.config.arguments import convert_value, format_flag
from vslot.errors import VslotError


def option(default: Any, group: str, help_text: str, **limits: Any) -> Any:
    """`limits` has `choices`, or the inclusive bounds `low` and `high`."""
    return field(default=default, metadata={"group": group, "help": help_text, **limits})


def drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the options whose value is None, which means not given."""
    return {name: value for name, value in options.items() if value is not None}


def validate_fields(instance: Any) -> None:
    """Validate the fields in `__post_init__`, and convert each value to its built-in type in place."""
    for f in fields(instance):
        limits, flag = f.metadata, format_flag(f.name)
        value = convert_value(f.name, getattr(instance, f.name), f.type)
        object.__setattr__(instance, f.name, value)
        if "choices" in limits and value not in limits["choices"]:
            raise VslotError(f"{flag}: {value!r} is not one of {', '.join(limits['choices'])}")
        if "low" in limits and value is not None:
            low, high = limits["low"], limits.get("high", math.inf)
            if not (low <= value <= high and math.isfinite(value)):
                allowed = f"from {low} to {high}" if "high" in limits else f"{low} or more"
                raise VslotError(f"{flag}: must be {allowed}, not {value}")
