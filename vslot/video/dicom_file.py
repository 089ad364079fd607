"""Frame-by-frame reader for DICOM images and cine loops. It reads no patient attributes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import get_frame
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels import apply_color_lut, pixel_array

from vslot.errors import VslotError
from vslot.video.dicom_header import get_padding_range, get_pixel_aspect, get_rescale
from vslot.video.dicom_times import read_cine_times, read_timestamps
from vslot.video.image_file import ImageFile, ReadFrame, normalize_times
from vslot.video.intensity import RawFrame

# pydicom's decoders for these need further packages, and X-ray loops are mostly lossless JPEG.
_CODECS: dict[str, Callable[..., np.ndarray]] = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.JPEGLossless: imagecodecs.jpeg8_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    uid.JPEG2000: imagecodecs.jpeg2k_decode,
    uid.JPEG2000Lossless: imagecodecs.jpeg2k_decode,
}
_SUPPORTED_SYNTAXES = {
    *_CODECS,
    *uid.UncompressedTransferSyntaxes,
    *(uid.JPEGBaseline8Bit, uid.RLELossless),
}
_YBR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])  # BT.601, full range
_ELEMENT_HEADER_BYTES = 12  # tag, VR and length fields that precede the compressed frames


class DicomFile(ImageFile):
    pages = 0  # not readable by image viewers
    expects_times = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            header = dcmread(path, stop_before_pixels=True)
        except (InvalidDicomError, BytesLengthException) as error:
            raise ValueError("not DICOM") from error
        if "Rows" not in header:
            raise ValueError("no pixel data")
        syntax = header.file_meta.TransferSyntaxUID
        if syntax not in _SUPPORTED_SYNTAXES:
            raise VslotError(f"{path}: DICOM stored as {syntax.name} cannot be read; export it as a video")
        self.size = (int(header.Columns), int(header.Rows))
        self.frame_count = int(header.get("NumberOfFrames") or 1)
        if self.frame_count > path.stat().st_size:
            raise ValueError("NumberOfFrames exceeds the file size")
        self.times = normalize_times(read_cine_times(header, self.frame_count), self.frame_count)
        self.timestamps = read_timestamps(header, self.frame_count)
        self.playback_rate = max(float(header.get("RecommendedDisplayFrameRate") or 0), 0) or None
        self.pixel_aspect = get_pixel_aspect(header)
        self.has_rescale = any(get_rescale(header, index) != (1, 0) for index in range(self.frame_count))
        self.series = header.get("SeriesInstanceUID")
        self.instance = int(header.get("InstanceNumber") or 0)

    @contextmanager
    def open(self) -> Iterator[ReadFrame]:
        with self.path.open("rb") as file:
            header = dcmread(file, stop_before_pixels=True)
            frames_offset = file.tell() + _ELEMENT_HEADER_BYTES
            syntax = header.file_meta.TransferSyntaxUID
            # A deflated file is one compressed block, so a frame of it cannot be read alone.
            source = dcmread(self.path) if syntax.is_deflated else file

            def read_frame(frame_index: int) -> RawFrame:
                if syntax in _CODECS:
                    file.seek(frames_offset)
                    pixels = _decode_frame(file, header, frame_index, self.frame_count)
                else:
                    pixels = pixel_array(source, index=frame_index)
                return _to_raw_frame(pixels, header, frame_index, self.has_rescale)

            yield read_frame


def _decode_frame(file: BinaryIO, header: Dataset, frame_index: int, frame_count: int) -> np.ndarray:
    """Decode a frame like pydicom's `pixel_array`, for the codecs that pydicom lacks."""
    syntax = header.file_meta.TransferSyntaxUID
    options = {}
    if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1) and header.SamplesPerPixel == 3:
        # libjpeg refuses to convert lossless data. Equal color spaces return the stored samples.
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    pixels = _CODECS[syntax](get_frame(file, frame_index, number_of_frames=frame_count), **options)
    if header.PixelRepresentation == 1:  # signed, which the codestream may not say
        unused_bits = max(8 * pixels.itemsize - header.BitsStored, 0)
        pixels = (pixels << unused_bits).view(f"i{pixels.itemsize}") >> unused_bits
    if header.PhotometricInterpretation == "YBR_FULL" and syntax != uid.JPEGExtended12Bit:
        pixels = _convert_ybr_to_rgb(pixels, header.BitsStored)
    return pixels


def _convert_ybr_to_rgb(pixels: np.ndarray, bit_depth: int) -> np.ndarray:
    """pydicom's `convert_color_space` takes only 8 bits."""
    centered = pixels - np.array([0, 1, 1]) * 2 ** (bit_depth - 1)
    return (centered @ _YBR_TO_RGB).round().clip(0, 2**bit_depth - 1).astype(pixels.dtype)


def _convert_gray(stored: np.ndarray, header: Dataset, frame_index: int, has_rescale: bool) -> np.ndarray:
    """Return values that increase with brightness. Padding is 0, or NaN if a range will be fitted."""
    pixels = stored
    if has_rescale or stored.dtype != np.uint8:
        slope, intercept = get_rescale(header, frame_index)
        pixels = stored.astype(np.float32) * slope + intercept
    if header.PhotometricInterpretation == "MONOCHROME1":  # the lowest value is white
        pixels = (2**header.BitsStored - 1 if stored.dtype.kind == "u" else -1) - pixels
    if padding_range := get_padding_range(header):
        is_padding = (stored >= padding_range[0]) & (stored <= padding_range[1])
        pixels = np.where(is_padding, 0 if pixels.dtype == np.uint8 else np.nan, pixels)
    return pixels


def _to_raw_frame(pixels: np.ndarray, header: Dataset, frame_index: int, has_rescale: bool) -> RawFrame:
    if pixels.shape[:2] != (header.Rows, header.Columns):
        raise ValueError("the frame size differs from Rows and Columns")
    if header.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, header)[..., :3]
    elif pixels.ndim == 2:
        pixels = _convert_gray(pixels, header, frame_index, has_rescale)
    return RawFrame(np.atleast_3d(pixels), is_rgb=pixels.ndim == 3)
