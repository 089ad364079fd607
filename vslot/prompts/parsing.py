"""Parses point, box and mask prompts, in source pixel coordinates."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from vslot.config.settings import MAX_SLOT_COUNT, Settings, parse_points
from vslot.errors import VslotError
from vslot.io.mask_png import encode_mask_png
from vslot.prompts.mask_files import PromptMaskReader
from vslot.prompts.table import SparsePrompt, format_prompt_table, read_prompt_table
from vslot.rle import RunLengthMask
from vslot.storage.locations import PROMPT_DIRECTORY, PROMPT_MASK, PROMPT_TABLE, get_prompts_copy_name
from vslot.video.paths import validate_input_path, wrap_read_errors


@dataclass(frozen=True)
class MaskPrompt:
    file: Path
    name: str | None  # frame name; None for the first frame that is read
    runs: RunLengthMask

    @property
    def ids(self) -> list[int]:
        return self.runs.regions.ids.tolist()


@dataclass(frozen=True)
class Prompts:
    points: list[SparsePrompt]  # from --point
    rows: list[SparsePrompt] = field(default_factory=list)  # from a table
    masks: list[MaskPrompt] = field(default_factory=list)

    @cached_property
    def ids(self) -> list[int]:
        """The object ids, in ascending order."""
        ids = {prompt.id for prompt in (*self.points, *self.rows)}.union(*(mask.ids for mask in self.masks))
        return sorted(ids - {0})

    def serialize_files(self) -> dict[str, bytes]:
        """Return the files that store --prompts in a run, by name. They contain no other user data."""
        if self.rows:
            return {PROMPT_TABLE: format_prompt_table(self.rows).encode()}
        return {
            PROMPT_MASK if mask.name is None else f"{PROMPT_DIRECTORY}/{mask.name}.png": encode_mask_png(
                mask.runs
            )
            for mask in self.masks
        }

    @cached_property
    def digest(self) -> str | None:
        """A hash of the content of --prompts, independent of its path and encoding."""
        if not (self.rows or self.masks):
            return None
        hasher = hashlib.sha256()
        for name, data in self.serialize_files().items():
            hasher.update(os.fsencode(name) + hashlib.sha256(data).digest())
        return hasher.hexdigest()


def read_prompts(settings: Settings) -> Prompts:
    points = [
        SparsePrompt(f"--point {text}", frame, track_id, x, y)
        for track_id, (text, x, y, frame) in enumerate(parse_points(settings.point), 1)
    ]
    prompts = Prompts(points)
    if settings.prompts:
        path = validate_input_path(settings.prompts)
        if get_prompts_copy_name(path) == PROMPT_TABLE:
            prompts = Prompts(points, rows=read_prompt_table(path))
        else:
            prompts = Prompts(points, masks=_read_masks(path))
    if not prompts.ids:
        raise VslotError(f"{settings.prompts}: contains no object; ids count from 1, and 0 is background")
    if len(prompts.ids) > MAX_SLOT_COUNT:
        origin = settings.prompts or "--point"
        raise VslotError(f"{origin}: has {len(prompts.ids)} ids, but a run tracks at most {MAX_SLOT_COUNT}")
    return prompts


def _read_masks(path: Path) -> list[MaskPrompt]:
    reader = PromptMaskReader()
    if not path.is_dir():
        return [MaskPrompt(path, None, RunLengthMask.encode(reader.read_ids(path)))]
    with wrap_read_errors(path):
        files = sorted(
            file for file in path.iterdir() if file.suffix.lower() == ".png" and file.name[0] != "."
        )
    if not files:
        raise VslotError(f"{path}: holds no PNG masks")
    return [
        MaskPrompt(file, file.stem, RunLengthMask.encode(reader.read_ids(validate_input_path(file))))
        for file in files
    ]
