"""Page-by-page reader for TIFF images, stacks and hyperstacks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from vslot.errors import VslotError
from vslot.video.image_file import ImageFile, ReadFrame, normalize_times
from vslot.video.intensity import RawFrame
from vslot.video.orientation import Orientation
from vslot.video.tiff_axes import build_page_table
from vslot.video.tiff_times import read_ome_timestamps, read_playback_rate, read_series_times

# vslot reports corruption itself. Without a handler, Python would also print tifffile's log.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_GENERIC_SERIES_KINDS = ("generic", "uniform")  # series that tifffile infers without metadata
_SINGLE_CHANNEL_PHOTOMETRICS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)

FramePages = list[tuple[TiffPageSeries, np.ndarray]]  # per frame: its series and pages [channels, depths]


class UnsupportedColorSpaceError(Exception):
    """The TIFF has a color space that tifffile does not convert, such as CMYK or Lab."""


class TiffStack(ImageFile):
    def __init__(self, path: Path, is_time_point: bool) -> None:
        super().__init__(path)
        self._is_time_point = is_time_point
        with TiffFile(path) as tiff:
            try:
                frames, warnings = _find_frames(tiff, is_time_point)
            except VslotError as error:
                raise VslotError(f"{path}: {error}") from error
            series = frames[0][0]
            page = series.keyframe
            if page.photometric not in _SINGLE_CHANNEL_PHOTOMETRICS and not _is_rgb(page):
                raise UnsupportedColorSpaceError
            self._orientation = Orientation.from_exif(page.tags.valueof("Orientation"))
            self.size = self._orientation.transform_size((page.imagewidth, page.imagelength))
            self.frame_count, self.page_count = len(frames), len(tiff.pages)
            times = read_series_times(tiff, series, self.frame_count)
            self.times = None if times is None else normalize_times(times, self.frame_count)
            self.timestamps = read_ome_timestamps(tiff, self.frame_count)
            self.playback_rate = read_playback_rate(tiff)
            self.expects_times = times is not None or bool(self.timestamps or self.playback_rate)
            self.warnings, self.is_truncated = tuple(warnings), _is_truncated(tiff)
            if series.is_multifile:
                names = {page.parent.filename for page in series if page and page.parent}
                self.companions = tuple(path.with_name(name) for name in sorted(names - {tiff.filename}))

    @contextmanager
    def open(self) -> Iterator[ReadFrame]:
        with TiffFile(self.path) as tiff:
            frames, _ = _find_frames(tiff, self._is_time_point)
            yield lambda index: self._read_frame(tiff, *frames[index])

    def _read_frame(self, tiff: TiffFile, series: TiffPageSeries, pages: np.ndarray) -> RawFrame:
        channels = [
            reduce(np.fmax, (_read_page(tiff, series, index) for index in depths))
            for depths in pages.tolist()
        ]
        page = series.keyframe
        is_rgb = _is_rgb(page)
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and len(channels) == 1:
            colors = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            channels, is_rgb = [colors.astype(np.uint8).take(channels[0][..., 0], axis=0)], True
        pixels = reduce(np.fmax, channels) if is_rgb else np.concatenate(channels, axis=2)
        return RawFrame(self._orientation.apply(pixels), is_rgb)


def _find_frames(tiff: TiffFile, is_time_point: bool) -> tuple[FramePages, list[str]]:
    """Return the frames in order, excluding thumbnails, and any warnings."""
    all_series = [series for series in tiff.series if not series.keyframe.is_reduced] or [tiff.series[0]]
    kind = all_series[0].kind
    if len(all_series) > 1 and kind not in (*_GENERIC_SERIES_KINDS, "shaped"):
        raise VslotError(
            f"holds {len(all_series)} series, such as stage positions; save each in its own file"
        )
    if len({(series.keyframe.imagewidth, series.keyframe.imagelength) for series in all_series}) > 1:
        raise VslotError("its pages differ in size")
    if all_series[0].dtype.kind == "c":
        raise VslotError("holds complex numbers; save their magnitude or phase")
    declared_count = (tiff.imagej_metadata or {}).get("images", 1)
    if kind in _GENERIC_SERIES_KINDS and declared_count > len(tiff.pages):
        raise VslotError(
            f"the file is incomplete: it states {declared_count} images, but ends before the last"
        )

    frames: FramePages = []
    warnings = []
    if tiff.is_ome and kind in _GENERIC_SERIES_KINDS:
        warnings.append("its OME description is missing or corrupt, so each page was read as a frame")
    for series in all_series:  # appending frame by frame creates one series per frame
        table, warning = build_page_table(series, is_time_point)
        frames += [(series, pages) for pages in table]
        if warning:
            warnings.append(warning)
    if kind == "generic" and len(all_series) > 1:  # tifffile has grouped the pages by storage format
        frames.sort(key=lambda frame: _get_tree_index(*frame))
    return frames, warnings


def _get_tree_index(series: TiffPageSeries, pages: np.ndarray) -> tuple[int, ...]:
    page = series[int(pages[0, 0])]
    return page.treeindex if page else ()


def _is_truncated(tiff: TiffFile) -> bool:
    """Return whether the last page's next-page offset lies beyond the end of the file."""
    file = tiff.filehandle
    file.seek(tiff.pages.next_page_offset or 0)
    next_offset = file.read(tiff.tiff.offsetsize)
    return int.from_bytes(next_offset, "little" if tiff.byteorder == "<" else "big") >= file.size


def _is_rgb(page: TiffPage) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression == COMPRESSION.JPEG  # the JPEG decoder returns RGB
    return page.photometric == PHOTOMETRIC.RGB


def _read_page(tiff: TiffFile, series: TiffPageSeries, index: int) -> np.ndarray:
    """Return [height, width, samples], without alpha, and with 0 as black."""
    first_page = series.keyframe
    if series.is_truncated:  # only the first page has a header; the others follow contiguously
        tiff.filehandle.seek(first_page.dataoffsets[0] + index * first_page.nbytes)
        pixels = tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, first_page.size)
    else:
        page = series[index]
        if page is None or page.parent is None:
            raise ValueError("the page is missing")
        file = page.parent.filehandle
        was_closed = file.closed  # a recording can exceed the open file limit
        file.open()
        try:
            if np.add(page.dataoffsets, page.databytecounts).max() > file.size:
                raise ValueError("the page is truncated")  # tifffile would pad it with zeros
            pixels = page.asarray(maxworkers=1)
        finally:
            if was_closed:
                file.close()

    planes, _, height, width, samples = first_page.shaped
    pixels = pixels.reshape(planes, height, width, samples).transpose(1, 2, 0, 3).reshape(height, width, -1)
    if _is_rgb(first_page):
        pixels = pixels[..., :3]
    elif first_page.extrasamples and first_page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED:
        pixels = pixels[..., :-1]
    if first_page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
    if first_page.bitspersample < 8 and first_page.photometric != PHOTOMETRIC.PALETTE:
        max_value = 2**first_page.bitspersample - 1
        pixels = (pixels.astype(np.uint8) & max_value) * (255 // max_value)
    return pixels
