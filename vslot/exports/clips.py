"""Find and name the clips of a run or batch, and define the input of an exporter."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vslot.editing.edited_run import EditedRun
from vslot.errors import VslotError
from vslot.exports.annotations import AnnotatedVideo
from vslot.storage.run import RUN_FILE, Run
from vslot.storage.store import get_window_name
from vslot.types import Frame, Result

DEFAULT_LABEL = "object"


@dataclass(frozen=True)
class ExportClip:
    name: str  # may contain forward slashes
    edited: EditedRun
    warn: Callable[[str], None]
    # Lazy, because they read the source, which most formats do not need.
    read_frames: Callable[[], Iterator[tuple[Frame, Result]]]
    count_source_frames: Callable[[], int]
    list_image_files: Callable[[], dict[str, str] | None]
    # Returns a function from a cropped frame to its backbone tokens, [rows, columns, width].
    open_backbone: Callable[[], Callable[[Frame], np.ndarray]]
    video: AnnotatedVideo | None = None  # its entry in the --annotations file
    soft: bool = False  # from --soft
    every: int = 1  # from --every
    classes: tuple[str, ...] = ()  # from --classes
    zones: dict[str, np.ndarray] = field(default_factory=dict)  # polygons from --zone
    pixels_per_unit: float = 1.0  # from --pixels-per-unit

    def get_label(self, track_id: int) -> str:
        return self.edited.labels.get(track_id, DEFAULT_LABEL)


def build_category_ids(clips: Sequence[ExportClip]) -> dict[str, int]:
    """Return one-based ids for the names of --classes in order, or else for the sorted labels in use."""
    classes = clips[0].classes
    labels = set()
    for clip in clips:
        for track_id in clip.edited.ids.values():
            label = clip.get_label(track_id)
            if classes and label not in classes:
                raise VslotError(
                    f"--classes: track {track_id} of {clip.name} has the label {label!r}, "
                    "which is not listed; add that class, or use --label or --drop"
                )
            labels.add(label)
    return {
        label: category_id
        for category_id, label in enumerate(classes or sorted(labels or [DEFAULT_LABEL]), 1)
    }


def find_runs(root: Path, warnings: list[str], saved_edits: bool = True) -> dict[str, Run]:
    """Return a run by its source's name, or the finished runs below `root` by relative path."""
    if (root / RUN_FILE).is_file():
        run = Run.open(root, edits=saved_edits)
        if not run.source.names:
            return {root.resolve().name: run}
        name = run.source.names[0]
        return {name if run.source.is_folder else Path(name).stem: run}
    runs = {}
    for directory in sorted(Path(directory) for directory, _, _ in os.walk(root, followlinks=True)):
        name = directory.relative_to(root).as_posix()
        if (directory / RUN_FILE).is_file():
            try:
                runs[name] = Run.open(directory, edits=saved_edits)
            except VslotError as error:
                cause = str(error).removeprefix(str(directory)).lstrip(":/\\ ")
                warnings.append(f"{name}: skipped: {cause}")
        elif (directory / get_window_name(0)).is_file():
            warnings.append(f"{name}: skipped: it has no {RUN_FILE}")
    if not runs and not warnings:
        raise VslotError(f"{root}: " + (f"holds no run (no {RUN_FILE})" if root.exists() else "not found"))
    return runs


def find_finished_runs(root: Path, warnings: list[str], saved_edits: bool = True) -> dict[str, Run]:
    """Like `find_runs`, but raises VslotError if every run was skipped."""
    if runs := find_runs(root, warnings, saved_edits):
        return runs
    raise VslotError(f"{root}: has no finished run that can be read ({warnings[0]})")


def strip_common_components(names: Collection[str]) -> list[str]:
    """Strip the path components that all `names` share: JPEGImages/480p/dog becomes dog."""
    paths = [name.split("/") for name in names]
    for end in (0, -1):
        while all(len(path) > 1 and path[end] == paths[0][end] for path in paths):
            for path in paths:
                del path[end]
    return ["/".join(path) for path in paths]


def match_runs(
    root: Path, candidates: dict[str, Run], names: Collection[str], truth: object, warnings: list[str]
) -> dict[str, Run]:
    """Match the runs at `root` to the clip `names` of `truth`."""
    runs: dict[str, Run] = {}
    if [run.path for run in candidates.values()] == [root]:
        (run,) = candidates.values()
        name = next(iter(names)) if len(names) == 1 else _find_clip_name(run, names)
        if name is None:
            raise VslotError(f"{truth}: no clip is named like {run.path} or its source")
        return {name: run}
    for run_name, run in candidates.items():
        name = _find_clip_name(run, names)
        if name is None:
            warnings.append(f"{run_name}: skipped: it has no ground truth")
        elif runs.setdefault(name, run) is not run:
            raise VslotError(f"{run.path} and {runs[name].path} are both runs of {name}; pass one at a time")
    if not runs:
        raise VslotError(f"{root}: no finished run here is named like a clip of {truth}")
    if missing := sorted(set(names) - runs.keys()):
        warnings.append(
            f"{len(missing)} of {len(names)} ground-truth clips have no run, such as {missing[0]}"
        )
    return runs


def _find_clip_name(run: Run, names: Collection[str]) -> str | None:
    """Return the longest of `names` that is a suffix of the source's path, or else of the run's."""
    for path in filter(None, (run.source.path, str(run.path.resolve()))):
        parts = Path(path).parts
        for tail in ("/".join(parts[start:]) for start in range(len(parts))):
            for name in (tail, os.path.splitext(tail)[0]):
                if name in names:
                    return name
    return None
