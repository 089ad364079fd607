"""edits.json: the ordered list of a run's saved edits, and the review events that were marked as checked."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vslot.errors import VslotError
from vslot.io.output_directory import OutputDirectory, open_output_directory
from vslot.io.serialization import RECORD_ERRORS
from vslot.storage.labels import validate_label
from vslot.storage.mask_layer import LAYERS_DIRECTORY, FrameRanges, MaskLayer
from vslot.types import VOID_ID

EDITS_FILE = "edits.json"
EDITS_FORMAT_VERSION = 1
FRAME_INDEX_LIMIT = 2**31
LOCK_TIMEOUT_SECONDS = 2


@dataclass(frozen=True)
class Edit:
    """One command or one action of the review page. Its ids are those that the earlier edits produce.

    Swaps and splits apply first, and then the other fields in order.
    """

    swaps: Sequence[tuple[int, ...]] = ()  # (id, id, frame)
    splits: Sequence[tuple[int, ...]] = ()  # (id, frame, new id)
    merges: Sequence[tuple[int, ...]] = ()  # each group takes its first id
    drops: Sequence[int] = ()
    labels: Mapping[int, str] = field(default_factory=dict)
    default_label: str | None = None
    layer: MaskLayer | None = None  # masks from prompts
    time: str = field(default="", compare=False)  # ISO 8601 in UTC; equal in all runs of one command

    def __bool__(self) -> bool:
        return any(
            (self.swaps, self.splits, self.merges, self.drops, self.labels, self.default_label, self.layer)
        )

    def __str__(self) -> str:
        """Return the equivalent command line options."""
        if self.layer:
            replaced = self.layer.replaced_ranges
            notes = [f"new id {track_id}" for track_id in self.layer.ranges if track_id not in replaced]
            notes += [f"corrects {track_id} in frames {a} to {b}" for track_id, (a, b) in replaced.items()]
            return f"--add  # {', '.join(notes)}"
        labels = [f"{track_id}={label}" for track_id, label in self.labels.items()]
        options = {
            "swap": [f"{a},{b}@{frame}" for a, b, frame in self.swaps],
            "split": [f"{track_id}@{frame}" for track_id, frame, _ in self.splits],
            "merge": [",".join(map(str, group)) for group in self.merges],
            "drop": [",".join(map(str, self.drops))] if self.drops else [],
            "label": [*labels, self.default_label] if self.default_label else labels,
        }
        text = " ".join(
            f"--{name} {shlex.quote(value)}" for name, values in options.items() for value in values
        )
        return text + "".join(f"  # new id {new_id}" for *_, new_id in self.splits)


@dataclass
class EditsFile:
    edits: list[Edit] = field(default_factory=list)
    checked_events: list[str] = field(default_factory=list)  # "FRAME REASON IDS", as in review.csv


def read_edits_file(run_directory: Path) -> EditsFile:
    path = run_directory / EDITS_FILE
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != EDITS_FORMAT_VERSION:
            raise ValueError(f"format {record['format']} is not supported (expected {EDITS_FORMAT_VERSION})")
        edits = [_parse_edit(item, run_directory) for item in record["edits"]]
        return EditsFile(edits, list(map(str, record.get("checked", []))))
    except FileNotFoundError:
        return EditsFile()
    except OSError as error:
        raise VslotError(f"{path}: {error.strerror}") from error
    except (VslotError, *RECORD_ERRORS) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise VslotError(f"{path}: is invalid ({cause}); correct or remove it") from error


@contextmanager
def update_edits_file(run_directory: Path) -> Iterator[EditsFile]:
    """Lock the run and yield the file's content. On success, replace the file atomically."""
    with open_output_directory(run_directory, LOCK_TIMEOUT_SECONDS) as directory:
        content = read_edits_file(run_directory)
        yield content
        write_edits_file(directory, content)


def write_edits_file(directory: OutputDirectory, content: EditsFile) -> None:
    if content == EditsFile():
        (directory.path / EDITS_FILE).unlink(missing_ok=True)
        return
    temporary_file = directory.scratch / EDITS_FILE
    with temporary_file.open("w", encoding="utf-8") as file:
        file.write(_format_content(content))
        file.flush()
        os.fsync(file.fileno())  # unlike other outputs, edits cannot be recomputed after a power loss
    temporary_file.replace(directory.path / EDITS_FILE)


def validate_no_saved_edits(run_directory: Path) -> None:
    """Reject a new run in a directory with edits, whose ids would then refer to other objects."""
    if (run_directory / EDITS_FILE).exists():
        raise VslotError(
            f"{run_directory / EDITS_FILE}: holds your edits, which do not apply to a new run; "
            "move it or choose another directory"
        )


def _format_content(content: EditsFile) -> str:
    """Return JSON with one edit per line."""

    def format_array(items: Sequence[object]) -> str:
        lines = ",\n".join(f"    {json.dumps(item, ensure_ascii=False)}" for item in items)
        return f"[\n{lines}\n  ]" if items else "[]"

    edits = format_array(list(map(_serialize_edit, content.edits)))
    checked = format_array(content.checked_events)
    return f'{{\n  "format": {EDITS_FORMAT_VERSION},\n  "edits": {edits},\n  "checked": {checked}\n}}\n'


def _serialize_edit(edit: Edit) -> dict[str, Any]:
    layer = edit.layer
    record = {
        "swap": [{"ids": [a, b], "frame": frame} for a, b, frame in edit.swaps],
        "split": [{"id": old_id, "frame": frame, "new_id": new_id} for old_id, frame, new_id in edit.splits],
        "merge": edit.merges,
        "drop": edit.drops,
        "label": edit.labels,
        "default_label": edit.default_label,
        "masks": layer
        and {"name": layer.directory.name, "frames": layer.ranges, "replaces": layer.replaced_ranges},
        "time": edit.time,
    }
    return {key: value for key, value in record.items() if value}


def _parse_edit(record: dict[str, Any], run_directory: Path) -> Edit:
    edit = Edit(
        [
            (*_parse_ids(swap["ids"], expected_count=2), _parse_frame(swap["frame"]))
            for swap in record.pop("swap", ())
        ],
        [
            (_parse_id(split["id"]), _parse_frame(split["frame"]), _parse_id(split["new_id"]))
            for split in record.pop("split", ())
        ],
        list(map(_parse_ids, record.pop("merge", ()))),
        list(map(_parse_id, record.pop("drop", ()))),
        {_parse_id(int(key)): label for key, label in record.pop("label", {}).items()},
        record.pop("default_label", None),
        _parse_layer(record.pop("masks"), run_directory) if "masks" in record else None,
        str(record.pop("time", "")),
    )
    if record:
        raise ValueError(f"the key {min(record)!r} is unknown")
    for label in edit.labels.values():
        validate_label("label", label)
    if edit.default_label is not None:
        validate_label("default_label", edit.default_label)
    return edit


def _parse_layer(record: dict[str, Any], run_directory: Path) -> MaskLayer:
    def parse_ranges(key: str) -> FrameRanges:
        return {_parse_id(int(n)): (_parse_frame(a), _parse_frame(b)) for n, (a, b) in record[key].items()}

    if not re.fullmatch("[0-9a-f]+", record["name"]):
        raise ValueError(f"{record['name']!r} is not the name of a directory in {LAYERS_DIRECTORY}/")
    return MaskLayer(
        run_directory / LAYERS_DIRECTORY / record["name"], parse_ranges("frames"), parse_ranges("replaces")
    )


def _parse_ids(values: list[Any], expected_count: int | None = None) -> tuple[int, ...]:
    ids = tuple(map(_parse_id, values))
    if len(set(ids)) < max(len(ids), 2) or expected_count not in (None, len(ids)):
        raise ValueError(f"{values} is not a list of {expected_count or '2 or more'} different ids")
    return ids


def _parse_id(value: Any) -> int:
    if type(value) is not int or not 0 < value < 2**16 or value == VOID_ID:
        raise ValueError(f"{value!r} is not a track id")
    return value


def _parse_frame(value: Any) -> int:
    if type(value) is not int or not 0 <= value < FRAME_INDEX_LIMIT:
        raise ValueError(f"{value!r} is not a frame index")
    return value
