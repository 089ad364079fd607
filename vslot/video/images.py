"""Reader for a directory of images or stacks, or for one such file."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from vslot.errors import VslotError
from vslot.resizing import Size, resize_image
from vslot.video.image_file import CORRUPT_FILE_ERRORS, ImageFile, normalize_times
from vslot.video.intensity import RawFrame
from vslot.video.paths import is_dicom, is_tiff, list_images
from vslot.video.pillow_file import PillowFile
from vslot.video.reader import (
    DEFAULT_FPS,
    FrameReader,
    concatenate_times,
    estimate_frame_rate,
    hash_files,
    hash_text,
    split_frame_indices,
    validate_frame_size,
)


def open_image_file(path: Path, is_time_point: bool = False) -> ImageFile | None:
    """Return None if the file is corrupt. tifffile and pydicom are slow to import, so they load lazily."""
    # the libraries also warn about corrupt files
    with suppress(*CORRUPT_FILE_ERRORS), warnings.catch_warnings(action="ignore"):
        if is_dicom(path):
            from vslot.video.dicom_file import DicomFile

            return DicomFile(path)
        if is_tiff(path):
            from vslot.video.tiff_file import TiffStack, UnsupportedColorSpaceError

            with suppress(UnsupportedColorSpaceError):
                return TiffStack(path, is_time_point)
        return PillowFile(path)
    return None


class ImageSequenceReader(FrameReader):
    """Concatenates the frames of image files. Corrupt frames are skipped with a warning."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._is_directory = path.is_dir()
        self._paths = list_images(path.absolute()) if self._is_directory else [path.absolute()]
        if not self._paths:
            raise VslotError(f"{path}: no images in this directory")
        self._files = self._read_headers()
        readable = [file for _, file in self._files if file]
        if not readable:
            raise VslotError(f"{path}: no image can be read; corrupt, or not in the format of the suffix")
        (self.width, self.height), self.pixel_aspect = readable[0].size, readable[0].pixel_aspect
        if is_dicom(readable[0].path):
            self._sort_dicom()

        frame_counts = [file.frame_count if file else 1 for _, file in self._files]
        self._start_indices = np.cumsum([0, *frame_counts[:-1]])
        self._set_times(frame_counts)
        self._uses_file_names = self._is_directory and max(frame_counts) == 1
        if self._uses_file_names and is_dicom(readable[0].path):  # names such as IM.1 and IM.2 share a stem
            self._uses_file_names = len({path.stem.casefold() for path, _ in self._files}) == len(
                frame_counts
            )
        elif self._uses_file_names:
            self._check_stems()
        self._check_sizes(readable)

    def read(self, frame_indices: np.ndarray, size: Size) -> Iterator[tuple[int, np.ndarray]]:
        for frame_index, frame in self.read_raw(frame_indices):
            yield frame_index, resize_image(self.normalizer.to_rgb(frame), size)

    def read_raw(self, frame_indices: np.ndarray) -> Iterator[tuple[int, RawFrame]]:
        for file_index, local_indices in split_frame_indices(frame_indices, self._start_indices):
            file = self._files[file_index][1]
            if file:
                for frame_index, frame in self._read_file(file, local_indices.tolist()):
                    yield int(self._start_indices[file_index]) + frame_index, frame

    def get_frame_name(self, frame_index: int) -> str:
        return (
            self._files[frame_index][0].stem if self._uses_file_names else super().get_frame_name(frame_index)
        )

    def compute_digest(self) -> str:
        """Hash the content, and also the frame count if it differs from the file or page count."""
        paths = []
        for path, file in self._files:
            paths += [path, *(file.companions if file else ())]
        first = self._files[0][1]
        default_count = first.page_count if first and not self._is_directory else len(paths)
        content_digest = hash_files(paths)
        return (
            content_digest
            if len(self.times) == default_count
            else hash_text(f"{content_digest} as {len(self.times)}")
        )

    def _read_headers(self) -> list[tuple[Path, ImageFile | None]]:
        """Read every header, so that an incompatible image is rejected before any processing."""
        files, companion_paths = [], set[Path]()
        for path in self._paths:
            if path in companion_paths:
                continue
            file = open_image_file(path, is_time_point=len(self._paths) > 1)
            files.append((path, file))
            if file is None:
                self._warn_corrupt(path.name)
                continue
            companion_paths.update(file.companions)
            for warning in file.warnings:
                self.warn(warning)
            if file.is_truncated:
                description = path.name if self._is_directory else "the file"
                self.warn(f"{description} is truncated; only the complete frames were read")
        return [(path, file) for path, file in files if path not in companion_paths]

    def _check_sizes(self, files: list[ImageFile]) -> None:
        for file in files:
            validate_frame_size(self.label, *file.size)
            if file.size != files[0].size:
                actual, expected = (f"{f.path.name} is {f.size[0]}x{f.size[1]}" for f in (file, files[0]))
                raise VslotError(f"{self.label}: frames differ in size: {actual}, but {expected}")

    def _check_stems(self) -> None:
        stems: dict[str, Path] = {}
        for path, _ in self._files:
            duplicate = stems.setdefault(path.stem.casefold(), path)
            if duplicate != path:
                raise VslotError(
                    f"{self.label}: {duplicate.name} and {path.name} would get the same mask name"
                )

    def _sort_dicom(self) -> None:
        """Sort by instance number, since DICOM file names do not encode the order."""
        from vslot.video.dicom_file import DicomFile

        files = [file for _, file in self._files if isinstance(file, DicomFile)]
        if len({file.series for file in files}) > 1:
            raise VslotError(f"{self.label}: holds several DICOM series; pass one file or one series")
        if any(file.has_rescale for file in files):
            for file in files:  # one dtype for the series gives it one intensity range
                file.has_rescale = True
        self._files = [(file.path, file) for file in sorted(files, key=lambda file: file.instance)]

    def _set_times(self, frame_counts: list[int]) -> None:
        files = [file for _, file in self._files]
        readable = [file for file in files if file]
        file_times = [_get_series_times([file]) if file else None for file in files]
        if (series_times := _get_series_times(files)) is not None:
            file_times, frame_counts = [series_times], [len(series_times)]
        elif sum(frame_counts) > 1:
            untimed_files = [
                file for file, times in zip(files, file_times, strict=True) if file and times is None
            ]
            has_any_times = len(untimed_files) < len(readable)
            self.is_rate_assumed = any(file.expects_times or has_any_times for file in untimed_files)
        first_times = next((times for times in file_times if times is not None), None)
        if first_times is None:
            self.rate = readable[0].playback_rate or DEFAULT_FPS
            self.times = np.arange(sum(frame_counts)) / self.rate
            return
        mean_rate = (len(first_times) - 1) / float(first_times[-1])
        self.rate = round(estimate_frame_rate(first_times, mean_rate), 12)
        self.times = concatenate_times(
            (np.arange(count) / self.rate if times is None else times, self.rate)
            for times, count in zip(file_times, frame_counts, strict=True)
        )

    def _read_file(self, file: ImageFile, frame_indices: list[int]) -> Iterator[tuple[int, RawFrame]]:
        try:
            with file.open() as read_frame:
                for frame_index in frame_indices:
                    try:
                        frame = read_frame(frame_index)
                    except CORRUPT_FILE_ERRORS:
                        self._warn_corrupt(self._describe_frame(file, frame_index))
                        continue
                    yield frame_index, frame
        except CORRUPT_FILE_ERRORS:
            self._warn_corrupt(file.path.name)

    def _describe_frame(self, file: ImageFile, frame_index: int) -> str:
        if not self._is_directory:
            return f"frame {frame_index}"
        return file.path.name if file.frame_count == 1 else f"frame {frame_index} of {file.path.name}"

    def _warn_corrupt(self, description: str) -> None:
        self.warn(f"{description} is corrupt or unreadable, and was skipped")


def _get_series_times(files: list[ImageFile | None]) -> np.ndarray | None:
    """Return the times of the first clock that increases across all `files`. None is a corrupt file."""
    readable = [file for file in files if file]
    if len(files) == 1 and readable[0].times is not None:
        return readable[0].times
    is_readable = np.repeat(
        [bool(file) for file in files], [file.frame_count if file else 1 for file in files]
    )
    indices = np.flatnonzero(is_readable)
    for clock in readable[0].timestamps:
        if all(clock in file.timestamps for file in readable):
            times = normalize_times(
                np.concatenate([file.timestamps[clock] for file in readable]), len(indices)
            )
            if times is not None:
                # Extrapolate over corrupt files at either end with the mean interval.
                all_indices, interval = np.arange(len(is_readable)), times[-1] / np.ptp(indices)
                offsets = all_indices - all_indices.clip(indices[0], indices[-1])
                times = np.interp(all_indices, indices, times) + offsets * interval
                return times - times[0]
    return None
