"""One open run of the review page: its readers, its current edits, and the page's actions on it."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock, RLock
from typing import Any

from vslot.editing.edits import Edits
from vslot.editing.saving import EditConflictError, append_edits, undo_last_edit
from vslot.errors import VslotError
from vslot.progress import FractionCallback
from vslot.prompts.parsing import Prompts
from vslot.prompts.table import SparsePrompt
from vslot.review_page.events import get_event_key, read_review_events, serialize_events
from vslot.review_page.frame_reader import RandomAccessFrameReader
from vslot.review_page.outlines import compute_outlines
from vslot.storage.edits_file import Edit, read_edits_file, update_edits_file
from vslot.storage.mask_layer import FrameRanges
from vslot.storage.mask_reader import RandomAccessMaskReader
from vslot.storage.run import Run
from vslot.video.selection import Input
from vslot.visualization.palette import PALETTE_COLOR_COUNT, get_palette


class ReviewSession:
    """Thread-safe. A revision identifies the run and its edits, and so the meaning of each id."""

    def __init__(self, path: Path, source: Input | None, run_version: str) -> None:
        self._run, self._source, self._run_version = Run.open(path), source, run_version
        self._masks, self._events = RandomAccessMaskReader(self._run), read_review_events(self._run)
        self._corrected_ranges: FrameRanges | None = None
        self._edit_lock, self._source_lock, self._ranges_lock = RLock(), Lock(), Lock()
        self._revision = self._compute_revision()

    def get_metadata(self) -> dict[str, Any]:
        source = self._run.source
        return {
            "width": source.width,
            "height": source.height,
            "pixelAspect": source.pixel_aspect,
            "rate": source.rate,
            "frameIndices": self._masks.frame_indices.tolist(),
            "palette": ["#" + rgb.tobytes().hex() for rgb in get_palette()[1 : PALETTE_COLOR_COUNT + 1]],
        }

    def read_state(self) -> dict[str, Any]:
        with self._edit_lock:
            checked_events = self._reload_edits()
            run, revision = self._run, self._revision
        ranges = run.id_mapping.map_ranges(self._corrected_ranges or self._masks.stored_ranges)
        return {
            "revision": revision,
            "tracks": [
                {"id": track_id, "first": first, "last": last, "label": run.id_mapping.get_label(track_id)}
                for track_id, (first, last) in ranges.items()
            ],
            "events": serialize_events(self._events, run.id_mapping),
            "checkedEvents": checked_events,
            "edits": list(map(str, run.edits)),
        }

    def read_outlines(self, position: int) -> dict[str, Any]:
        with self._edit_lock:
            run, revision = self._run, self._revision
        result = run.id_mapping.map_result(self._masks.read_result(self._validate_position(position)))
        return {"revision": revision, "time": result.time, "objects": compute_outlines(result.runs)}

    def read_jpeg(self, position: int) -> bytes:
        return self.open_source().read_jpeg(int(self._masks.frame_indices[self._validate_position(position)]))

    def open_source(self) -> RandomAccessFrameReader:
        """The first call hashes the source, so the page shows the masks without waiting for it."""
        with self._source_lock:
            return self._frames

    def load_corrected_ranges(self) -> FrameRanges:
        with self._ranges_lock:
            if self._corrected_ranges is None:
                self._corrected_ranges = self._masks.compute_corrected_ranges()
            return self._corrected_ranges

    def save_edit(self, revision: str, edits: Edits) -> None:
        ranges = self.load_corrected_ranges()
        with self._edit_lock:
            self._validate_revision(revision)
            run = self._run
            append_edits(
                [run], edits.resolve([run], [run.id_mapping.map_ranges(ranges)], run.path, is_saved=True)
            )

    def create_prompt_job(
        self, revision: str, track_id: int | None, rows: list[SparsePrompt], seconds: int | None
    ) -> Callable[[FractionCallback], None]:
        """Rows with an id other than 0 are for `track_id`, or for a new track.

        The masks extend `seconds` beyond the prompted frames, or through the clip.
        """
        with self._edit_lock:
            self._validate_revision(revision)
            run = self._run
        if not any(row.id for row in rows):
            raise VslotError("prompts: has no point on the object and no box")

        def apply_prompts(report_progress: FractionCallback) -> None:
            from vslot.pipeline.mask_edits import MaskEditor, create_layer_directory

            ranges, clip = run.id_mapping.map_ranges(self.load_corrected_ranges()), self.open_source().clip
            if track_id is not None and track_id not in ranges:
                raise VslotError(f"{run.path}: has no track {track_id}")
            editor = MaskEditor(run, self._masks, ranges)
            prompt_id = track_id or editor.allocate_ids(1, [])[0]
            if seconds is not None:
                frames, margin = [row.frame or 0 for row in rows], max(round(seconds * clip.rate), 0)
                first, last = clip.frame_indices.searchsorted([min(frames), max(frames)])
                clip = clip.select_frames(
                    slice(min(max(first - margin, 0), clip.count - 1), last + margin + 1)
                )
            prompts = Prompts([], [replace(row, id=row.id and prompt_id) for row in rows])
            with create_layer_directory(run.path) as directory:
                append_edits(
                    [run], [Edit(layer=editor.write_layer(directory, clip, prompts, report_progress))]
                )

        return apply_prompts

    def undo_edit(self, revision: str) -> None:
        with self._edit_lock:
            self._validate_revision(revision)
            undo_last_edit([self._run], self._run.path)

    def set_event_checked(self, key: str, is_checked: bool) -> None:
        if key not in map(get_event_key, self._events):
            raise VslotError(f"{self._run.path}: has no review event {key!r}")
        with self._edit_lock, update_edits_file(self._run.path) as content:
            content.checked_events = [other for other in content.checked_events if other != key]
            if is_checked:
                content.checked_events.append(key)

    @cached_property
    def _frames(self) -> RandomAccessFrameReader:
        return RandomAccessFrameReader(self._run, self._source)

    def _reload_edits(self) -> list[str]:
        """Read edits.json, which other processes may write, and return the keys of the checked events."""
        content = read_edits_file(self._run.path)
        if tuple(content.edits) != self._run.edits:
            self._run = replace(self._run, edits=tuple(content.edits))
            self._revision = self._compute_revision()
        return content.checked_events

    def _compute_revision(self) -> str:
        return hashlib.sha256(ascii((self._run_version, self._run.edits)).encode()).hexdigest()

    def _validate_revision(self, revision: str) -> None:
        self._reload_edits()
        if revision != self._revision:
            raise EditConflictError(
                "the run was edited in another tab or by a command; check it, and try again"
            )

    def _validate_position(self, position: int) -> int:
        if position >= self._run.frames:
            raise VslotError(f"{self._run.path}: has no frame at position {position}")
        return position
