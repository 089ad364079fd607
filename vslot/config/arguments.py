"""Validate numbers and flags against their annotations, and convert NumPy scalars to built-in types."""

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import wraps
from numbers import Integral, Real
from types import NoneType
from typing import Any, Union, get_args, get_origin

from vslot.errors import VslotError

_TYPE_DESCRIPTIONS = {bool: "True or False", int: "an integer", float: "a number", str: "a string"}


def convert_value(name: str, value: Any, annotation: Any) -> Any:
    """`value` as the built-in type that JSON can store. It is unchanged if `annotation` has no rule."""
    allowed_types = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    expected_type, *other_types = (candidate for candidate in allowed_types if candidate is not NoneType)
    if other_types or (value is None and NoneType in allowed_types):
        return value
    if get_origin(expected_type) in (tuple, Sequence, Collection):
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise VslotError(f"{format_flag(name)}: {value!r} is not a list")
        return tuple(convert_value(name, item, get_args(expected_type)[0]) for item in value)
    if expected_type not in _TYPE_DESCRIPTIONS:
        return value
    # Not isinstance, so that --help need not import NumPy. Arrays and tensors of no dimension count too.
    scalar = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(scalar, bool):
        if expected_type is bool:
            return scalar
    elif expected_type in (int, float) and isinstance(scalar, Integral):
        return int(scalar)
    elif expected_type is float and isinstance(scalar, Real):
        return float(scalar)
    elif expected_type is str and isinstance(scalar, str):
        return scalar
    raise VslotError(f"{format_flag(name)}: {value!r} is not {_TYPE_DESCRIPTIONS[expected_type]}")


def convert_arguments[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Applies `convert_value` to each argument that is not None."""
    signature = inspect.signature(function)

    @wraps(function)
    def call_converted(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            if value is not None:
                bound.arguments[name] = convert_value(name, value, signature.parameters[name].annotation)
        return function(*bound.args, **bound.kwargs)

    return call_converted


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
