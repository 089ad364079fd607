"""Upright pedestrians, seen from the side or from an elevated camera."""

import numpy as np
from numpy.random import Generator

from tools.foreground.sprites import Canvas, Sprite, SpriteFactory
from tools.foreground.textures import sample_color, sample_log_uniform


def sample_garment(rng: Generator) -> np.ndarray:
    gray = sample_log_uniform(rng, 12, 80) if rng.random() < 0.5 else rng.uniform(70, 245)
    return sample_color(rng, gray, rng.choice([0.05, 0.15, 0.6]))


def sample_pedestrian(rng: Generator, color: np.ndarray, resolution: int) -> SpriteFactory:
    """Each individual has clothes of its own, so `color` is unused."""
    girth = rng.uniform(0.95, 2.0)  # foreshortening makes a figure wider for its height
    texture, shading = rng.uniform(0.05, 0.3), rng.uniform(0, 1)

    def draw(rng: Generator, phase: float) -> Sprite:
        canvas, width = Canvas(resolution), girth * rng.uniform(0.085, 0.125)
        shirt, trousers, accessory = (sample_garment(rng) for _ in range(3))
        skin = np.array([1, 0.76, 0.62]) * rng.uniform(80, 230)
        hair = np.array([1, 0.85, 0.7]) * sample_log_uniform(rng, 12, 130)
        swing = rng.uniform(0.03, 0.24) * np.sin(2 * np.pi * (phase + rng.random()))
        for side in (-1, 1):
            hip = np.array([0.45 * side * width, 0])
            foot = np.add(hip, (side * swing, 0.48 - rng.uniform(0, 0.06)))
            knee = (hip + foot) / 2 + (rng.uniform(0, 0.04), 0)
            canvas.draw_tube([hip, knee, foot], np.multiply([0.55, 0.42, 0.3], width), trousers)
            canvas.draw_ellipse(foot, (0.05, 0.025), accessory)
        hem = rng.uniform(0.02, 0.18)
        torso = [(0, -0.36), (0, -0.31), (0, -0.15), (0, hem)]
        canvas.draw_tube(torso, np.multiply([0.45, 1, 0.95, 0.95], width), shirt)
        for side in (-1, 1):
            shoulder = np.array([0.85 * side * width, -0.31])
            hand = np.add(shoulder, (side * 0.02 - 0.7 * side * swing, rng.uniform(0.2, 0.34)))
            sleeve = skin if rng.random() < 0.25 else shirt * rng.uniform(0.7, 1.2)
            canvas.draw_tube([shoulder, hand], [0.36 * width, 0.24 * width], sleeve)
            canvas.draw_ellipse(hand, (0.022, 0.028), skin)
        if rng.random() < 0.5:  # a bag or an open jacket
            center = rng.uniform(-1.2, 1.2) * width, rng.uniform(-0.25, 0.05)
            canvas.draw_ellipse(center, rng.uniform((0.03, 0.06), (0.08, 0.13)), accessory)
        head_radii = np.multiply((0.05, 0.066), girth**0.7)
        canvas.draw_ellipse((0, -0.42), head_radii, skin)
        canvas.draw_ellipse((rng.normal(0, 0.012), -0.445), head_radii * (1.05, rng.uniform(0.55, 1.1)), hair)
        return canvas.to_sprite(rng, texture, shading)

    return draw
