"""Swaps and splits: edits that change a track's id from a given frame on."""

import re
from collections.abc import Iterable, Sequence

from vslot.errors import VslotError
from vslot.storage.edits_file import Edit
from vslot.storage.mask_layer import FrameRanges
from vslot.storage.run import Run
from vslot.types import VOID_ID

type FrameEdits = Iterable[str | Sequence[int]]  # each in command line syntax, or as (*ids, frame)

EDIT_SYNTAX = {
    "swap": "A,B@FRAME with two different ids, such as 1,2@340",
    "split": "ID@FRAME, such as 3@120",
}


def parse_frame_edits(option: str, edits: FrameEdits, id_count: int) -> list[tuple[int, ...]]:
    """Return each edit as (*ids, frame)."""
    parsed = []
    for edit in [edits] if isinstance(edits, str) else edits:
        text = str(edit)
        if isinstance(edit, tuple | list) and edit:
            text = f"{','.join(map(str, edit[:-1]))}@{edit[-1]}"
        numbers = tuple(map(int, re.findall(r"\d+", text)))
        is_valid = re.fullmatch(r"\d+(, ?\d+)*@\d+", text) and len(numbers) == id_count + 1
        if not is_valid or len(set(numbers[:-1])) < id_count:
            raise VslotError(f"--{option}: {edit!r} is not {EDIT_SYNTAX[option]}")
        parsed.append(numbers)
    return parsed


def resolve_frame_edits(
    run: Run, ranges: FrameRanges, swaps: list[tuple[int, ...]], splits: list[tuple[int, ...]], is_saved: bool
) -> Edit:
    """Validate the edits against the `ranges` of the run's tracks, and allocate the ids of the splits."""
    _validate_edits(run, ranges, swaps, splits)
    # An unsaved split is allocated again by each command, so a painted id must not change its id.
    used_ids = [*ranges, *run.id_mapping.list_named_ids()] if is_saved or not run.complete else []
    splits = list(dict.fromkeys(splits))
    new_ids = dict(zip(splits, allocate_ids(run, used_ids, len(splits), "--split"), strict=True))
    if painted_ids := ranges.keys() & new_ids.values():
        raise VslotError(
            f"--split: its new id {min(painted_ids)} is already painted into a mask of {run.path}; "
            f"repaint that object with an id above {max(new_ids.values())}"
        )
    return Edit(swaps, [(*split, new_id) for split, new_id in new_ids.items()])


def allocate_ids(run: Run, used_ids: list[int], count: int, option: str) -> list[int]:
    """Return `count` ids above `used_ids`, the stored ids, and those that saved edits have created."""
    used_ids = [*used_ids, *(track.id for track in run.stored_tracks)]
    for edit in run.edits:
        used_ids += [*(new_id for *_, new_id in edit.splits), *(edit.layer.ranges if edit.layer else ())]
    first_id = max(used_ids, default=0) + 1
    new_ids = [track for track in range(first_id, first_id + count + 1) if track != VOID_ID][:count]
    if max(new_ids, default=0) >= 2**16:
        raise VslotError(f"{option}: {run.path} has no free id left")
    return new_ids


def _validate_edits(
    run: Run, ranges: FrameRanges, swaps: list[tuple[int, ...]], splits: list[tuple[int, ...]]
) -> None:
    for option, edits in (("swap", swaps), ("split", splits)):
        for *ids, frame in edits:
            if missing := set(ids) - ranges.keys():
                raise VslotError(f"--{option}: {run.path} has no track {min(missing)}")
            first, last = min(ranges[track][0] for track in ids), max(ranges[track][1] for track in ids)
            if frame > last or (option == "split" and frame <= first):
                id_text = " or ".join(map(str, ids))
                raise VslotError(
                    f"--{option}: track {id_text} is seen from frame {first} to {last}, "
                    f"so there is nothing to {option} at frame {frame}"
                )
