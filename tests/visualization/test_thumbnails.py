import io

import numpy as np
import pytest
from PIL import Image

from vslot.rle import RunLengthMask
from vslot.storage.tracks import compute_frame_rows, summarise_track_rows, to_columns
from vslot.types import Result
from vslot.visualization.palette import get_palette
from vslot.visualization.thumbnails import Thumbnails

SQUARES = (10, (250, 0, 0)), (60, (0, 0, 250)), (40, (0, 200, 0)), (50, (0, 0, 0)), (4, (250, 250, 0))


def render_thumbnail(with_source):
    results = []
    for t, (side, _) in enumerate(SQUARES):
        mask = np.zeros((100, 100), np.uint16)
        mask[30 : 30 + side, 30 : 30 + side] = 300
        results.append(Result(t, t, str(t), RunLengthMask.encode(mask), {300: 1.0}))
    rows = [to_columns([compute_frame_rows(result)]) for result in results]
    thumbnails = Thumbnails(summarise_track_rows(rows), rows, 2.0)
    for result, (_, color) in zip(results, SQUARES, strict=True):
        thumbnails.add(result, np.full((100, 100, 3), color, np.uint8) if with_source else None)
    return np.array(Image.open(io.BytesIO(thumbnails.jpegs[300])), int)


def test_a_thumbnail_shows_the_frame_of_median_area():
    image = render_thumbnail(with_source=True)
    assert image.shape == (48, 96, 3)
    assert image[24, 48] == pytest.approx((0, 200, 0), abs=8)
    assert image[24, 2] == pytest.approx((0, 120, 0), abs=12)


def test_without_the_source_a_thumbnail_shows_the_mask_in_its_color():
    assert render_thumbnail(with_source=False)[24, 48] == pytest.approx(get_palette()[300], abs=8)
