import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from tests.video.samples import compute_mean_error, create_gray_frames, create_images, read_pixels
from vslot.errors import VslotError
from vslot.video import open_clip

TYX = {"metadata": {"axes": "TYX"}}
STACKS = {
    "described": {},
    "bare": {"metadata": None},
    "big": {"bigtiff": True},
    "lzw": {"compression": "lzw"},
    "tiled": {"compression": "zstd", "tile": (32, 32)},
    "imagej": {"imagej": True, **TYX},
    "imagej slices": {"imagej": True, "metadata": {"axes": "ZYX"}},
    "one header": {"imagej": True, "truncate": True, "byteorder": ">", **TYX},
    "ome": {"ome": True, **TYX},
}


def write_tiff(path, data, **options):
    tifffile.imwrite(path, data, **options)
    return path


@pytest.mark.parametrize("kind", STACKS)
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(16), np.float32(1 / 256)])
def test_gray_stacks(tmp_path, kind, scale):
    clip = open_clip(write_tiff(tmp_path / "a.tif", create_gray_frames() * scale, **STACKS[kind]))
    assert np.array_equal([frame.rgb[..., 0] for frame in clip.frames(2)], create_gray_frames()[2:])
    assert clip.count == 6
    assert clip.warnings == []


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"ome": True}, {"compression": "jpeg"}, {"planarconfig": "separate"}]
)
def test_color_stacks(tmp_path, options):
    rgb = np.array(create_images(6))
    stored = rgb.transpose(0, 3, 1, 2) if "planarconfig" in options else rgb
    actual = read_pixels(write_tiff(tmp_path / "a.tif", stored, photometric="rgb", **options))
    assert compute_mean_error(actual, rgb) <= (3 if "compression" in options else 0)


@pytest.mark.parametrize("metadata", [{}, None])
def test_frames_appended_one_by_one_keep_their_order(tmp_path, metadata):
    for t, gray in enumerate(create_gray_frames()):
        write_tiff(
            tmp_path / "a.tif", gray, append=True, metadata=metadata, compression=[None, "zlib"][t % 2]
        )
    write_tiff(
        tmp_path / "a.tif", create_gray_frames()[0, ::3, ::5], append=True, metadata=metadata, subfiletype=1
    )
    assert np.array_equal(read_pixels(tmp_path / "a.tif")[..., 0], create_gray_frames())


@pytest.mark.parametrize(
    ("axes", "options"),
    [("TCYX", {"imagej": True}), ("CTYX", {"ome": True}), ("TYXC", {"planarconfig": "contig"})],
)
def test_each_channel_is_scaled_and_counts(tmp_path, axes, options):
    first, second = create_gray_frames(), create_gray_frames()[:, ::-1]
    data = np.stack([first * np.uint16(256), second + np.uint16(500)], axes.index("C"))
    rgb = read_pixels(write_tiff(tmp_path / "a.tif", data, metadata={"axes": axes}, **options))
    assert compute_mean_error(rgb, np.stack([second, first, second], -1)) < 1


def test_z_planes_are_merged_if_there_is_a_time_axis(tmp_path):
    data = np.stack([create_gray_frames() // 2, create_gray_frames(), create_gray_frames() // 3], 1)
    path = write_tiff(tmp_path / "a.tif", data, imagej=True, metadata={"axes": "TZYX"})
    (tmp_path / "points").mkdir()
    for t, depths in enumerate(data):
        write_tiff(
            tmp_path / f"points/{t}.tif", depths, ome=True, photometric="minisblack", metadata={"axes": "ZYX"}
        )
    for source in (path, tmp_path / "points"):
        assert np.array_equal(read_pixels(source)[..., 0], create_gray_frames())
        assert "Z planes of each frame were merged" in open_clip(source).warnings[0]
    single_stack = open_clip(tmp_path / "points/0.tif")
    assert single_stack.count == 3
    assert single_stack.warnings == ["0.tif: it has no time axis, so its Z planes were read as frames"]


def test_frames_mislabeled_as_channels(tmp_path):
    clip = open_clip(write_tiff(tmp_path / "a.tif", create_gray_frames(12), imagej=True))
    assert clip.count == 12
    assert "12 channels were read as frames" in clip.warnings[0]


@pytest.mark.parametrize(
    ("kind", "metadata", "step"),
    [
        ("imagej", {"finterval": 0.125}, 0.125),
        ("imagej", {"finterval": 5, "tunit": "min"}, 300),
        ("imagej", {"finterval": 20, "tunit": "ms", "axes": "ZYX"}, 0.02),
        ("imagej", {"fps": 10}, 0.1),
        ("ome", {"TimeIncrement": 250, "TimeIncrementUnit": "ms"}, 0.25),
        ("ome", {"Plane": {"DeltaT": [3, 5, 7, 9, 11, 13]}}, 2),
    ],
)
def test_frame_intervals_continue_across_stacks(tmp_path, kind, metadata, step):
    for name, part in zip(("a_9.tif", "a_10.tif"), np.split(create_gray_frames(12), 2), strict=True):
        write_tiff(tmp_path / name, part, metadata={"axes": "TYX", **metadata}, **{kind: True})
    clip = open_clip(tmp_path)
    frames = list(clip.frames())
    assert np.array_equal([frame.rgb[..., 0] for frame in frames], create_gray_frames(12))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) * step)
    assert clip.rate == pytest.approx(1 / step)
    assert frames[7].name == "00007"


def test_an_ome_recording_in_several_files_is_read_once(tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{c}" PlaneCount="6"><UUID FileName="{c}.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
    )
    sizes = 'SizeX="96" SizeY="64" SizeT="6" SizeC="2" SizeZ="1" Type="uint8" DimensionOrder="XYTZC"'
    for c in range(2):
        image = f'<Image ID="Image:0"><Pixels {sizes}>{planes}</Pixels></Image>'
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{c}">{image}</OME>'
        write_tiff(
            tmp_path / f"{c}.tif", create_gray_frames()[:, :: 1 - 2 * c], description=xml, metadata=None
        )
    flipped = create_gray_frames()[:, ::-1]
    assert np.array_equal(read_pixels(tmp_path), np.stack([flipped, create_gray_frames(), flipped], -1))


@pytest.mark.parametrize("code", range(1, 9))
def test_orientation_is_that_of_pillow(tmp_path, code):
    path = write_tiff(tmp_path / "a.tif", create_images(1)[0], extratags=[(274, "H", 1, code)])
    with Image.open(path) as image:
        assert np.array_equal(read_pixels(path)[0], ImageOps.exif_transpose(image))


def test_white_as_zero_and_single_bits(tmp_path):
    path = write_tiff(tmp_path / "a.tif", 255 - create_gray_frames(), photometric="miniswhite")
    assert np.array_equal(read_pixels(path)[..., 0], create_gray_frames())
    path = write_tiff(tmp_path / "b.tif", create_gray_frames() > 100, photometric="minisblack")
    assert np.array_equal(read_pixels(path)[..., 0], (create_gray_frames() > 100) * 255)


def test_files_with_several_recordings_are_rejected(tmp_path):
    with tifffile.TiffWriter(tmp_path / "wells.tif", ome=True) as writer:
        for _ in range(2):
            writer.write(create_gray_frames(), **TYX)
    with pytest.raises(VslotError, match=r"wells\.tif: holds 2 series"):
        open_clip(tmp_path / "wells.tif")
    with pytest.raises(VslotError, match="complex numbers"):
        open_clip(write_tiff(tmp_path / "a.tif", create_gray_frames().astype(np.complex64)))
    with pytest.raises(VslotError, match=r"a\.tif: its axes \(QQYX, 2x6x64x96\)"):
        open_clip(write_tiff(tmp_path / "a.tif", np.stack([create_gray_frames(), create_gray_frames()])))


def test_a_truncated_stack_always_warns_or_fails(tmp_path):
    path = write_tiff(tmp_path / "a.tif", create_gray_frames(), **STACKS["one header"])
    path.write_bytes(path.read_bytes()[:20000])
    with pytest.raises(VslotError, match="incomplete: it states 6 images"):
        open_clip(path)
    noise = np.random.default_rng(0).integers(0, 256, create_gray_frames().shape, np.uint8)
    path = write_tiff(tmp_path / "b.tif", noise, metadata=None, compression="packbits")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert np.array_equal(read_pixels(path)[..., 0], noise[:3])
    assert open_clip(path).warnings[0] == "b.tif: the file is truncated; only the complete frames were read"


@pytest.mark.parametrize("kind", ["imagej", "lzw", "ome"])
def test_corruption_gives_frames_or_a_one_line_error(tmp_path, kind):
    rng, path = np.random.default_rng(0), tmp_path / "a.tif"
    original = np.frombuffer(write_tiff(path, create_gray_frames(), **STACKS[kind]).read_bytes(), np.uint8)
    for _ in range(60):
        corrupt = original.copy()
        corrupt[rng.integers(-600, 300, 4)] = rng.integers(0, 256, 4)
        path.write_bytes(corrupt)
        try:
            clip = open_clip(path)
            assert {frame.rgb.shape for frame in clip.frames()} == {(clip.height, clip.width, 3)}
        except VslotError as error:
            assert str(error).startswith(str(path))


@pytest.mark.parametrize("kind", ["one header", "lzw"])
def test_a_large_stack_is_streamed(tmp_path, kind):
    data = np.tile(create_gray_frames() * np.uint16(16), (200, 1, 1))
    path = write_tiff(tmp_path / "a.tif", data, **STACKS[kind])
    tracemalloc.start()
    count = sum(1 for _ in open_clip(path).frames())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1200
    assert peak < data.nbytes / 3


@pytest.mark.parametrize(
    ("metadata", "rate", "is_guess"),
    [
        ({"fps": 7, "tunit": "min"}, 7, True),
        ({"fps": 7, "tunit": "min", "finterval": 2}, 1 / 120, False),
        ({"finterval": 2, "tunit": "Minutes"}, 1 / 120, False),
        ({"finterval": 2, "tunit": "frame"}, 24, True),
    ],
)
def test_imagej_playback_rate_gives_a_warning(tmp_path, metadata, rate, is_guess):
    clip = open_clip(
        write_tiff(
            tmp_path / "a.tif", create_gray_frames(), imagej=True, metadata={"axes": "TYX", **metadata}
        )
    )
    assert clip.rate == pytest.approx(rate)
    assert ["--source-fps" in warning for warning in clip.warnings] == [True] * is_guess


@pytest.mark.parametrize("corrupt_index", [None, 0, 2])
def test_one_ome_file_per_time_point(tmp_path, corrupt_index):
    for index, gray in enumerate(create_gray_frames(5)):
        planes = {"DeltaT": [500 * index + 100, 500 * index + 110], "DeltaTUnit": ["ms", "ms"]}
        path = tmp_path / f"t{index}.ome.tif"
        write_tiff(path, np.stack([gray, gray]), ome=True, metadata={"axes": "CYX", "Plane": planes})
        if index == corrupt_index:
            path.write_bytes(b"corrupt")
    expected = [index / 2 for index in range(5) if index != corrupt_index]
    assert [frame.time for frame in open_clip(tmp_path).frames()] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metadata", "rate", "warning_count"),
    [
        ({"Plane": {"DeltaT": [0, 500, 1], "DeltaTUnit": ["s", "ms", "s"]}}, 2, 0),
        ({"Plane": {"DeltaT": [0, 0, 0]}}, 24, 1),
    ],
)
def test_ome_plane_times(tmp_path, metadata, rate, warning_count):
    path = write_tiff(
        tmp_path / "a.tif",
        create_gray_frames(3),
        ome=True,
        photometric="minisblack",
        metadata={"axes": "TYX", **metadata},
    )
    clip = open_clip(path)
    assert clip.rate == pytest.approx(rate)
    assert len(clip.warnings) == warning_count
