"""The class list of `--classes`, which gives a label the same index in separate exports."""

from collections import Counter
from collections.abc import Sequence

from vslot.errors import VslotError
from vslot.storage.labels import validate_label


def parse_classes(classes: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the names in order. A string is a comma-separated list."""
    if classes is None:
        return ()
    names = [name.strip() for name in classes.split(",")] if isinstance(classes, str) else classes
    if not isinstance(names, Sequence) or not names:
        raise VslotError(f"--classes: expected a list of one or more names, not {classes!r}")
    for name in names:
        validate_label("--classes", name)
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise VslotError(f"--classes: {duplicates[0]!r} is listed twice")
    return tuple(names)
