import numpy as np

from vslot.detection.foreground.attention import RegionProperties
from vslot.detection.foreground.decoding import Foreground, Peaks
from vslot.detection.foreground.instances import BlobSlots, find_instances


def test_peaks_without_pixels_are_no_jump_of_the_camera():
    count, pixels = 6, np.indices((3, 3)).reshape(2, -1).T
    positions = np.concatenate([pixels + 100 * (index + 1) for index in range(count)])
    regions = RegionProperties.measure(
        positions, np.zeros((len(positions), 3)), np.arange(count).repeat(9), count
    )
    counts = np.zeros(count, int)
    slots = BlobSlots(regions, np.zeros((count, 2)), counts + 5, counts, np.ones(count))
    empty, peaks = np.empty((0, 2), int), Peaks(regions.centroids, *np.ones((3, count)))
    foreground = Foreground(np.zeros((1, 1)), empty, empty, counts[:0], np.empty((0, 3)), counts[:0], peaks)
    assert not find_instances(foreground, slots, np.zeros(2), 25).camera_shift.any()
