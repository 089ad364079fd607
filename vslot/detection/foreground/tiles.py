"""Runs the foreground network only on tiles: boxes around the parts of a frame that have changed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from vslot.detection.foreground.background import NetworkInput

# Lengths are in working pixels.
NETWORK_STRIDE = 32  # the sides of the network's input are multiples of it
CELL_SIDE = 4  # the grid on which tiles are placed
CONTEXT_MARGIN = 24  # around a tile; the network's output there is discarded
CALL_COST_PIXELS = 10_000  # the overhead of one network call
MAX_COST_FRACTION = 0.7  # of the whole frame, whose output is steadier than that of tiles
MIN_CHANGE = 7  # gray levels, averaged over 2 x 2 pixels, that make a cell active

# Takes a frame, a background and an activity, and returns `ForegroundNetwork.predict_channels` of them.
type Network = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class TiledPredictor:
    """`reference` is a frame of the background's sample. Unchanged parts reuse its static objects."""

    def __init__(self, network: Network, reference: NetworkInput) -> None:
        self._network, self._reference = network, reference
        self._written: list[tuple[slice, ...]] = []  # where `_output` differs from `_static_output`

    def predict(self, inputs: NetworkInput, is_shifted: bool) -> np.ndarray:
        """Return [channels, rows, columns] at half the resolution of `inputs`, valid until the next call."""
        if is_shifted:
            return predict_frame(self._network, inputs)
        is_changed = _pad_image(_find_changes(inputs), cv2.BORDER_CONSTANT)
        tiles = select_tiles(_pool_to_cells(is_changed, CELL_SIDE), self._static_cells)
        images = _pad_inputs(inputs)
        strips = arrange_strips(tiles, images[2].shape)
        cost = sum(windows[:, 2:].prod(1).sum() + CALL_COST_PIXELS for _, windows in strips)
        if cost > MAX_COST_FRACTION * images[2].size:
            return self._network(*images)
        while self._written:
            box = self._written.pop()
            self._output[box] = self._static_output[box]
        for strip in strips:
            self._predict_strip(images, *strip)
        return self._output

    def _predict_strip(self, images: list[np.ndarray], tiles: np.ndarray, windows: np.ndarray) -> None:
        """Run the network once on the `windows`, side by side, and copy each one's tile to the output."""
        parts = [np.hstack([image[_to_slices(box)] for box in windows.tolist()]) for image in images]
        padding = (0, 0, 0, -parts[0].shape[1] % NETWORK_STRIDE)
        output = self._network(*(cv2.copyMakeBorder(part, *padding, cv2.BORDER_REPLICATE) for part in parts))
        sources = tiles.copy()
        sources[:, :2] -= windows[:, :2]
        sources[:, 0] += windows[:, 2].cumsum() - windows[:, 2]
        for tile, source in zip((tiles // 2).tolist(), (sources // 2).tolist(), strict=True):
            self._written.append((slice(None), *_to_slices(tile)))
            self._output[self._written[-1]] = output[:, *_to_slices(source)]

    @cached_property
    def _static_output(self) -> np.ndarray:
        """The reference keeps its noise, which the network expects, but not its moving objects."""
        reference = self._reference
        is_moving = cv2.dilate(_find_changes(reference), np.ones((7, 7), np.uint8))
        frame = cv2.copyTo(reference.background, is_moving, reference.frame.copy())
        return predict_frame(self._network, replace(reference, frame=frame))

    @cached_property
    def _output(self) -> np.ndarray:
        return self._static_output.copy(order="C")

    @cached_property
    def _static_cells(self) -> np.ndarray:
        return _pool_to_cells((self._static_output[0] > 0).view(np.uint8), CELL_SIDE // 2)


def predict_frame(network: Network, inputs: NetworkInput) -> np.ndarray:
    return network(*_pad_inputs(inputs))


def select_tiles(changed_cells: np.ndarray, static_cells: np.ndarray) -> np.ndarray:
    """Return disjoint boxes [N, 4] around the changes, and around the static objects that touch them.

    A box is left, top, width and height.
    """
    cells = cv2.dilate(changed_cells | static_cells, np.ones((3, 3), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cells, connectivity=4)
    stats = stats[np.unique(labels[changed_cells.view(bool)])]
    while (stats[:, 2] * stats[:, 3] > stats[:, 4]).any():
        cells[:] = 0
        for box in stats[:, :4].tolist():
            cells[_to_slices(box)] = 1
        stats = cv2.connectedComponentsWithStats(cells, connectivity=4)[2][1:]
    return CELL_SIDE * stats[:, :4]


def arrange_strips(tiles: np.ndarray, shape: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Group the tiles by the height of their windows: the tiles with their context, inside `shape`.

    A strip holds no smaller windows, because the network is less confident of an object beside a larger one.
    """
    sizes = tiles[:, 2:] + 2 * CONTEXT_MARGIN
    heights = np.minimum(sizes[:, 1] + -sizes[:, 1] % NETWORK_STRIDE, shape[0])
    sizes = np.column_stack([np.minimum(sizes[:, 0], shape[1]), heights])
    corners = (tiles[:, :2] - (sizes - tiles[:, 2:]) // 4 * 2).clip(0, shape[::-1] - sizes)
    windows = np.hstack([corners, sizes])
    return [(tiles[heights == height], windows[heights == height]) for height in np.unique(heights)]


def _to_slices(box: list[int]) -> tuple[slice, slice]:
    left, top, width, height = box
    return np.s_[top : top + height, left : left + width]


def _pool_to_cells(flags: np.ndarray, side: int) -> np.ndarray:
    return np.ascontiguousarray(
        cv2.dilate(flags, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]
    )


def _find_changes(inputs: NetworkInput) -> np.ndarray:
    threshold = max(MIN_CHANGE, 4 * cv2.mean(inputs.change)[0])
    return (cv2.blur(inputs.change, (2, 2)) > threshold).view(np.uint8)


def _pad_inputs(inputs: NetworkInput) -> list[np.ndarray]:
    """The frame is padded with the background, since a replicated object would become a streak."""
    background, (height, width) = _pad_image(inputs.background), inputs.activity.shape
    frame = background.copy()
    frame[:height, :width] = inputs.frame
    return [frame, background, _pad_image(inputs.activity, cv2.BORDER_CONSTANT)]


def _pad_image(image: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    bottom, right = (-side % NETWORK_STRIDE for side in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, border)
