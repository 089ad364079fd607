"""Contact sheets: sampled frames of a clip with mask overlays, in one image."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from vslot.evaluation.overlap import VOID_ID
from vslot.visualization.overlay import draw_overlay

TILE_SIZE, OVERVIEW_TILE_SIZE = (480, 270), (256, 144)
COLUMN_COUNT = 4
TITLE_HEIGHT = 20


class ContactSheet:
    """Stores downscaled, evenly spaced samples of a stream of `frame_count` frames."""

    def __init__(self, frame_count: int) -> None:
        self._sample_indices = set(
            np.linspace(0, frame_count - 1, 2 * COLUMN_COUNT).round().astype(int).tolist()
        )
        self._samples: list[tuple[str, np.ndarray, np.ndarray, np.ndarray | None]] = []

    def wants(self, index: int) -> bool:
        return index in self._sample_indices

    def add(
        self, index: int, name: str, rgb: np.ndarray, mask: np.ndarray, ground_truth: np.ndarray | None
    ) -> None:
        if self.wants(index):
            downscaled = ImageOps.contain(Image.fromarray(rgb), TILE_SIZE)
            ground_truth = (
                None
                if ground_truth is None
                else _resize_mask(ground_truth * (ground_truth != VOID_ID), downscaled.size)
            )
            self._samples.append(
                (name, np.asarray(downscaled), _resize_mask(mask, downscaled.size), ground_truth)
            )

    def page(self, title: str) -> Image.Image:
        """Return a sheet with each prediction above its ground truth."""
        tiles = [
            _arrange_grid(
                [
                    _add_title(_draw_tile(rgb, mask, TILE_SIZE), name),
                    _draw_tile(rgb, ground_truth, TILE_SIZE),
                ],
                columns=1,
            )
            for name, rgb, mask, ground_truth in self._samples
        ]
        return _add_title(_arrange_grid(tiles, COLUMN_COUNT), f"{title}   (prediction above ground truth)")

    def draw_strip(self, title: str) -> Image.Image:
        """Return one row of predictions, for the overview."""
        indices = np.unique(np.linspace(0, len(self._samples) - 1, COLUMN_COUNT).round().astype(int))
        tiles = [_draw_tile(*self._samples[i][1:3], OVERVIEW_TILE_SIZE) for i in indices]
        return _add_title(_arrange_grid(tiles, COLUMN_COUNT), title)


def draw_overview(strips: list[Image.Image]) -> Image.Image:
    return _arrange_grid(strips, columns=1 if len(strips) <= 6 else 2, gap=12)


def _resize_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(mask.astype(np.uint16), size, interpolation=cv2.INTER_NEAREST_EXACT)


def _draw_tile(rgb: np.ndarray, mask: np.ndarray | None, size: tuple[int, int]) -> Image.Image:
    """Draw the overlay after downscaling, so that outlines and ids stay legible. Blank without a mask."""
    if mask is None:
        return Image.new("RGB", size)
    downscaled = ImageOps.contain(Image.fromarray(rgb), size)
    return ImageOps.pad(
        Image.fromarray(draw_overlay(np.asarray(downscaled), _resize_mask(mask, downscaled.size))), size
    )


def _add_title(image: Image.Image, title: str) -> Image.Image:
    titled = ImageOps.expand(image, (0, TITLE_HEIGHT, 0, 0))
    ImageDraw.Draw(titled).text((4, 2), title, "white", font_size=TITLE_HEIGHT - 6)
    return titled


def _arrange_grid(tiles: list[Image.Image], columns: int, gap: int = 0) -> Image.Image:
    width, height = tiles[0].width + gap, tiles[0].height
    grid = Image.new("RGB", (columns * width - gap, -(-len(tiles) // columns) * height))
    for index, tile in enumerate(tiles):
        grid.paste(tile, (index % columns * width, index // columns * height))
    return grid
