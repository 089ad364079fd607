"""Append to and undo the saved edits of runs."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from vslot.errors import VslotError
from vslot.storage.edits_file import EDITS_FILE, Edit, update_edits_file
from vslot.storage.run import Run


class EditConflictError(VslotError):
    """The saved edits changed after they were read, so the ids of a new edit may mean other tracks."""


def format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def append_edits(runs: list[Run], edits: list[Edit]) -> list[Run]:
    """Save one edit per run, and return the edited runs."""
    time, edited_runs = format_current_time(), []
    for run, edit in zip(runs, edits, strict=True):
        if edit:
            with _update_edits(run) as saved_edits:
                saved_edits.append(replace(edit, time=time))
            run = replace(run, edits=tuple(saved_edits))
        edited_runs.append(run)
    return edited_runs


def undo_last_edit(runs: list[Run], origin: object) -> list[Run]:
    """Remove the most recent edit from each of `runs` that it was saved in, and return the runs."""
    times = [run.edits[-1].time for run in runs if run.edits]
    if not times:
        raise VslotError(f"{origin}: has no saved edit to undo")
    last_time, edited_runs = max(times), []
    for run in runs:
        if run.edits and run.edits[-1].time == last_time:
            with _update_edits(run) as saved_edits:
                layer = saved_edits.pop().layer
            if layer:
                shutil.rmtree(layer.directory, ignore_errors=True)
            run = replace(run, edits=tuple(saved_edits))
        edited_runs.append(run)
    return edited_runs


@contextmanager
def _update_edits(run: Run) -> Iterator[list[Edit]]:
    with update_edits_file(run.path) as content:
        if tuple(content.edits) != run.edits:
            raise EditConflictError(f"{run.path / EDITS_FILE}: another process changed it; repeat the edit")
        yield content.edits
