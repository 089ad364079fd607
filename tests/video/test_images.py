import numpy as np
import pytest
from PIL import Image

from tests.video.samples import HEIGHT, WIDTH, create_image, create_images, matches_image
from vslot.errors import VslotError
from vslot.video import open_clip


def write_images(directory, names, **options):
    for number, name in enumerate(names):
        Image.fromarray(create_image(number)).save(directory / name, **options)


def test_natural_order_with_any_suffix_skips_hidden_files(tmp_path):
    write_images(tmp_path, ["f1.png", "F2.JPG", "f9.jpeg", "f10.bmp", "f11.tif"])
    for system_files in ("._f1.png", ".DS_Store", "notes.txt"):
        (tmp_path / system_files).write_text("x")
    clip = open_clip(tmp_path)
    frames = list(clip.frames())
    assert [frame.name for frame in frames] == ["f1", "F2", "f9", "f10", "f11"]
    assert all(matches_image(frame.rgb, number) for number, frame in enumerate(frames))
    assert clip.rate == 24
    assert frames[3].time == 3 / 24
    assert clip.warnings == []


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(create_image(4))).save(tmp_path / f"photo.{suffix}", exif=exif)
    for source, name in ((tmp_path, "photo"), (tmp_path / f"photo.{suffix}", "00000")):
        clip = open_clip(source)
        (frame,) = clip.frames()
        assert clip.width == WIDTH
        assert clip.height == HEIGHT
        assert frame.name == name
        assert matches_image(frame.rgb, 4)


@pytest.mark.parametrize("mode", ["RGBA", "L", "P", "CMYK"])
def test_color_modes(tmp_path, mode):
    image = Image.fromarray(create_image(0)).convert(mode)
    image.save(tmp_path / "a.tif")
    assert np.array_equal(next(open_clip(tmp_path).frames()).rgb, image.convert("RGB"))


@pytest.mark.parametrize("levels", [np.uint16([160, 4000]), np.float32([10 / 256, 250 / 256])])
def test_high_depth_gray_has_one_range(tmp_path, levels):
    for number, level in enumerate(levels):
        Image.fromarray(np.full((4, 6), level)).save(tmp_path / f"{number}.tif")
    assert [frame.rgb.mean() for frame in open_clip(tmp_path).frames()] == [10, 250]
    assert next(open_clip(tmp_path, end=0.01).frames()).rgb.mean() == 10


@pytest.mark.parametrize("name", ["stack.tif", "moving.png", "moving.webp"])
def test_pages_are_frames(tmp_path, name):
    first, *rest = map(Image.fromarray, create_images(5))
    first.save(tmp_path / name, save_all=True, append_images=rest, lossless=True)
    frames = list(open_clip(tmp_path / name).frames(2))
    assert np.array_equal([frame.rgb for frame in frames], create_images(5)[2:])


def test_corrupt_images_are_skipped_by_name(tmp_path):
    write_images(tmp_path, ["0.png", "1.png", "2.png", "3.png"])
    (tmp_path / "0.png").write_bytes(b"")
    (tmp_path / "2.png").write_bytes((tmp_path / "2.png").read_bytes()[:100])
    clip = open_clip(tmp_path)
    assert [frame.index for frame in clip.frames()] == [1, 3]
    assert [line.split(": ")[-1][:16] for line in clip.warnings] == ["0.png is corrupt", "2.png is corrupt"]
    with pytest.raises(VslotError, match=r"0\.png: no image can be read"):
        (tmp_path / "0.png").write_text("words")
        open_clip(tmp_path / "0.png")


def test_rejected_directories(tmp_path):
    with pytest.raises(VslotError, match="no images"):
        open_clip(tmp_path)
    write_images(tmp_path, ["1.png", "2.png"])
    Image.new("RGB", (10, 10)).save(tmp_path / "3.png")
    with pytest.raises(VslotError, match=r"3\.png is 10x10, but 1\.png is 96x64"):
        open_clip(tmp_path)
    write_images(tmp_path, ["1.jpg"])
    with pytest.raises(VslotError, match="same mask name"):
        open_clip(tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [8193, 10000, 20000])
def test_size_limit_needs_only_the_header(tmp_path, side):
    (tmp_path / "huge.ppm").write_text(f"P6 {side} {side} 255\n")
    with pytest.raises(VslotError, match="limit of 8192"):
        open_clip(tmp_path / "huge.ppm")
