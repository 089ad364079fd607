"""The keys of run.json must survive renames in the code."""

from dataclasses import dataclass, fields

import pytest

from vslot import Settings
from vslot.io.serialization import create_converter

# An unknown setting is dropped on load, so a renamed field would silently read as its default.
RELEASED_SETTING_KEYS = {
    *("preset", "objects", "all_slots", "model", "point", "prompts", "start"),
    *("end", "fps", "source_fps", "crop", "ignore_mask", "backbone", "size"),
    *("key_rate", "zoom", "delay", "keys", "precision", "device", "init"),
    *("saliency", "slots", "alpha", "radius", "iterations", "refine", "reseed_threshold"),
    *("masks_from", "seed", "tracker", "merge_threshold", "memory"),
}


@dataclass
class Record:
    frame_count: int
    path: str


def test_every_released_setting_key_is_a_field():
    assert RELEASED_SETTING_KEYS - {field.name for field in fields(Settings)} == set()


def test_fields_are_written_under_their_stored_keys():
    converter = create_converter({Record: {"frame_count": "frames", "path": None}})
    assert converter.unstructure(Record(3, "run")) == {"frames": 3}


def test_fields_are_read_from_their_stored_keys():
    converter = create_converter({Record: {"frame_count": "frames", "path": None}})
    assert converter.structure({"frames": 3, "path": "run"}, Record) == Record(3, "run")


def test_a_field_without_a_table_entry_is_rejected():
    with pytest.raises(KeyError, match="path"):
        create_converter({Record: {"frame_count": "frames"}})
