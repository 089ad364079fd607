import imagecodecs
import numpy as np
import pytest
import tifffile

from tests.video.samples import (
    HEIGHT,
    WIDTH,
    compute_mean_error,
    create_gray_frames,
    create_images,
    encode,
    read_pixels,
)
from vslot.video.intensity import IntensityNormalizer, RawFrame, get_channel_colors


def normalize_frames(frames, is_rgb=False):
    raw = [RawFrame(np.atleast_3d(frame), is_rgb) for frame in frames]
    normalizer = IntensityNormalizer(lambda: raw)
    return np.array([normalizer.to_rgb(frame) for frame in raw])


@pytest.mark.parametrize("factor", [4, 16, 64, 256, 257])
def test_full_range_data_are_not_stretched(factor):
    assert np.array_equal(
        normalize_frames(create_gray_frames().astype(np.uint16) * factor)[..., 0], create_gray_frames()
    )


@pytest.mark.parametrize("seed", range(20))
def test_gain_offset_and_defective_pixels_are_normalized(seed):
    rng = np.random.default_rng(seed)
    frames = int(rng.integers(5000, 30000)) + create_gray_frames().astype(np.uint16) * int(rng.integers(1, 9))
    is_intact = np.ones((HEIGHT, WIDTH), bool)
    defects = [(np.s_[50, 7], rng.integers(50000, 60000, 6)), (np.s_[45:48, 60:63], 65535)]
    defects += [(np.s_[55:57, 20:22], 0), (np.s_[:, 80], 61000), (np.s_[0, :4], 40000)]
    for position, value in (defects[i] for i in rng.permutation(5)[:3]):
        np.moveaxis(frames, 0, -1)[position], is_intact[position] = value, False
    assert (
        compute_mean_error(normalize_frames(frames)[..., 0][:, is_intact], create_gray_frames()[:, is_intact])
        < 1
    )


@pytest.mark.parametrize("side", [2, 3, 8])
@pytest.mark.parametrize("step", [0, 3])
def test_a_few_small_cells_on_black_are_not_clipped(side, step):
    frames = np.random.default_rng(0).normal(100, 3, (6, 200, 200))
    for t, frame in enumerate(frames):
        frame[20 : 20 + side, 10 + step * t :][:, :side] += 900
        frame[90 : 90 + side, 10 + step * t :][:, :side] += 1800
    frames[:, 150, 150] = 65535
    first = normalize_frames(frames.astype(np.uint16))[0, ..., 0]
    assert first[20, 10] == pytest.approx(128, abs=6)
    assert 230 < first[90, 10] <= 255
    assert np.median(first) < 15


def test_floats_with_gaps_and_negative_values():
    frames = create_gray_frames() / 100 - 1.5
    frames[:, 3, 3], frames[2, 9, 9] = np.nan, np.inf
    assert compute_mean_error(normalize_frames(frames)[..., 0], create_gray_frames()) < 1


def test_an_empty_channel_stays_darker_than_a_faint_one():
    noise = np.random.default_rng(0).normal(100, 2, create_gray_frames().shape)
    rgb = normalize_frames(np.stack([100.0 + create_gray_frames(), noise], -1).astype(np.uint16))
    assert compute_mean_error(rgb[..., 1], create_gray_frames()) < 1
    assert rgb[..., 0].std() < 20


@pytest.mark.parametrize("channels", range(2, 9))
def test_every_channel_has_a_distinct_color(channels):
    colors = get_channel_colors(channels)
    assert len(np.unique(colors, axis=0)) == channels
    assert colors.sum(0) == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("name", ["0.tif", "0.png", "0.ppm", "0.mkv"])
def test_twelve_bit_color_in_sixteen(tmp_path, name):
    path, rgb = tmp_path / name, create_images(1)[0]
    high_depth = rgb.astype(np.uint16) * 16
    if name == "0.tif":
        tifffile.imwrite(path, high_depth)
    elif name == "0.png":
        path.write_bytes(imagecodecs.png_encode(high_depth))
    elif name == "0.ppm":
        path.write_bytes(f"P6 {WIDTH} {HEIGHT} 65535\n".encode() + high_depth.astype(">u2").tobytes())
    else:
        encode(path, [high_depth], "ffv1", "gbrp16le")
    assert np.array_equal(read_pixels(path)[0], rgb)


@pytest.mark.parametrize("pix_fmt", ["gray16le", "gray12le"])
def test_thermal_video_with_a_hot_pixel(tmp_path, pix_fmt):
    frames = 29000 + create_gray_frames().astype(np.uint16) * 32
    frames[:, 5, 7] = 65535
    path = encode(tmp_path / "thermal.mkv", frames, "ffv1", pix_fmt)
    assert compute_mean_error(read_pixels(path)[..., 0], create_gray_frames()) < 1.5
