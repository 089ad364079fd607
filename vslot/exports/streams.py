"""Streaming text output, for files that may be larger than memory."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TextIO

from vslot.io.temporary_database import open_temporary_database


def open_text(path: Path) -> TextIO:
    # A file name need not be valid Unicode.
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def escape_formula(cell: object) -> object:
    """Prefix text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def write_json_array(file: TextIO, items: Iterable[str], separator: str = ",\n") -> None:
    """Write a JSON array of already serialized `items`."""
    file.write("[")
    file.writelines(separator + item if index else item for index, item in enumerate(items))
    file.write("]")


def group_by_track(items: Iterable[tuple[int, int, str]]) -> Iterator[tuple[int, Iterator[tuple[int, str]]]]:
    """Sort (track id, frame, text) on disk, and yield each track id with its (frame, text) in order."""
    with open_temporary_database() as database:
        database.execute("CREATE TABLE items (track, frame, text, PRIMARY KEY (track, frame))")
        database.executemany("INSERT INTO items VALUES (?, ?, ?)", items)
        rows = database.execute("SELECT * FROM items ORDER BY track, frame")
        for track_id, track_rows in groupby(rows, lambda row: row[0]):
            yield track_id, (row[1:] for row in track_rows)
