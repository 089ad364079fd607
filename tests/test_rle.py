import numpy as np
import pytest

from vslot.rle import RunLengthMask


@pytest.mark.parametrize("seed", range(40))
def test_run_operations_match_dense_mask(seed):
    rng = np.random.default_rng(seed)
    ids = rng.choice([0, 0, 1, 2, 254, 256, 65535], rng.integers(1, 6))
    mask = rng.choice(ids, rng.integers(1, 9, 2)).repeat(rng.integers(1, 4), 1).astype(np.uint16)
    runs = RunLengthMask.unpack(RunLengthMask.encode(mask).pack(), mask.shape[1])
    assert np.array_equal(runs.decode(), mask)
    assert np.array_equal(runs.select_ids((2, 256)).decode(), np.where((mask == 2) | (mask == 256), mask, 0))

    regions = runs.regions
    assert regions.ids.tolist() == sorted(set(mask.ravel().tolist()) - {0})
    for i, (track_id, anchor) in enumerate(zip(regions.ids, runs.find_anchor_points(), strict=True)):
        points = np.argwhere(mask == track_id)[:, ::-1]
        centroid = points.mean(0)
        assert regions.areas[i] == len(points)
        assert regions.centroids[i] == pytest.approx(centroid)
        assert regions.boxes[i].tolist() == [*points.min(0), *np.ptp(points, axis=0) + 1]
        assert mask[anchor[1], anchor[0]] == track_id
        assert np.linalg.norm(anchor - centroid) == pytest.approx(
            np.linalg.norm(points - centroid, axis=1).min()
        )


@pytest.mark.parametrize("degrees", [0, 30, 90, 135, 170])
def test_major_axis_of_rotated_ellipse(degrees):
    y, x = np.mgrid[-60:60, -60:60]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    mask = 7 * (np.hypot((x * cos + y * sin) / 40.4, (y * cos - x * sin) / 9) < 1)
    mask[0, :5], mask[2:5, 0], mask[-1, -1] = 1, 2, 3
    *small, (axis, length) = RunLengthMask.encode(mask).compute_major_axes().tolist()
    assert small == [[0, 5], [90, 3], [0, 1]]
    assert axis == pytest.approx(degrees, abs=0.5)
    assert length == pytest.approx(81, abs=1)


def test_crops_match_each_object_mask():
    mask = np.random.default_rng(0).choice(np.array([0, 0, 3, 7, 300], np.uint16), (9, 12))
    mask[:2], mask[:, -1] = 0, 9
    runs = RunLengthMask.encode(mask).relabel(np.where(np.arange(301) == 7, 3, np.arange(301)))
    crops = {track_id: (box, crop) for track_id, box, crop in runs.iter_crops()}
    assert list(crops) == [3, 9, 300]
    for track_id, ((left, top, width, height), crop) in crops.items():
        full_mask = np.zeros(mask.shape, bool)
        full_mask[top : top + height, left : left + width] = crop
        assert np.array_equal(full_mask, runs.decode() == track_id)
    assert not list(RunLengthMask.encode(0 * mask).iter_crops())
