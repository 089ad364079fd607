"""A temporary SQLite database, for sorting more rows than fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from vslot.errors import VslotError


@contextmanager
def open_temporary_database() -> Iterator[sqlite3.Connection]:
    """SQLite unlinks the file at once, so even a killed process leaves nothing behind."""
    try:
        with closing(sqlite3.connect("")) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise VslotError(f"the directory for temporary files (TMPDIR) cannot be used: {error}") from error
