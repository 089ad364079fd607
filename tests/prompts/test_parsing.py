"""Prompt parsing, and validation against a clip. Needs no backbone."""

import numpy as np
import pytest
from PIL import Image

import vslot
from vslot import VslotError
from vslot.config.resolution import resolve_settings
from vslot.io.mask_png import VOC_COLORS, VOC_PALETTE
from vslot.prompts.mask_files import PromptMaskReader
from vslot.prompts.parsing import read_prompts
from vslot.prompts.resolution import Seed, resolve_prompts
from vslot.video.region import Region
from vslot.video.selection import open_input

FRAMES = np.zeros((10, 64, 96, 3), np.uint8)
IDS = np.zeros((64, 96), np.uint8)
IDS[10:20, 10:20], IDS[30:40, 50:60] = 1, 5


def resolve_options(source=FRAMES, **options):
    settings = resolve_settings(**options)
    clip = open_input(source, settings)
    return resolve_prompts(read_prompts(settings), Region(96, 64, settings), int(clip.frame_indices[0]), clip)


def get_seeds(resolved):
    return {frame: list(prompts.seeds) for frame, prompts in resolved.frames.items()}


def create_indexed_image(ids, palette=VOC_PALETTE):
    image = Image.fromarray(ids)
    image.putpalette(palette)
    return image


@pytest.mark.parametrize(
    "point",
    [["3,4", "5.4, 6 @ 7"], [(3, 4), (5.4, 6, 7)], "3,4 5.4,6@7", np.array([[3, 4, 0], [5.4, 6, 7]])],
)
def test_points_get_ids_in_order(point):
    resolved = resolve_options(point=point)
    assert resolved.ids == [1, 2]
    assert get_seeds(resolved) == {0: [Seed(1, (3, 4, 4, 5), True)], 7: [Seed(2, (5, 6, 6, 7), True)]}


def test_a_point_is_in_source_pixels_and_for_the_first_frame_read():
    assert get_seeds(resolve_options(point=(30, 40), crop="10,20,50,40", start=0.1)) == {
        3: [Seed(1, (20, 20, 21, 21), True)]
    }


@pytest.mark.parametrize(
    "data",
    [
        b"frame,id,x,y,left,top,width,height\n2,7,10.5,20\n3,0,,,90,60,20,20\n",
        "Frame;ID;X;Y;Left;Top;Width;Height\r\n;;;\r\n2;7;10,5;20\r\n\r\n3,0;0;;;90;60;20;20".encode(
            "utf-8-sig"
        ),
        "Me\nid\tnote\theight\twidth\ttop\tleft\ty\tx\tframe\n7\té\t\t\t\t\t20\t10.5\t2\n"
        "0\t\t20\t20\t60\t90\t1\t1\t3\n".encode("utf-16"),
    ],
)
def test_spreadsheet_encodings_and_delimiters_are_read(tmp_path, data):
    (tmp_path / "p.csv").write_bytes(data)
    resolved = resolve_options(prompts=tmp_path / "p.csv")
    assert resolved.ids == [7]
    assert resolved.starts == {1: 2}
    assert get_seeds(resolved) == {
        2: [Seed(1, (11, 20, 12, 21), True)],
        3: [Seed(0, (90, 60, 96, 64), False)],
    }
    assert read_prompts(resolve_settings(prompts=tmp_path / "p.csv")).serialize_files() == {
        "store/prompts.csv": b"frame,id,x,y,left,top,width,height\n"
        b"2,7,10.5,20.0,,,,\n3,0,,,90.0,60.0,20.0,20.0\n"
    }


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (create_indexed_image(IDS), IDS),
        (create_indexed_image(IDS, bytes(range(256)) * 3), IDS),
        (create_indexed_image(IDS, bytes(768)), IDS),
        (create_indexed_image(np.where(IDS == 5, 255, IDS)), IDS == 1),
        (create_indexed_image(np.minimum(IDS, 2), VOC_COLORS[[0, 1, 5]].tobytes()), IDS),
        (Image.fromarray(IDS), IDS),
        (Image.fromarray(IDS * np.uint16(100)), IDS * np.uint16(100)),
        (Image.fromarray(VOC_COLORS[IDS]), IDS),
        (Image.fromarray(IDS > 0), IDS > 0),
        (Image.fromarray(IDS > 0).convert("RGB"), IDS > 0),
    ],
)
def test_mask_ids_are_independent_of_the_encoding(tmp_path, image, expected):
    image.save(tmp_path / "m.png")
    assert np.array_equal(PromptMaskReader().read_ids(tmp_path / "m.png"), expected)


def test_mask_files_are_matched_by_frame_name(tmp_path):
    for directory in ("frames", "masks"):
        (tmp_path / directory).mkdir()
    for name in "abc":
        Image.fromarray(FRAMES[0]).save(tmp_path / f"frames/{name}.png")
    create_indexed_image(IDS * (IDS == 5)).save(tmp_path / "masks/b.png")
    create_indexed_image(IDS).save(tmp_path / "masks/c.PNG")
    resolved = resolve_options(tmp_path / "frames", prompts=tmp_path / "masks")
    assert resolved.ids == [1, 5]
    assert resolved.starts == {1: 2, 2: 1}
    assert 0 not in resolved.frames
    assert np.array_equal(resolved.frames[2].mask.decode(), np.minimum(IDS, 2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--point 5", "--point: '5' is not X,Y or X,Y@FRAME"),
        ("--point 5,5@1.5", "is not X,Y or X,Y@FRAME"),
        ("--point 96,5", "--point 96,5: is outside the frames, which are 96x64"),
        ("--point=-1,5", "is outside the frames"),
        ("--point 5,5@10", "--point 5,5@10: frame 10 is after the last frame that is read, 9"),
        ("--point 5,5@2 --start 0.5", "frame 2 is before the first frame that is read, 5"),
        ("--point 5,5@3 --fps 5", "--fps skips frame 3; it reads frames 2 and 4"),
        ("--point 5,5 --crop 10,10,40,40", "is outside --crop"),
        ("--point 15,15 --ignore-mask ids.png", "under --ignore-mask"),
        ("--point 5,5 --point 5,5@0", "another id has the same position"),
        ("--prompts gone.csv", "gone.csv: not found"),
        ("--prompts square.mp4", "needs a header with frame, id, and either x, y or left"),
        ("--prompts ids.png --crop 0,0,30,30", "ids.png: id 5 is outside --crop"),
        ("--prompts small.png", "small.png: the mask is 48x64, but the frames are 96x64"),
        ("--prompts soft.png", "soft.png: its edges are antialiased"),
        ("--prompts photo.png", "is not in the palette"),
        ("--prompts cut.png", "cut.png: is not a PNG image, or is corrupt"),
        ("--prompts black.png", "black.png: contains no object"),
        ("--prompts empty", "empty: holds no PNG masks"),
        ("--prompts late", "12.png: no frame that is read has this name; the first is 00000.png"),
    ],
)
def test_invalid_prompt_gives_one_line_error(command, square_video, tmp_path, options, cause):
    for directory in ("empty", "late"):
        (tmp_path / directory).mkdir()
    images = {"ids": IDS, "late/12": IDS, "small": IDS[:, :48], "black": 0 * IDS, "photo": FRAMES[0] + 9}
    soft = np.full_like(IDS, 255)
    soft[0] = np.arange(96)
    for name, image in (images | {"soft": soft}).items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "ids.png").read_bytes()[:60])
    result = command(f"segment square.mp4 -o run {options}")
    assert result.status == 1
    assert cause in result.err
    assert result.err.count("\n") == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0,1,5,5\n0,1,500,5", "line 3: is outside the frames"),
        ("0,bee,5,5", "line 2: the id must be an integer"),
        ("0,255,5,5", "line 2: the id must be"),
        ("-1,1,5,5", "line 2: the frame must be an integer from 0 up"),
        ("0,1,5,", "line 2: y is empty"),
        ("0,1,5,nan", "line 2: 'nan' is not a number"),
        ("0,1,,,5,5,0,9", "line 2: a box needs a width and a height"),
        ("0,0,5,5", "contains no object"),
        ("\n".join(f"0,{n},5,5" for n in range(1, 130)), "has 129 ids"),
    ],
    ids=range(9),
)
def test_error_names_invalid_row(tmp_path, rows, cause):
    (tmp_path / "p.csv").write_text("frame,id,x,y,left,top,width,height\n" + rows)
    with pytest.raises(VslotError, match=f"p.csv.*{cause}"):
        resolve_options(prompts=tmp_path / "p.csv")


def test_batch_rejects_prompts(command, square_video, tmp_path):
    result = command("batch . -o runs --point 5,5")
    assert result.status == 1
    assert "they refer to one clip" in result.err
    with pytest.raises(VslotError, match="batch takes no prompts"):
        vslot.batch(tmp_path, tmp_path / "runs", point=(5, 5))
    assert not (tmp_path / "runs").exists()
