import numpy as np
import pytest
from PIL import Image

from vslot import VslotError
from vslot.config.settings import Settings
from vslot.io.mask_png import VOC_PALETTE
from vslot.types import Frame
from vslot.video.region import Region, read_ignore_mask

IGNORED = np.zeros((64, 96), bool)
IGNORED[5:21, 10:53] = True


def create_region(width, height, crop, mask):
    return Region(width, height, Settings(crop=crop and ",".join(map(str, crop)), ignore_mask=str(mask)))


def create_mask_image(on, off, dtype=np.uint8):
    return Image.fromarray(np.array([off, on], dtype)[IGNORED.astype(int)])


def create_indexed_image(palette):
    image = create_mask_image(1, 0)
    image.putpalette(palette)
    return image


def create_rotated_image():
    image = create_mask_image(255, 0).rotate(90, expand=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    image.info["exif"] = exif.tobytes()
    return image


MASKS = {
    "bit.png": Image.fromarray(IGNORED),
    "gray.png": create_mask_image(255, 0),
    "ones.png": create_mask_image(1, 0),
    "ones16.png": create_mask_image(1, 0, np.uint16),
    "deep.png": create_mask_image(65535, 300, np.uint16),
    "float.tif": create_mask_image(1, 0, np.float32),
    "rgb.bmp": create_mask_image((255, 255, 255), (0, 0, 0)),
    "blue.png": create_mask_image((0, 0, 255), (0, 0, 0)),
    "lossy.jpg": create_mask_image((255, 255, 255), (0, 0, 0)),
    "turned.png": create_rotated_image(),
    "opaque.png": create_mask_image((255, 255, 255, 255), (0, 0, 0, 255)),
    "white on clear.png": create_mask_image((255, 255, 255, 255), (255, 255, 255, 0)),
    "black on clear.png": create_mask_image((0, 0, 0, 255), (0, 0, 0, 0)),
    "faint on clear.png": create_mask_image((255, 0, 0, 90), (0, 0, 0, 0)),
    "gray and alpha.png": create_mask_image((255, 255), (0, 255)),
    "no palette.png": Image.frombytes("P", (96, 64), IGNORED.astype(np.uint8).tobytes()),
    "davis.png": create_indexed_image(VOC_PALETTE),
    "two colors.gif": create_indexed_image([0, 0, 0, 255, 255, 255]),
}


@pytest.mark.parametrize("name", MASKS)
def test_common_mask_encodings(tmp_path, name):
    MASKS[name].save(tmp_path / name, exif=MASKS[name].info.get("exif", b""))
    assert np.array_equal(read_ignore_mask(tmp_path / name, (96, 64)), IGNORED)


def test_unusable_masks_are_rejected(tmp_path):
    MASKS["gray.png"].save(path := tmp_path / "mask.png")
    with pytest.raises(VslotError, match=r"mask\.png: the ignore mask is 96x64, but the frames are 90x64"):
        create_region(90, 64, None, path)
    with pytest.raises(VslotError, match="covers the whole frame"):
        create_region(96, 64, (10, 5, 20, 10), path)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(VslotError, match="corrupt"):
        read_ignore_mask(path, (96, 64))


@pytest.mark.parametrize("seed", range(10))
def test_pixels_outside_the_region_reach_neither_pipeline_nor_masks(tmp_path, seed):
    rng = np.random.default_rng(seed)
    left, top, width, height = crop = tuple(rng.integers(3, 16, 4).tolist())
    ignored, is_visible = rng.random((32, 40)) < 0.3, np.zeros((32, 40), bool)
    is_visible[top : top + height, left : left + width] = True
    is_visible &= ~ignored
    Image.fromarray(ignored).save(tmp_path / "mask.png")
    rgb = rng.integers(1, 256, (32, 40, 3), np.uint8)
    region = create_region(40, 32, crop, tmp_path / "mask.png")
    cropped = region.crop_frame(Frame(0, 0, "", rgb)).rgb
    assert np.array_equal(cropped, (rgb * is_visible[..., None])[top : top + height, left : left + width])
    mask = region.uncrop_mask(np.full((height, width), 300, np.uint16))
    assert np.array_equal(mask, 300 * is_visible)
    assert mask.dtype == np.uint16


def test_the_digest_depends_on_the_mask_content(tmp_path):
    def compute_digest(image):
        image.save(tmp_path / "mask.png")
        return create_region(96, 64, None, tmp_path / "mask.png").mask_digest

    assert (
        compute_digest(MASKS["bit.png"])
        == compute_digest(MASKS["blue.png"])
        != compute_digest(Image.fromarray(~IGNORED))
    )
