"""Animals and other moving objects seen from above. Each function samples one species."""

import numpy as np
from numpy.random import Generator

from tools.foreground.sprites import Canvas, Sprite, SpriteFactory, make_spine
from tools.foreground.textures import get_unit_vector, sample_color, sample_log_uniform, sample_optional

ARC = np.linspace(0, 1, 20)


def sample_surface(rng: Generator) -> tuple[float, float]:
    """Return the strengths of texture and shading."""
    return sample_optional(rng, 0.8, 0, 0.25), sample_optional(rng, 0.8, -0.5, 1.0)


def sample_arthropod(rng: Generator, color: np.ndarray, resolution: int) -> SpriteFactory:
    """Flies, ants, bees, beetles, mites and spiders."""
    leg_pair_count, leg_length = rng.choice([0, 3, 3, 3, 4]), sample_log_uniform(rng, 0.25, 0.8)
    body_scale = rng.uniform(0.3, 0.6) if leg_length > 0.6 else 1.0
    leg_width, leg_opacity = rng.uniform(0.006, 0.018), rng.uniform(0.3, 1)
    widths = sample_log_uniform(rng, 0.1, 0.3) * rng.uniform((0.8, 0.5, 0.45), (1.15, 1.05, 0.9))
    lengths, wing_opacity = (
        rng.uniform((0.2, 0.12, 0.07), (0.34, 0.22, 0.13)),
        sample_optional(rng, 0.5, 0.2, 0.8),
    )
    tones, surface = np.exp(rng.normal(0, rng.uniform(0, 0.4), 4)), sample_surface(rng)
    stripe_count = rng.choice([0, 0, 3])

    def draw(rng: Generator, phase: float) -> Sprite:
        canvas, gait = Canvas(resolution), 2 * np.pi * (phase + rng.random())
        for side in (-1, 1):
            for pair, angle in enumerate(np.linspace(0.6, 2.5, leg_pair_count)):
                angle = side * (angle + 0.25 * np.sin(gait + np.pi * pair + side))
                knee = 0.55 * leg_length * get_unit_vector(angle) + (0.08, 0)
                foot = knee + 0.5 * leg_length * get_unit_vector(angle + rng.normal(0, 0.4))
                canvas.draw_tube([(0.08, 0), knee, foot], leg_width, color, leg_opacity)
            spread = rng.uniform(0.05, 0.4) + 1.1 * (np.sin(gait + side) > 0.93)
            if wing_opacity:
                center = body_scale * (0.38 * get_unit_vector(np.pi + side * spread) + (0.1, 0))
                radii = np.multiply((0.38, 0.13), body_scale)
                canvas.draw_ellipse(center, radii, color * tones[3], side * spread, wing_opacity)
        for x, length, width, tone in zip((-0.22, 0.14, 0.37), lengths, widths, tones, strict=False):
            canvas.draw_ellipse((x * body_scale, 0), np.multiply((length, width), body_scale), color * tone)
        for x in np.linspace(-0.35, -0.1, stripe_count) * body_scale:
            canvas.draw_ellipse((x, 0), np.multiply((0.025, 0.8 * widths[0]), body_scale), 0.5 * color)
        return canvas.to_sprite(rng, *surface)

    return draw


def sample_rodent(rng: Generator, color: np.ndarray, resolution: int) -> SpriteFactory:
    """Mice and rats, and with a short tail, livestock and other quadrupeds."""
    width, tail_length = rng.uniform(0.14, 0.26), sample_optional(rng, 0.8, 0.3, 0.8)
    tail_width, surface = rng.uniform(0.01, 0.03), sample_surface(rng)
    skin = color + rng.uniform(0, 0.6) * (150 - color)
    patch_color = sample_color(rng, rng.uniform(10, 245)) if rng.random() < 0.25 else color

    def draw(rng: Generator, phase: float) -> Sprite:
        canvas, pose = Canvas(resolution), 2 * np.pi * (phase + rng.random(3))
        stretch = 0.62 + 0.16 * np.sin(pose[0])  # it is shorter and rounder while it rears or sits
        spine = stretch * make_spine(np.full(20, 1.3 * np.sin(pose[1]))) + (0.1, 0)
        profile = (
            0.8 * width * np.sqrt(0.6 / stretch) * np.array([0.3, 0.85, 1, 1, 0.9, 0.72, 0.62, 0.5, 0.1])
        )
        angles = np.arctan2(*(spine[0] - spine[2])[::-1]) + 1.8 * np.sin(pose[2]) * ARC
        tail = spine[0] + np.cumsum(get_unit_vector(angles), 0) * 0.8 * tail_length / len(ARC)
        if tail_length:
            canvas.draw_tube(np.vstack([spine[1], tail]), [tail_width, tail_width / 2], skin)
        for side in (-1, 1):
            canvas.draw_ellipse(spine[15] + (0, 0.55 * side * width), (0.03, 0.04), skin)
        canvas.draw_tube(spine, profile, color)
        canvas.draw_ellipse(spine[rng.integers(4, 16)], rng.uniform(0.2, 0.55, 2) * width, patch_color)
        return canvas.to_sprite(rng, *surface)

    return draw


def sample_fish(rng: Generator, color: np.ndarray, resolution: int) -> SpriteFactory:
    """Fish, larvae and tadpoles, whose tail may be translucent."""
    width, peak = sample_log_uniform(rng, 0.04, 0.17), rng.uniform(0.55, 0.9)
    taper, fin = rng.uniform(0.6, 2.5), sample_optional(rng, 0.5, 0.3, 1.2)
    profile = np.where(peak > ARC, 0.15 + 0.85 * (ARC / peak) ** taper, 0)
    profile += (peak <= ARC) * np.sqrt(1.05 - ((ARC - peak) / (1 - peak)).clip(0, 1) ** 2)
    tail_opacity, flexibility, surface = rng.uniform(0.35, 1), rng.uniform(0.5, 3.5), sample_surface(rng)
    eye_tone = rng.choice([1, 1, 0.4])

    def draw(rng: Generator, phase: float) -> Sprite:
        canvas, beat = Canvas(resolution), 2 * np.pi * (phase + rng.random())
        spine = make_spine(flexibility * np.sin(beat + 4 * ARC) * (1.3 - ARC) * rng.uniform(0.3, 1.5))
        if fin:
            canvas.draw_tube(spine[:5], [fin * width, 0.1 * width], color, tail_opacity)
            canvas.draw_ellipse(spine[13], (0.04, (1 + fin) * width), color, 0, 0.6 * tail_opacity)
        for start, opacity in zip((0, 4, 8), np.linspace(tail_opacity, 1, 3), strict=True):
            canvas.draw_tube(spine[start:], width * profile[start:], color, opacity)
        canvas.draw_ellipse(spine[17], (0.03, 0.8 * width * profile[17]), color * eye_tone)
        return canvas.to_sprite(rng, *surface)

    return draw


def sample_worm(rng: Generator, color: np.ndarray, resolution: int) -> SpriteFactory:
    """Nematodes, which may coil, and maggots and rod-shaped bacteria, which are thicker and stiffer."""
    width, surface = sample_log_uniform(rng, 0.025, 0.14), sample_surface(rng)
    profile = width * np.sin(np.pi * (0.04 + 0.92 * ARC)) ** rng.uniform(0.2, 0.7)
    amplitude, wave_number = rng.uniform(0.05, 0.25) / width, rng.uniform(4, 11)
    core_tone = rng.choice([1, rng.uniform(0.6, 1.6)])

    def draw(rng: Generator, phase: float) -> Sprite:
        canvas, wave = Canvas(resolution), 2 * np.pi * (phase + rng.random())
        coil = min(0.45 / width, 6.5) * np.sin(wave + rng.random()) ** 5
        spine = make_spine(amplitude * np.sin(wave + wave_number * ARC) * (1 - abs(coil) / 8) + coil)
        canvas.draw_tube(spine, profile, color)
        canvas.draw_tube(spine[2:-2], 0.5 * profile[2:-2], color * core_tone)
        return canvas.to_sprite(rng, *surface)

    return draw


def sample_rigid_body(rng: Generator, color: np.ndarray, resolution: int) -> SpriteFactory:
    """Balls, beads, robots and vehicles: a superellipse, which may carry panels."""
    aspect = rng.choice([1, sample_log_uniform(rng, 0.3, 1)])
    exponent, panel_count, surface = (
        rng.choice([1, 1, 0.5, 0.2]),
        rng.choice([0, 0, 1, 3]),
        sample_surface(rng),
    )
    circle, saturation = get_unit_vector(np.linspace(0, 2 * np.pi, 32)), sample_optional(rng, 0.4, 0.1, 0.6)
    outline = 0.5 * np.sign(circle) * np.abs(circle) ** exponent * (1, aspect)

    def draw(rng: Generator, phase: float) -> Sprite:
        canvas, own_color = Canvas(resolution), color * np.exp(rng.normal(0, saturation, 3))
        canvas.draw_polygon(outline, own_color)
        for _ in range(panel_count):
            panel = outline * rng.uniform((0.1, 0.5), (0.4, 0.8)) + (rng.uniform(-0.25, 0.25), 0)
            canvas.draw_polygon(panel, own_color * rng.uniform(0.3, 1.5))
        return canvas.to_sprite(rng, *surface)

    return draw


def sample_debris(rng: Generator, color: np.ndarray, resolution: int) -> SpriteFactory:
    """Crumbs, flakes, fibers and stains, which are never objects."""
    surface, has_fibers = sample_surface(rng), rng.random() < 0.3

    def draw(rng: Generator, phase: float) -> Sprite:
        canvas = Canvas(resolution)
        if has_fibers:
            canvas.draw_tube(make_spine(rng.normal(0, 8, 12)), 0.02, color, rng.uniform(0.3, 1))
        for _ in range(0 if has_fibers else rng.integers(1, 6)):
            angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 12)))
            outline = get_unit_vector(angles) * rng.uniform(0.12, 0.4, (len(angles), 1))
            canvas.draw_polygon(outline + rng.normal(0, 0.14, 2), color, rng.uniform(0.5, 1))
        canvas.draw_ellipse((0, 0), (0.03, 0.03), color)
        return canvas.to_sprite(rng, *surface)

    return draw
