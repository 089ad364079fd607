"""review.csv: the review events of a run, in time order."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vslot.editing.review_events import EVENT_WINDOW_SECONDS, ReviewEvent, ReviewEventDetector
from vslot.io.temporary_database import open_temporary_database
from vslot.types import Result

MIN_LISTED_EVENT_COUNT = 5  # minor events fill the list up to this count
# Of near-simultaneous events with the same ids, keep the one with the highest weight.
DELETE_DUPLICATES_SQL = """DELETE FROM events WHERE EXISTS (
    SELECT 1 FROM events AS other
    WHERE other.ids = events.ids AND other.time BETWEEN events.time - :near AND events.time + :near
    AND other.weight > events.weight
)"""


class Review:
    """Call `add` for every frame, then `finish`. Events arrive out of order, so they are sorted on disk."""

    def __init__(self, detector: ReviewEventDetector, database: sqlite3.Connection) -> None:
        self._detector, self._database = detector, database
        self.count = 0  # of listed events, set by `finish`
        database.execute("CREATE TABLE events (frame, time, ids, reason, weight)")

    def add(self, result: Result) -> None:
        self._insert(self._detector.push(result))

    def finish(self) -> None:
        self._insert(self._detector.flush())
        self._database.execute("CREATE INDEX by_ids ON events (ids, time)")
        self._database.execute(DELETE_DUPLICATES_SQL, {"near": EVENT_WINDOW_SECONDS / 2})
        total_count, major_count = self._database.execute(
            "SELECT count(*), total(weight >= 1) FROM events"
        ).fetchone()
        self.count = max(int(major_count), min(total_count, MIN_LISTED_EVENT_COUNT))

    def read_events(self, max_count: int) -> Iterator[ReviewEvent]:
        """Yield up to `max_count` events with the highest weights, in time order."""
        subquery = "SELECT * FROM events ORDER BY weight DESC, rowid LIMIT ?"
        rows = self._database.execute(
            f"SELECT * FROM ({subquery}) ORDER BY frame, ids", [min(max_count, self.count)]
        )
        for frame, time, ids, reason, weight in rows:
            yield ReviewEvent(frame, time, tuple(map(int, ids.split())), reason, weight)

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="") as file:
            file.write("frame,time,ids,reason\n")
            for event in self.read_events(self.count):
                file.write(f"{event.frame},{event.time:.6f},{_join_ids(event.ids)},{event.reason}\n")

    def _insert(self, events: Iterable[ReviewEvent]) -> None:
        rows = (
            (event.frame, event.time, _join_ids(event.ids), event.reason, event.weight) for event in events
        )
        self._database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)


@contextmanager
def open_review(width: int, height: int) -> Iterator[Review]:
    with open_temporary_database() as database:
        yield Review(ReviewEventDetector(width, height), database)


def _join_ids(ids: tuple[int, ...]) -> str:
    return " ".join(map(str, ids))
