import numpy as np
import pytest

from tools.scenes.flat import render_flat_still


def test_still_is_determined_by_its_seed():
    first, again, other = (render_flat_still(seed, 96, 56) for seed in (3, 3, 4))
    assert all(np.array_equal(a, b) for a, b in zip(first, again, strict=True))
    assert not np.array_equal(first[0], other[0])


@pytest.mark.filterwarnings("error")
def test_stills_range_from_empty_to_crowded_and_objects_contrast_with_the_background():
    counts, contrasts = [], []
    for seed in range(60):
        rgb, ids = render_flat_still(seed, 168, 112)
        assert rgb.shape == (112, 168, 3)
        assert rgb.dtype == np.uint8
        assert ids.shape == (112, 168)
        assert ids.dtype == np.uint8
        counts.append(len(np.unique(ids)) - 1)
        if ids.any():
            inside, outside = (np.median(rgb[np.roll(ids, shift, 0) == ids.max()], 0) for shift in (0, 56))
            contrasts.append(np.abs(inside - outside).max())
    assert min(counts) == 0
    assert max(counts) >= 6
    assert np.median(contrasts) > 60
