"""Natural sort order of frame files."""

import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

_DIGITS_PATTERN = re.compile(r"(\d+)")
# Digits with an optional fraction. In a dotted sequence such as 2024.1.15, each group is an integer.
_NUMBER_PATTERN = re.compile(r"((?<!\d\.)\d+\.\d+(?!\.?\d)|\d+)")


def sort_frame_paths(paths: Iterable[Path]) -> list[Path]:
    """Sort frame2 before frame10 and 0.58 before 0.6, but take_1.9 before take_1.10.

    Digits after a point are a fraction, unless some name has a trailing 0 there. That occurs only in a
    counter or in fixed-width fractions, for which both interpretations give the same order.
    """
    tokens = {path: _NUMBER_PATTERN.split(path.stem.casefold()) for path in paths}
    counter_indices = {
        index
        for name in tokens.values()
        for index in range(1, len(name), 2)
        if re.fullmatch(r"\d+\.\d+0", name[index])
    }

    def parse_token(index: int, text: str) -> str | list[Decimal]:
        if index % 2 == 0:
            return text
        return [Decimal(number) for number in (text.split(".") if index in counter_indices else [text])]

    return sorted(
        tokens, key=lambda path: ([parse_token(*token) for token in enumerate(tokens[path])], path.name)
    )


def sort_by_integer_groups(paths: Iterable[Path]) -> list[Path]:
    """Sort with every digit group as an integer, which is the frame order of older runs."""

    def get_sort_key(path: Path) -> tuple[list[int | str], str]:
        tokens = _DIGITS_PATTERN.split(path.stem.casefold())
        return [int(token) if index % 2 else token for index, token in enumerate(tokens)], path.name

    return sorted(paths, key=get_sort_key)
