"""DICOM files made for the tests."""

import imagecodecs
from pydicom import Dataset, encaps, uid

ENCODERS = {
    uid.JPEGBaseline8Bit: lambda frame: imagecodecs.jpeg8_encode(frame, 95),
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", bitspersample=12),
    uid.MPEG4HP41: lambda frame: b"no video",
}


def write_dicom(
    path, frames, colors="MONOCHROME2", bits=8, syntax=uid.ExplicitVRLittleEndian, encode=None, **tags
):
    data = Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.UltrasoundMultiFrameImageStorage, uid.generate_uid()
    data.set_pixel_data(frames, colors, bits)
    if syntax in ENCODERS:
        data.PixelData = encaps.encapsulate([bytes((encode or ENCODERS[syntax])(frame)) for frame in frames])
        data["PixelData"].is_undefined_length = True
    data.file_meta.TransferSyntaxUID = syntax
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path
