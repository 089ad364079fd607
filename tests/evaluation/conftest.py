import cv2
import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def random_clip():
    """Create (predicted, ground truth) ids [T, H, W]: intermittent ellipses with noise and void."""

    def make(seed, shape=(5, 90, 150)):
        rng = np.random.default_rng(seed)
        predicted, expected = np.zeros((2, *shape), np.uint8)
        objects, proposals = rng.integers(1, 6, 2)
        for number in range(1, max(objects, proposals) + 1):
            position = rng.integers([0, 0, 4, 4], [shape[2], shape[1], 35, 35])
            for masks, count, label in (
                (expected, objects, number),
                (predicted, proposals, proposals + 1 - number),
            ):
                for t, mask in enumerate(masks):
                    x, y, a, b = (position + rng.integers(-3, 4, 4)).tolist()
                    if number <= count and (t == 0 or rng.random() < 0.7):
                        cv2.ellipse(mask, (x, y), (a, b), 20, 0, 360, int(label), -1)
        predicted[rng.random(shape) < 0.0005] = 1
        if seed % 2:
            expected[:, 30:36, 20:120] = 255
        return predicted, expected

    return make


@pytest.fixture
def save_masks():
    """Writes arrays or images as a directory of PNG files numbered from 0, and returns the directory."""

    def save(directory, masks, step=1):
        directory.mkdir(parents=True)
        for number, mask in enumerate(masks):
            image = mask if isinstance(mask, Image.Image) else Image.fromarray(mask)
            image.save(directory / f"{number * step:05d}.png")
        return directory

    return save
