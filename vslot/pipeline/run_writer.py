"""The first pass of a run: write the store, and the checkpoints from which it resumes.

run.json is the commit point: it counts the stored windows, and is written after them.
"""

import io
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vslot.checkpoint import CheckpointVersionError, decode_checkpoint, encode_checkpoint
from vslot.errors import VslotError
from vslot.io.output_directory import OutputDirectory
from vslot.pipeline.existing_run import validate_no_user_edits, validate_resumable, validate_same_job
from vslot.prompts.parsing import Prompts
from vslot.storage import locations, store, tracks
from vslot.storage.corrections import MASK_PATTERN
from vslot.storage.detections import unpack_detections
from vslot.storage.run import OVERLAY_FILE, POSTER_FILE, REPORT_FILE, REVIEW_FILE, RUN_FILE, TRACKS_FILE, Run
from vslot.storage.tracks import TrackSummary
from vslot.tracking.offline.refiner import Refinement
from vslot.types import Result, Window
from vslot.video.region import read_ignore_mask

CHECKPOINT_PATTERN = "store/state-?.safetensors"
_REFINEMENT_FILE = CHECKPOINT_PATTERN.replace("?", "r")
_SAM_CHECKPOINT_PATTERN = "store/sam-*.safetensors"
STORE_PATTERNS = (
    "store/[!.]*.safetensors",
    locations.IGNORE_MASK_PATTERN,
    *locations.PROMPT_PATTERNS,
    POSTER_FILE,
)
RUN_OUTPUT_PATTERNS = (MASK_PATTERN, *STORE_PATTERNS, OVERLAY_FILE, TRACKS_FILE, REVIEW_FILE, REPORT_FILE)


class RunWriter:
    """Validates the directory on construction, but modifies nothing before `begin`."""

    def __init__(
        self, directory: OutputDirectory, run: Run, *, overwrite: bool, prompts: Prompts | None = None
    ) -> None:
        self.directory, self.run = directory, run
        self._prompt_copies = prompts.serialize_files() if prompts else {}
        prompts_path = run.settings.prompts
        self._prompts_copy_path = (
            run.path.absolute() / locations.get_prompts_copy_name(Path(prompts_path))
            if prompts_path
            else None
        )
        self.state: bytes | None = None  # checkpoint of a resumed session
        self._refinement: Refinement | None = None
        self._packer = store.MaskPacker()
        self._rows: list[np.ndarray] = []
        if directory.claim((RUN_FILE, *RUN_OUTPUT_PATTERNS), *run.source.paths):
            try:
                self._resume(Run.open(directory.path, unfinished=True))
            except CheckpointVersionError as error:
                self.run = replace(
                    run, warnings=[*run.warnings, f"{error}; the run restarted from its first frame"]
                )
            except VslotError as error:
                if not overwrite:
                    raise VslotError(f"{error}; use --overwrite to replace it") from error
            validate_no_user_edits(directory)
        self._ignore_png = _encode_ignore_mask(run)

    def begin(self) -> None:
        """Replace an existing run that is not resumed, and record the locations of the inputs."""
        self.commit(self.directory.warnings)
        if not self.run.windows:
            self.directory.remove(RUN_OUTPUT_PATTERNS)
        settings = self.run.settings
        self.directory.write(
            locations.LOCATIONS_FILE,
            locations.serialize_locations(self.run.path, self.run.source.paths, settings.model),
        )
        if settings.ignore_mask:
            copy = locations.get_ignore_mask_copy_name(settings.ignore_mask)
            self.directory.write(copy, self._ignore_png)
            run_settings = replace(settings, ignore_mask=str(self.run.path.absolute() / copy))
            self.run = replace(self.run, settings=run_settings)
        for name, data in self._prompt_copies.items():
            self.directory.write(name, data)
        if self._prompts_copy_path:
            self.run = replace(
                self.run, settings=replace(self.run.settings, prompts=str(self._prompts_copy_path))
            )

    def add(self, result: Result) -> None:
        self._packer.add(result)
        self._rows.append(tracks.compute_frame_rows(result))

    def checkpoint(self, slots: dict[str, np.ndarray], state: bytes, warnings: Sequence[str] = ()) -> None:
        """Store the results since the last checkpoint as one window, with the session's `state` after it."""
        window_index, frame_count = self.run.windows, len(self._rows)
        self._write_window(window_index, slots)
        self.directory.write(
            _get_checkpoint_name(window_index + 1),
            store.serialize_groups(state={"session": np.frombuffer(state, np.uint8)}),
        )
        self.commit(warnings, windows=window_index + 1, frames=self.run.frames + frame_count)

    def refine(self, decide: Callable[[Callable[[], Iterator[Window]]], Refinement]) -> Refinement:
        """Apply offline refinement to the store. Its result is saved first, so that it can be resumed."""
        refinement = self._refinement
        if refinement is None:
            refinement = decide(self.run.read_stored_windows)
            encoded = np.frombuffer(encode_checkpoint(refinement), np.uint8)
            self.directory.write(_REFINEMENT_FILE, store.serialize_groups(state={"refinement": encoded}))
        for window_index in range(self.run.windows if refinement.changes_results else 0):
            file = self.directory.path / store.get_window_name(window_index)
            slots = store.read_group(file, "slots")
            if "revised" not in slots:
                for result in store.StoredWindow(file, self.run.source.width).read_results():
                    self.add(refinement.apply(result))
                self._write_window(window_index, slots | {"revised": np.array(True)})
        return refinement

    def read_automatic_windows(self) -> Iterator[Window]:
        """Yield the stored windows as they were before `replace_results`."""
        for file in self._list_window_files():
            window = store.StoredWindow(file, self.run.source.width, store.get_automatic_prefix(file))
            yield unpack_detections(store.read_group(file, "slots"), list(window.read_results()))

    def replace_results(self, results: Generator[Result]) -> None:
        """Store one result per frame. Each window keeps its automatic ones, so that this can be repeated."""
        with closing(results):
            for window_index, file in enumerate(self._list_window_files()):
                prefix = store.get_automatic_prefix(file)
                automatic = {
                    store.AUTOMATIC_PREFIX + group: store.read_group(file, prefix + group)
                    for group in ("masks", "tracks")
                }
                for result in islice(results, len(store.read_frame_indices(file))):
                    self.add(result)
                self._write_window(window_index, store.read_group(file, "slots"), **automatic)
            next(results, None)  # runs the generator to its end

    def copy_windows(self, source: Run, results: Iterator[Result]) -> None:
        """Store one result per frame, with the windows and the slots of `source`."""
        for window_index, slots in enumerate(source.slots()):
            frame_count = len(store.read_frame_indices(source.path / store.get_window_name(window_index)))
            for result in islice(results, frame_count):
                self.add(result)
            self._write_window(window_index, slots)

    def _list_window_files(self) -> list[Path]:
        return [self.directory.path / store.get_window_name(index) for index in range(self.run.windows)]

    def _write_window(
        self, window_index: int, slots: dict[str, np.ndarray], **groups: dict[str, np.ndarray]
    ) -> None:
        window = store.serialize_groups(
            masks=self._packer.to_arrays(), tracks=tracks.to_columns(self._rows), slots=slots, **groups
        )
        self.directory.write(store.get_window_name(window_index), window)
        self._packer, self._rows = store.MaskPacker(), []

    def commit(self, warnings: Sequence[str] = (), **changes: Any) -> None:
        """Write run.json with `changes` applied and `warnings` appended."""
        self.run = replace(self.run, warnings=list(dict.fromkeys([*self.run.warnings, *warnings])), **changes)
        self.directory.write(RUN_FILE, self.run.to_json())

    def complete(self, tracks: list[TrackSummary], timings: dict[str, float]) -> Run:
        """Call after the second pass has written its outputs."""
        self.directory.remove([CHECKPOINT_PATTERN, _SAM_CHECKPOINT_PATTERN])
        self.commit(complete=True, stored_tracks=tracks, timings=timings)
        return self.run

    def _resume(self, existing: Run) -> None:
        """Modifies nothing unless every checkpoint loads, so that the caller can still restart the run."""
        validate_same_job(existing, self.run)
        state, refinement = None, None
        if existing.windows and not existing.stored:
            state, _ = _read_checkpoint(existing.path / _get_checkpoint_name(existing.windows), "session")
            if (existing.path / _REFINEMENT_FILE).exists():
                _, refinement = _read_checkpoint(existing.path / _REFINEMENT_FILE, "refinement")
        validate_resumable(existing, self.run)
        if existing.windows:
            self.state, self._refinement = state, refinement
            self.run = replace(existing, source=self.run.source, settings=self.run.settings)


class SamCheckpoints:
    """The `CheckpointStore` of a run directory. Its files are deleted when the run is complete."""

    def __init__(self, directory: OutputDirectory) -> None:
        self._directory = directory

    def get(self, name: str) -> Any:
        file = self._directory.path / _SAM_CHECKPOINT_PATTERN.replace("*", name)
        return _read_checkpoint(file, "sam")[1] if file.exists() else None

    def __setitem__(self, name: str, value: Any) -> None:
        data = store.serialize_groups(state={"sam": np.frombuffer(encode_checkpoint(value), np.uint8)})
        self._directory.write(_SAM_CHECKPOINT_PATTERN.replace("*", name), data)


def _read_checkpoint(file: Path, key: str) -> tuple[bytes, Any]:
    """Return the checkpoint's bytes and its decoded value."""
    data = store.read_group(file, "state").get(key, np.empty(0)).tobytes()
    try:
        return data, decode_checkpoint(data)
    except CheckpointVersionError:
        raise
    except VslotError as error:
        raise VslotError(f"{file}: the checkpoint is corrupt") from error


def _encode_ignore_mask(run: Run) -> bytes:
    """Binarize the ignore mask, since the user's file may have been painted over a frame."""
    file = io.BytesIO()
    if run.settings.ignore_mask:
        is_ignored = read_ignore_mask(Path(run.settings.ignore_mask), (run.source.width, run.source.height))
        Image.fromarray(is_ignored).save(file, "PNG")
    return file.getvalue()


def _get_checkpoint_name(windows: int) -> str:
    # Two files alternate, so the one that run.json refers to stays intact while the next is written.
    return CHECKPOINT_PATTERN.replace("?", str(windows % 2))
