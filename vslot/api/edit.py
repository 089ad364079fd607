from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from vslot.config.arguments import convert_arguments
from vslot.editing.edited_run import describe_splits
from vslot.editing.edits import Edits, Labels
from vslot.editing.frame_edits import FrameEdits
from vslot.editing.saving import append_edits, undo_last_edit
from vslot.errors import VslotError
from vslot.exports.clips import find_finished_runs
from vslot.storage.run import Run


@dataclass(frozen=True)
class SavedEdits:
    """The result of `edit`."""

    path: Path
    edits: dict[str, list[str]]  # by clip: each saved edit in order, as command line options
    warnings: list[str]
    notes: list[str]  # the ids created by splits, or the edit that was undone


@convert_arguments
def edit(
    run: Run | str | Path,
    *,
    keep: Collection[int] | None = None,
    drop: Collection[int] = (),
    merge: Sequence[Sequence[int]] = (),
    label: Labels | None = None,
    swap: FrameEdits = (),
    split: FrameEdits = (),
    undo: bool = False,
) -> SavedEdits:
    """Save an edit in a run, or in every run below a directory. The options are those of `export`.

    Ids are those that the earlier edits produce. `undo` removes the last edit. Without options, the saved
    edits are only listed.
    """
    root, warnings, notes = Path(run), list[str](), list[str]()
    new_edits = Edits(keep, drop, merge, label or {}, swap, split)
    has_options = keep is not None or any((drop, merge, label, swap, split))
    if undo and has_options:
        raise VslotError("--undo: cannot be combined with a new edit")
    runs_by_name = find_finished_runs(root, warnings)
    runs = list(runs_by_name.values())
    if undo:
        runs = undo_last_edit(runs, root)
        for (name, before), after in zip(runs_by_name.items(), runs, strict=True):
            notes += [f"{name}: removed {removed}" for removed in before.edits[len(after.edits) :]]
    elif has_options:
        edits = new_edits.resolve(runs, [run.get_frame_ranges() for run in runs], root, is_saved=True)
        runs, notes = append_edits(runs, edits), describe_splits(edits[0])
        warnings += new_edits.find_unused() if any(edits) else ["the edit has no effect, and was not saved"]
    listing = {name: list(map(str, run.edits)) for name, run in zip(runs_by_name, runs, strict=True)}
    return SavedEdits(root, listing, warnings, notes)
