"""Validation of track labels and class names."""

from unicodedata import category

from vslot.errors import VslotError

MAX_LABEL_LENGTH = 64  # characters; CVAT's limit
# `str.isprintable` rejects these, but Japanese, French and Persian text needs spaces and joiners.
INVISIBLE_CATEGORIES = ("Zs", "Cf")


def validate_label(option: str, label: object) -> None:
    if isinstance(label, str) and len(label) <= MAX_LABEL_LENGTH:
        visible = "".join(character for character in label if category(character) not in INVISIBLE_CATEGORIES)
        if visible and visible.isprintable():
            return
    raise VslotError(f"{option}: {label!r} is not a name of 1 to {MAX_LABEL_LENGTH} printable characters")
