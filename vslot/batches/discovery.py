"""Find the clips below a directory, and assign each a unique run directory."""

import os
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from vslot.batches.summary import INDEX_PAGE_FILE, SUMMARY_FILE, ClipResult
from vslot.errors import VslotError
from vslot.io.output_directory import OutputDirectory
from vslot.video.images import open_image_file
from vslot.video.paths import is_dicom, is_image, is_tiff, is_video, list_images

MIN_MASK_FLAT_FRACTION = 0.9  # of a mask's pixels that equal their right neighbor
MAX_MASK_LEVEL_COUNT = 32
_IMAGE_READ_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)

# Thumbnails, trash and snapshots of a NAS or an operating system, and DICOM's index.
_SYSTEM_NAMES = frozenset(
    {"@eadir", "@tmp", "@sharebin", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "~snapshot"}
    | {"$recycle.bin", "recycler", "system volume information", "lost+found", "__macosx", "dicomdir"}
    | {"network trash directory", "temporary items"}
)
# Files that are never clips. Any other skipped file gets a warning.
_NON_CLIP_SUFFIXES = frozenset(
    {".txt", ".md", ".log", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".db"}
    | {".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".html", ".srt", ".vtt", ".xmp", ".thm"}
    | {".py", ".ipynb", ".m", ".r", ".sh", ".wav", ".mp3", ".m4a", ".flac", ".md5", ".sha256"}
)


class Discovery:
    """The order of `clips` depends only on the names, so that all shards agree on it."""

    def __init__(self, root: Path, output: Path, ignore_mask: str | None) -> None:
        self._root, self._output = root.absolute(), output.resolve()
        self._ignore_mask = os.path.realpath(ignore_mask) if ignore_mask else None
        self.mask_directories: list[Path] = []
        self.skipped_files: dict[Path, list[str]] = {}  # possible clips, by directory
        self.clips = [
            ClipResult(source.relative_to(self._root).as_posix(), run.as_posix())
            for source, run in self._find_clips(self._root, set(), set())
        ]

    @property
    def warnings(self) -> list[str]:
        lines = [
            f"{directory}: skipped {', '.join(names)}; `vslot segment` may be able to read them"
            for directory, names in self.skipped_files.items()
        ]
        if self.mask_directories:
            other_count = len(self.mask_directories) - 1
            suffix = f", as were {other_count} more directories" if other_count else ""
            lines.append(f"{self.mask_directories[0]}: holds masks, not frames, and was skipped{suffix}")
        return lines

    def _find_clips(
        self, directory: Path, ancestors: set[Path], generated: set[Path]
    ) -> list[tuple[Path, Path]]:
        """Return (source, run) pairs. `ancestors` detects symlink cycles; `generated` are vslot's outputs."""
        run_path, real_path = directory.relative_to(self._root), directory.resolve()
        if real_path in ancestors or real_path == self._output:
            return []
        try:
            generated = generated | {
                directory / name for name in OutputDirectory(directory).list_written_files()
            }
            entries = sorted(p for p in directory.iterdir() if not _is_system_file(p) and p not in generated)
            subdirectories = [path for path in entries if path.is_dir()]
            images = [path for path in list_images(directory) if path not in generated]
        except OSError, VslotError:
            return [(directory, run_path)]  # it fails as a clip, which the summary reports

        is_data_set = directory / "JPEGImages" in subdirectories
        nested = {
            path.name: self._find_clips(path, ancestors | {real_path}, generated)
            for path in subdirectories
            if not (is_data_set and path.name.startswith("Annotations"))
        }
        videos, images = self._classify_files([path for path in entries if not path.is_dir()], images)

        stems = Counter(path.stem.casefold() for path in videos)
        names = [
            SUMMARY_FILE,
            INDEX_PAGE_FILE,
            *(path.name for path in videos),
            *(name for name in nested if nested[name]),
        ]
        used_names = {name.casefold() for name in names}
        unique_stems = {stem for stem in stems if stems[stem] == 1} - used_names
        discovered = [
            (path, run_path / (path.stem if path.stem.casefold() in unique_stems else path.name))
            for path in videos
        ]
        discovered += [clip for clips in nested.values() for clip in clips]
        if self._are_frames([path for path in images if path.stem.casefold() not in stems]):
            if discovered or directory == self._root:  # runs must not be nested
                stem = real_path.name if directory == self._root else "frames"
                choices = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
                run_path /= next(name for name in choices if name.casefold() not in used_names | unique_stems)
            discovered.insert(0, (directory, run_path))
        return discovered

    def _classify_files(self, files: list[Path], images: list[Path]) -> tuple[list[Path], list[Path]]:
        """Return the files that are each a clip, and the images that may form one together."""
        dicom = [path for path in files if not is_video(path) and is_dicom(path)]
        stacks, stills = _split_stacks(list(dict.fromkeys(images + dicom)))
        known = {*images, *dicom}
        skipped = [
            path
            for path in files
            if not (path in known or is_video(path) or path.suffix.lower() in _NON_CLIP_SUFFIXES)
        ]
        # As one clip, the directory would include its stacks, and omit DICOM files next to images.
        frames = [] if stacks else [path for path in stills if is_image(path) == is_image(images[0])]
        unassigned = sorted(set(stills) - set(frames))
        if len(unassigned) > 1:
            skipped += unassigned
        if skipped:
            self.skipped_files[files[0].parent] = [path.name for path in skipped]
        return [path for path in files if is_video(path)] + stacks, frames

    def _are_frames(self, images: list[Path]) -> bool:
        if sum(os.path.realpath(path) != self._ignore_mask for path in images[:3]) < 2:
            return False
        if all(_is_mask(images[i]) for i in (0, len(images) // 2, -1)):
            self.mask_directories.append(images[0].parent)
            return False
        return True


def discover_clips(root: Path, output: Path, ignore_mask: str | None) -> Discovery:
    """Raises VslotError if `root` has no clips."""
    if not root.is_dir():
        raise VslotError(f"{root}: is not a directory of clips")
    if root.resolve() == output.resolve():
        raise VslotError(f"{output}: the output needs a directory other than the input")
    discovered = Discovery(root, output, ignore_mask)
    if not discovered.clips:
        mask_hint = ", only masks" if discovered.mask_directories else ""
        names = [name for names in discovered.skipped_files.values() for name in names]
        hint = f"; `vslot segment` may read {', '.join(names)}" if names else ""
        raise VslotError(f"{root}: holds no videos or directories of frames{mask_hint}{hint}")
    return discovered


def _is_system_file(path: Path) -> bool:
    return path.name.startswith(".") or path.name.casefold() in _SYSTEM_NAMES


def _split_stacks(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the multi-frame and the single-frame files. A multi-file recording is listed by its first."""
    stacks, stills, companions = list[Path](), list[Path](), set[Path]()
    for path in paths:
        if path in companions:
            continue
        if stills and not stacks and is_image(path) and not is_tiff(path):
            stills.append(path)  # frames in common formats are too numerous to open
            continue
        try:
            file = open_image_file(path)
        except VslotError:
            stacks.append(path)  # it fails as a clip, and the summary reports why
            continue
        if file and file.frame_count > 1:
            stacks.append(path)
            companions.update(file.companions)
        else:
            stills.append(path)
    return stacks, [path for path in stills if path not in companions]


def _is_mask(path: Path) -> bool:
    """Detect a piecewise constant PNG that is indexed or has few gray levels."""
    with suppress(*_IMAGE_READ_ERRORS), Image.open(path) as image:
        if image.format == "PNG" and len(image.getbands()) == 1:
            ids = np.asarray(image)
            is_flat = np.count_nonzero(ids[:, 1:] == ids[:, :-1]) >= MIN_MASK_FLAT_FRACTION * ids[:, 1:].size
            return bool(is_flat) and (image.mode == "P" or len(np.unique(ids)) <= MAX_MASK_LEVEL_COUNT)
    return False
