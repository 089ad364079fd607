"""A batch's summary.csv and index.html, which all shards update."""

import csv
import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from vslot.config.settings import Settings
from vslot.exports.streams import escape_formula
from vslot.io.output_directory import PRIVATE_DIRECTORY, open_output_directory
from vslot.storage.run import POSTER_FILE, REPORT_FILE
from vslot.visualization.pages import render_template

SUMMARY_FILE, INDEX_PAGE_FILE = "summary.csv", "index.html"
_SHARD_RESULTS_FILE = f"{PRIVATE_DIRECTORY}/batch.json"  # the results of all shards so far
_LOCK_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class ClipResult:
    """The result of one clip: a row of summary.csv."""

    source: str  # relative to the input directory, with forward slashes
    run: str  # relative to the output directory
    status: Literal["done", "skipped", "failed", "pending"] = "pending"
    frames: int | None = None
    tracks: int | None = None
    seconds: float | None = None
    message: str = ""  # the error, or the first warning

    @property
    def finished(self) -> bool:
        return self.status in ("done", "skipped")


# Field name: column of summary.csv, in order.
SUMMARY_COLUMNS = {
    "source": "source",
    "run": "run",
    "status": "status",
    "frames": "frames",
    "tracks": "tracks",
    "seconds": "seconds",
    "message": "message",
}


def _to_row(result: ClipResult) -> list[object]:
    return [getattr(result, name) for name in SUMMARY_COLUMNS]


def write_summary(
    output: Path,
    name: str,
    settings: Settings,
    clips: Sequence[ClipResult],
    shard_results: Sequence[ClipResult],
) -> list[str]:
    """List all `clips`, each with its result from `shard_results` or another shard, or as pending.

    Returns a warning for each file that could not be replaced.
    """
    # Store only a digest of the settings, because they contain paths.
    settings_digest = hashlib.sha256(json.dumps(asdict(settings)).encode()).hexdigest()
    warnings = []
    with open_output_directory(output, timeout_seconds=_LOCK_TIMEOUT_SECONDS) as directory:
        directory.claim((SUMMARY_FILE, INDEX_PAGE_FILE), None)
        results_by_clip = {
            (result.source, result.run): result
            for result in (*_read_shard_results(output, settings_digest), *shard_results)
        }
        results = [results_by_clip.get((clip.source, clip.run), clip) for clip in clips]
        shared = {"settings": settings_digest, "clips": [_to_row(result) for result in results]}
        directory.write(_SHARD_RESULTS_FILE, json.dumps(shared).encode())
        index = render_template(
            "index.html",
            name=name,
            outcomes=results,
            table=SUMMARY_FILE,
            report=REPORT_FILE,
            poster=POSTER_FILE,
        )
        for file, data in ((SUMMARY_FILE, _format_csv(results)), (INDEX_PAGE_FILE, index)):
            try:
                directory.write(file, data)
            except OSError as error:  # Windows and network shares cannot replace an open file
                warnings.append(
                    f"{output / file}: is out of date, as it could not be replaced ({error.strerror}); "
                    "close it in other programs, and repeat the command"
                )
    return warnings


def _read_shard_results(output: Path, settings_digest: str) -> list[ClipResult]:
    with suppress(FileNotFoundError, ValueError):  # only a cache: the runs are authoritative
        shared = json.loads((output / _SHARD_RESULTS_FILE).read_bytes())
        if shared["settings"] == settings_digest:
            return [ClipResult(**dict(zip(SUMMARY_COLUMNS, row, strict=True))) for row in shared["clips"]]
    return []


def _format_csv(results: Sequence[ClipResult]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(SUMMARY_COLUMNS.values())
    writer.writerows(map(escape_formula, _to_row(result)) for result in results)
    return text.getvalue().encode(errors="backslashreplace")
