"""Read a run directory."""

import json
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.io.serialization import RECORD_ERRORS, KeyTables, create_converter
from vslot.storage import locations, store
from vslot.storage.corrections import MASK_DIRECTORY, MASK_PATTERN, MaskCorrections
from vslot.storage.detections import unpack_detections
from vslot.storage.edits_file import Edit, read_edits_file
from vslot.storage.id_mapping import IdMapping
from vslot.storage.mask_layer import FrameRanges
from vslot.storage.migrations import RUN_FORMAT_VERSION, migrate_format_1, read_settings
from vslot.storage.tracks import TrackSummary, compute_frame_rows, summarise_track_rows, to_columns
from vslot.types import Result, Window
from vslot.video.paths import is_video

RUN_FILE, OVERLAY_FILE, TRACKS_FILE = "run.json", "overlay.mp4", "tracks.csv"
REVIEW_FILE, REPORT_FILE, POSTER_FILE = "review.csv", "report.html", "store/poster.jpg"


@dataclass(frozen=True)
class SourceInfo:
    names: list[str]  # the recording's files in order; empty for arrays
    digest: str
    width: int
    height: int
    pixel_aspect: float
    rate: float
    mask_digest: str | None = None  # of the pixels that --ignore-mask covers
    is_folder: bool = False
    paths: list[Path] = field(default_factory=list)  # current locations, not stored in run.json

    @property
    def path(self) -> str | None:
        return str(self.paths[0]) if self.paths else None


@dataclass(frozen=True)
class Run:
    """A run directory. The fields after `path` are those of run.json, with full paths in `settings`.

    `masks`, `rows` and `tracks` include the user's corrections to the PNG masks, and then `edits`.
    """

    path: Path
    vslot: str  # the version that wrote it
    source: SourceInfo
    settings: Settings
    model_digest: str | None = None  # of the weights of --model
    prompts_digest: str | None = None  # of the content of --prompts
    stored: bool = False  # whether the store has every frame
    complete: bool = False
    frames: int = 0
    windows: int = 0
    warnings: list[str] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=dict)  # seconds
    stored_tracks: list[TrackSummary] = field(default_factory=list, repr=False)
    parents: dict[int, int] = field(default_factory=dict)  # the parent cell of each daughter cell, by id
    format: int = RUN_FORMAT_VERSION
    edits: tuple[Edit, ...] = field(default=(), repr=False)  # from edits.json

    @classmethod
    def open(cls, path: str | PathLike[str], *, unfinished: bool = False, edits: bool = True) -> Run:
        """Open a run. An incomplete one is rejected unless `unfinished` is set.

        With `edits=False`, edits.json is ignored.
        """
        path = Path(path)
        file = path / RUN_FILE
        if not file.is_file():
            raise VslotError(f"{path}: not a run directory (it has no {RUN_FILE})")
        try:
            run = cls._from_record(path, json.loads(file.read_bytes()))
        except VslotError as error:
            raise VslotError(f"{file}: {error}") from error
        except OSError as error:
            raise VslotError(f"{file}: {error.strerror}") from error
        except RECORD_ERRORS as error:
            raise VslotError(f"{file}: corrupt, or not written by this version of vslot") from error
        if not (run.complete or unfinished):
            raise VslotError(f"{path}: the run did not finish; repeat its command to resume it")
        return replace(run, edits=tuple(read_edits_file(path).edits)) if edits else run

    @classmethod
    def _from_record(cls, path: Path, record: dict[str, Any]) -> Run:
        settings = Settings(**read_settings(path, record))
        if record["format"] == 1:
            record = migrate_format_1(record)
        else:
            record["source"]["paths"] = locations.resolve_paths(path, "source", record["source"]["names"])
        parents = {int(daughter): parent for daughter, parent in record.get("parents", {}).items()}
        run = _RUN_CONVERTER.structure(record | {"path": path, "settings": settings, "parents": parents}, cls)
        source = run.source
        counts = source.width, source.height, run.frames, run.windows
        positive_values = source.width, source.height, source.rate, source.pixel_aspect
        if any(type(count) is not int for count in counts) or min(positive_values) <= 0:
            raise ValueError("a size, count or rate is invalid")
        return run

    def __fspath__(self) -> str:
        """A run is accepted wherever a path is."""
        return str(self.path)

    def to_json(self) -> bytes:
        record = {"format": self.format} | _RUN_CONVERTER.unstructure(self)
        return json.dumps(record, indent=2).encode() + b"\n"

    def find_missing_outputs(self, masks: bool, overlay: bool) -> list[str]:
        """Return the missing outputs of a finished run, including `masks` and `overlay` if requested."""
        names = [*map(store.get_window_name, range(self.windows)), TRACKS_FILE, REPORT_FILE]
        if overlay:
            names.append(OVERLAY_FILE)
        missing = [name for name in names if not (self.path / name).exists()]
        count = sum(1 for _ in self.path.glob(MASK_PATTERN))
        if masks and count < self.frames:
            missing.insert(0, f"{self.frames - count} of its masks" if count else MASK_DIRECTORY)
        return missing

    @cached_property
    def tracks(self) -> list[TrackSummary]:
        """Cached on first use. Reopen the run after correcting a mask."""
        return summarise_track_rows(self.rows())

    @property
    def labels(self) -> dict[int, str]:
        """The label of each labeled track, by id."""
        return {track.id: label for track in self.tracks if (label := self.id_mapping.get_label(track.id))}

    @cached_property
    def id_mapping(self) -> IdMapping:
        return IdMapping(self.edits)

    def get_frame_ranges(self) -> FrameRanges:
        return {track.id: (track.first, track.last) for track in self.tracks}

    def masks(self) -> Generator[Result]:
        """Yield every frame's result in order."""
        yield from map(self.id_mapping.map_result, self.read_unedited_masks())

    def rows(self) -> Iterator[dict[str, np.ndarray]]:
        """Yield each window's rows of tracks.csv, as one array per column."""
        corrections = MaskCorrections(self.path, self.stored_tracks)
        for window in self._read_windows():
            is_corrected = any(map(corrections.may_differ, window.names))
            is_corrected |= self.id_mapping.has_layer_masks(window.indices[0], window.indices[-1])
            rows = None if is_corrected else self.id_mapping.map_rows(window.get_complete_rows())
            yield rows or self._compute_rows(map(corrections.apply, window.read_results()))

    def _compute_rows(self, unedited: Iterable[Result]) -> dict[str, np.ndarray]:
        return to_columns([compute_frame_rows(self.id_mapping.map_result(result)) for result in unedited])

    def read_unedited_masks(self) -> Generator[Result]:
        """Yield the results with the user's corrections to the PNG masks, but without `edits`."""
        corrections = MaskCorrections(self.path, self.stored_tracks)
        yield from map(corrections.apply, self.read_stored_masks())

    def iter_frame_indices(self) -> Iterator[int]:
        """Yield the source index of each frame."""
        return (index for window in self._read_windows() for index in window.indices)

    def iter_frame_times(self) -> Iterator[float]:
        return (time for window in self._read_windows() for time in window.times)

    def read_stored_masks(self) -> Generator[Result]:
        """Yield the results without the user's corrections and edits."""
        for window in self._read_windows():
            yield from window.read_results()

    def read_stored_rows(self) -> Iterator[dict[str, np.ndarray]]:
        return (window.get_complete_rows() for window in self._read_windows())

    def slots(self) -> Iterator[dict[str, np.ndarray]]:
        """Yield each window's slots and detections."""
        return (store.read_group(file, "slots") for file in self._window_files)

    @property
    def has_automatic_slots(self) -> bool:
        """False for a prompted run of version 0.2, which stored the propagated objects in their place."""
        return not self.settings.has_prompts or bool(store.get_automatic_prefix(self._window_files[0]))

    def read_stored_windows(self) -> Iterator[Window]:
        """Yield the uncorrected results with their detections."""
        for window, arrays in zip(self._read_windows(), self.slots(), strict=True):
            yield unpack_detections(arrays, list(window.read_results()))

    def get_time_range(self) -> tuple[float, float]:
        """Return the source times of the start of the first frame and the end of the last."""
        files = self._window_files
        first, last = (store.read_group(file, "masks")["time"] for file in (files[0], files[-1]))
        return float(first[0]), float(last[-1]) + 1 / self.source.rate

    def validate_store(self) -> None:
        """Raise VslotError if a window is missing, corrupt or from another run."""
        _ = self._window_files

    def _read_windows(self) -> Iterator[store.StoredWindow]:
        return (store.StoredWindow(file, self.source.width) for file in self._window_files)

    @cached_property
    def _window_files(self) -> list[Path]:
        """Validated once, before the first read."""
        files, frame_count, last = [], 0, -1

        def read_validated_rows() -> Iterator[dict[str, np.ndarray]]:
            nonlocal frame_count, last
            for window_index in range(self.windows):
                files.append(self.path / store.get_window_name(window_index))
                window = store.StoredWindow(files[-1], self.source.width)
                window.validate_layout(self.source.height, after=last)
                if self.format == 1:
                    window.validate_against_rows(
                        self.source.height, numbered=is_video(Path(self.source.path or ""))
                    )
                frame_count += len(window.indices)
                last = max(window.indices, default=last)
                yield window.rows

        tracks = summarise_track_rows(read_validated_rows())
        if frame_count != self.frames or (self.complete and tracks != self.stored_tracks):
            raise VslotError(f"{self.path}: its store and its {RUN_FILE} disagree; one of them is corrupt")
        return files


# Field name: key in run.json. A setting's key is its option name.
RUN_KEYS: KeyTables = {
    Run: {
        "path": None,
        "vslot": "vslot",
        "source": "source",
        "settings": "settings",
        "model_digest": "model_digest",
        "prompts_digest": "prompts_digest",
        "stored": "stored",
        "complete": "complete",
        "frames": "frames",
        "windows": "windows",
        "warnings": "warnings",
        "timings": "timings",
        "stored_tracks": "tracks",
        "parents": "parents",
        "format": "format",
        "edits": None,
    },
    SourceInfo: {
        "names": "names",
        "digest": "digest",
        "width": "width",
        "height": "height",
        "pixel_aspect": "pixel_aspect",
        "rate": "rate",
        "mask_digest": "mask_digest",
        "is_folder": "is_folder",
        "paths": None,
    },
    TrackSummary: {
        "id": "id",
        "first": "first",
        "last": "last",
        "frames": "frames",
        "area": "area",
        "score": "score",
    },
}
_RUN_CONVERTER = create_converter(RUN_KEYS, {Settings: locations.serialize_settings})
