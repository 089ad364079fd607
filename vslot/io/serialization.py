"""Convert dataclasses to and from JSON records through explicit key tables."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from cattrs import Converter, ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

# By dataclass: the stored key of every field, or None for a field that is not stored.
type KeyTables = dict[type, dict[str, str | None]]
RECORD_ERRORS = (ValueError, KeyError, TypeError, AttributeError, ForbiddenExtraKeysError)


def create_converter(
    key_tables: KeyTables, encoders: dict[type, Callable[[Any], Any]] | None = None
) -> Converter:
    """List a dataclass before those that it contains. A field without a table entry raises KeyError.

    To structure a record, the caller first adds the fields that are not stored, by field name, and decodes
    the values of the types in `encoders`.
    """
    converter = Converter(detailed_validation=False, forbid_extra_keys=True)
    encoders = encoders or {}
    for value_type in (int, float, str, bool, Path, *encoders):  # coercion would hide a corrupt value
        converter.register_structure_hook(value_type, lambda value, _: value)
    for value_type, encode in encoders.items():
        converter.register_unstructure_hook(value_type, encode)
    for cls, keys in reversed(key_tables.items()):
        renames: dict[str, Any] = {field.name: override(rename=keys[field.name]) for field in fields(cls)}
        omissions: dict[str, Any] = {name: override(omit=True) for name, key in keys.items() if key is None}
        converter.register_structure_hook(cls, make_dict_structure_fn(cls, converter, **renames))
        converter.register_unstructure_hook(
            cls, make_dict_unstructure_fn(cls, converter, **renames | omissions)
        )
    return converter
