"""A run's review events, under the ids that its edits produce."""

from typing import Any

import numpy as np

from vslot.editing.review import open_review
from vslot.editing.review_events import ReviewEvent
from vslot.errors import VslotError
from vslot.io.csv_table import CsvTable
from vslot.storage.id_mapping import IdMapping
from vslot.storage.run import REVIEW_FILE, Run

EVENT_COLUMNS = ("frame", "ids", "reason")


def read_review_events(run: Run) -> list[ReviewEvent]:
    """Read review.csv, or detect the events again if the run has none, as in format 1."""
    file = run.path / REVIEW_FILE
    if not file.exists():
        with open_review(run.source.width, run.source.height) as review:
            for result in run.read_stored_masks():
                review.add(result)
            review.finish()
            return list(review.read_events(review.count))

    def parse_event(cells: list[str]) -> ReviewEvent:
        frame, ids, reason = cells
        return ReviewEvent(int(frame), 0.0, tuple(map(int, ids.split())), reason, 1.0)

    table = CsvTable(file, file.read_bytes(), EVENT_COLUMNS)
    if not table.header:
        raise VslotError(f"{file}: lacks one of the columns {', '.join(EVENT_COLUMNS)}; correct or remove it")
    return [event for _, event in table.parse_rows(table.find_columns(EVENT_COLUMNS), parse_event)]


def get_event_key(event: ReviewEvent) -> str:
    """The key has the stored ids, so it does not depend on the edits."""
    return " ".join(map(str, (event.frame, event.reason, *event.ids)))


def serialize_events(events: list[ReviewEvent], mapping: IdMapping) -> list[dict[str, Any]]:
    """Omit an event if one of its tracks is dropped, or if its two tracks are merged."""
    pairs = np.array([(track_id, event.frame) for event in events for track_id in event.ids], int)
    edited_ids, records = iter(mapping.map_ids(*pairs.reshape(-1, 2).T).tolist()), []
    for event in events:
        ids = sorted({next(edited_ids) for _ in event.ids} - {0})
        if len(ids) == len(event.ids):
            records.append(
                {"key": get_event_key(event), "frame": event.frame, "ids": ids, "reason": event.reason}
            )
    return records
