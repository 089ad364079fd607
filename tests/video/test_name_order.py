import random
from pathlib import Path

import pytest

from vslot.video.name_order import sort_frame_paths


def assert_sorted_order(stems):
    paths = [Path(f"{stem}.png") for stem in stems]
    assert sort_frame_paths(random.Random(0).sample(paths, len(paths))) == paths


@pytest.mark.parametrize(
    "stems",
    [
        ["0.08", "0.5", "0.58", "1", "1.25", "2.0", "10.1"],
        ["frame_1.1", "frame_1.2", "frame_1.9", "frame_1.10", "frame_1.11", "frame_2.1"],
        ["gain0.50_t1.25", "gain0.50_t1.3"],
        ["2024.1.2", "2024.1.15", "2024.2.1"],
        ["img.7.25", "img.7.5"],
    ],
)
def test_known_orders(stems):
    assert_sorted_order(stems)


@pytest.mark.parametrize("seed", range(20))
def test_timestamps_sort_by_value_in_any_format(seed):
    rng = random.Random(seed)
    start, rate, digits = rng.uniform(0, 2e9), rng.uniform(1, 60), rng.randint(2, 6)
    times = [start + n / rate for n in range(50)]
    assert_sorted_order([round(time, digits) for time in times])
    assert_sorted_order([f"cam2_{time:.{digits}f}s" for time in times])
    assert_sorted_order(
        [f"{int(time)}.{int(time % 1 * 1000) * 10**6}" for time in times]
    )  # seconds.nanoseconds
