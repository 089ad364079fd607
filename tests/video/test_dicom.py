from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.pixels import convert_color_space

from tests.fakes import write_fake_run
from tests.video.dicom_samples import write_dicom
from tests.video.samples import compute_mean_error, create_gray_frames, create_images, read_pixels
from vslot.errors import VslotError
from vslot.storage.source_verification import open_verified_source
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("fake_session")


@pytest.mark.parametrize("name", ["loop.dcm", "IM0001", "1.2.840.7"])
def test_a_color_loop_is_read_under_any_name(tmp_path, name):
    rgb = np.array(create_images(6))
    tags = {"FrameTime": 40, "PhotometricInterpretation": "YBR_FULL_422"}
    clip = open_clip(write_dicom(tmp_path / name, rgb, "RGB", syntax=uid.JPEGBaseline8Bit, **tags))
    assert compute_mean_error(np.array([frame.rgb for frame in clip.frames(1)]), rgb[1:]) < 3
    assert clip.count == 6
    assert clip.rate == 25
    assert clip.warnings == []


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.JPEGLosslessSV1,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
    ],
)
@pytest.mark.parametrize("colors", ["MONOCHROME1", "MONOCHROME2"])
def test_twelve_bit_gray(tmp_path, syntax, colors):
    deep = create_gray_frames() * np.uint16(16)
    path = write_dicom(
        tmp_path / "a.dcm", 4095 - deep if colors == "MONOCHROME1" else deep, colors, 12, syntax
    )
    assert np.array_equal(read_pixels(path)[..., 0], create_gray_frames())


def test_signed_values_and_a_palette(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", create_gray_frames() * np.int16(8) - 1000, bits=16)
    assert compute_mean_error(read_pixels(path)[..., 0], create_gray_frames()) < 1
    ramp, tags = np.arange(256), {}
    for color, values in (("Red", ramp), ("Green", 255 - ramp), ("Blue", ramp // 2)):
        tags[f"{color}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{color}PaletteColorLookupTableData"] = (values * 257).astype("<u2").tobytes()
    path = write_dicom(tmp_path / "b.dcm", create_gray_frames(), "PALETTE COLOR", **tags)
    assert np.array_equal(
        read_pixels(path),
        np.stack([create_gray_frames(), 255 - create_gray_frames(), create_gray_frames() // 2], -1),
    )


def test_times(tmp_path):
    def times(**tags):
        return [
            frame.time
            for frame in open_clip(write_dicom(tmp_path / "a.dcm", create_gray_frames(4), **tags)).frames()
        ]

    assert times(FrameTimeVector=[0, 20, 20, 60], CineRate=10) == pytest.approx([0, 0.02, 0.04, 0.1])
    assert times(CineRate=10) == pytest.approx([0, 0.1, 0.2, 0.3])
    assert times(FrameTime=0) == pytest.approx(np.arange(4) / 24)
    assert "--source-fps" in open_clip(tmp_path / "a.dcm").warnings[0]


def test_a_directory_is_in_the_order_of_its_instance_numbers(tmp_path):
    for t, gray in enumerate(create_gray_frames()):
        write_dicom(tmp_path / f"IM.{9 - t}", gray, InstanceNumber=t + 1, SeriesInstanceUID="1.2")
    assert np.array_equal(read_pixels(tmp_path)[..., 0], create_gray_frames())
    assert len({frame.name for frame in open_clip(tmp_path).frames()}) == 6
    write_dicom(tmp_path / "other", gray, SeriesInstanceUID="1.3")
    with pytest.raises(VslotError, match="several DICOM series"):
        open_clip(tmp_path)


def test_corruption_and_invalid_input(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", create_gray_frames(), CineRate=10)
    path.write_bytes(path.read_bytes()[:-100])
    clip = open_clip(path)
    assert [frame.index for frame in clip.frames()] == [0, 1, 2, 3, 4]
    assert clip.warnings == ["a.dcm: frame 5 is corrupt or unreadable, and was skipped"]
    with pytest.raises(VslotError, match=r"DICOM stored as MPEG-4.*export it as a video"):
        open_clip(write_dicom(path, create_gray_frames(), syntax=uid.MPEG4HP41))
    path.write_text("words")
    with pytest.raises(VslotError, match="no image can be read"):
        open_clip(path)


def create_dataset(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def write_series(directory, keyword, values, **tags):
    for index, (gray, value) in enumerate(zip(create_gray_frames(len(values)), values, strict=True)):
        write_dicom(directory / f"{index}.dcm", gray, InstanceNumber=index, **{keyword: value}, **tags)
    return directory


def get_times(source):
    return [frame.time for frame in open_clip(source).frames()]


@pytest.mark.parametrize("colors", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    "tags", [{"PixelPaddingValue": -2000}, {"PixelPaddingValue": -1500, "PixelPaddingRangeLimit": -3000}]
)
def test_padding_is_black_and_outside_the_range(tmp_path, colors, tags):
    stored = np.full((2, 32, 32), -2000, np.int16)
    stored[:, 8:16], stored[:, 16:24], stored[:, 24:] = -1000, 0, 1000
    pixels = read_pixels(write_dicom(tmp_path / "a.dcm", stored, colors, 16, **tags))
    assert pixels[0, ::8, 0, 0].tolist() == (
        [0, 0, 128, 255] if colors == "MONOCHROME2" else [0, 255, 128, 0]
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("layout", ["series", "enhanced"])
def test_a_rescale_per_frame_does_not_flicker(tmp_path, dtype, layout):
    physical = create_gray_frames()[0] // 16 * 4 + 8
    rescales = [{"RescaleSlope": s, "RescaleIntercept": i} for s, i in ((1, 0), (2, 0), (4, 8), (0.5, -4))]
    stored = np.array(
        [(physical - float(r["RescaleIntercept"])) / r["RescaleSlope"] for r in rescales], dtype
    )
    bits = 8 * stored.itemsize
    if layout == "series":
        for index, rescale in enumerate(rescales):
            write_dicom(tmp_path / f"{index}.dcm", stored[index], bits=bits, InstanceNumber=index, **rescale)
    else:
        groups = [create_dataset(PixelValueTransformationSequence=[create_dataset(**r)]) for r in rescales]
        write_dicom(tmp_path / "a.dcm", stored, bits=bits, PerFrameFunctionalGroupsSequence=groups)
    pixels = read_pixels(tmp_path)
    assert len(pixels) == 4
    assert (pixels == pixels[0]).all()
    assert np.ptp(pixels) > 160


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"PixelSpacing": [0.5, 1.0]}, 2),
        ({"ImagerPixelSpacing": [0.4, 0.2]}, 0.5),
        ({"PixelSpacing": [0, 0], "PixelAspectRatio": [3, 4]}, 4 / 3),
        ({"PixelSpacing": 1}, 1),
        (
            {
                "SharedFunctionalGroupsSequence": [
                    create_dataset(PixelMeasuresSequence=[create_dataset(PixelSpacing=[1, 3])])
                ]
            },
            3,
        ),
    ],
)
def test_pixel_aspect(tmp_path, tags, expected):
    assert open_clip(
        write_dicom(tmp_path / "a.dcm", create_gray_frames(), **tags)
    ).pixel_aspect == pytest.approx(expected)


@pytest.mark.parametrize("colors", ["YBR_FULL", "RGB"])
def test_lossless_jpeg_with_a_jfif_marker(tmp_path, colors):
    def encode(frame):
        data = imagecodecs.jpeg8_encode(frame, lossless=True, colorspace="YCbCr", outcolorspace="YCbCr")
        assert b"JFIF" in data
        return data

    rgb = np.array(create_images(3))
    stored = convert_color_space(rgb, "RGB", colors)
    path = write_dicom(tmp_path / "a.dcm", stored, colors, 8, uid.JPEGLosslessSV1, encode)
    assert np.abs(read_pixels(path) - rgb.astype(int)).max() <= 1


@pytest.mark.parametrize("colors", ["RGB", "YBR_RCT"])
def test_sixteen_bit_color_jpeg_2000(tmp_path, colors):
    def encode(frame):
        return imagecodecs.jpeg2k_encode(frame, codecformat="j2k", mct=colors == "YBR_RCT")

    rgb = np.array(create_images(3))
    rgb[:, :4], rgb[:, -4:] = 0, 255
    tags = {"PhotometricInterpretation": colors}
    path = write_dicom(
        tmp_path / "a.dcm", rgb * np.uint16(257), "RGB", 16, uid.JPEG2000Lossless, encode, **tags
    )
    assert np.array_equal(read_pixels(path), rgb)


def test_signed_jpeg_2000(tmp_path):
    stored = create_gray_frames() * np.int16(8) - 1000
    path = write_dicom(tmp_path / "a.dcm", stored, bits=12, syntax=uid.JPEG2000Lossless)
    assert compute_mean_error(read_pixels(path)[..., 0], create_gray_frames()) < 1


@pytest.mark.parametrize(
    ("keyword", "values", "tags"),
    [
        ("TriggerTime", [0, 40, 80, 160], {"AcquisitionTime": "120000"}),
        ("FrameReferenceTime", [500, 540, 580, 660], {"TriggerTime": 0}),
        (
            "AcquisitionTime",
            ["115959.96", "120000", "120000.04", "120000.12"],
            {"AcquisitionDate": "20260101"},
        ),
        (
            "AcquisitionDateTime",
            ["20251231235959.96", "20260101000000", "20260101000000.04", "20260101000000.12"],
            {},
        ),
    ],
)
def test_a_series_has_the_times_of_its_files(tmp_path, keyword, values, tags):
    clip = open_clip(write_series(tmp_path, keyword, values, **tags))
    assert get_times(tmp_path) == pytest.approx([0, 0.04, 0.08, 0.16], abs=1e-6)
    assert clip.rate == pytest.approx(25, rel=1e-4)
    assert clip.warnings == []


def test_an_enhanced_file_has_the_times_of_its_frames(tmp_path):
    items = [create_dataset(NominalCardiacTriggerDelayTime=time) for time in (0.0, 30.0, 90.0)]
    groups = [create_dataset(CardiacSynchronizationSequence=[item]) for item in items]
    path = write_dicom(tmp_path / "a.dcm", create_gray_frames(3), PerFrameFunctionalGroupsSequence=groups)
    assert get_times(path) == pytest.approx([0, 0.03, 0.09])


def test_an_assumed_rate_has_a_warning(tmp_path):
    (warning,) = open_clip(write_series(tmp_path, "TriggerTime", [0, 40, 0, 40])).warnings
    assert "assuming 24 fps" in warning
    (warning,) = open_clip(
        write_dicom(tmp_path / "a.dcm", create_gray_frames(), RecommendedDisplayFrameRate=15)
    ).warnings
    assert "assuming 15 fps" in warning


def test_a_run_made_at_the_default_rate_keeps_its_frames(tmp_path):
    (source := tmp_path / "series").mkdir()
    write_series(source, "TriggerTime", range(0, 600, 100))
    run = write_fake_run(source, tmp_path / "run", options={"source_fps": 24, "start": 0.1}, overlay=False)
    run = replace(run, settings=replace(run.settings, source_fps=None))
    assert open_verified_source(run, source).frame_indices.tolist() == [3, 4, 5]
