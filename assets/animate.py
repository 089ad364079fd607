"""Render the README's animation from vslot's results on two synthetic clips. Run by `make animation`."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import vslot
from tools.swarms import swarm

ASSET_DIRECTORY = Path(__file__).parent
CLIP_FRAME_COUNT, CLIP_FPS, FRAME_STRIDE = 72, 24, 2  # of both clips; every second frame is shown
MIN_CHANGE_LEVELS = 16  # a smaller change of a pixel is dropped, which makes the GIF small
WIDE_PANEL_SIZE, SQUARE_PANEL_SIZE, PANEL_GAP_PIXELS = (400, 225), (454, 454), 4
PROMPT_POINT = 515, 175  # on the duck, in the demo's first frame


def render_panels(
    source: Any, size: tuple[int, int], title: str, style: dict, **settings: Any
) -> list[Image.Image]:
    with TemporaryDirectory() as directory:
        run = vslot.segment(source, Path(directory, "run"), masks=False, overlay=False, **settings)
        frame_directory = vslot.render(run, Path(directory, "frames"), source=source, **style).path
        panels = [
            Image.open(file).resize(size) for file in sorted(frame_directory.glob("*.png"))[::FRAME_STRIDE]
        ]
    for panel in panels:
        draw = ImageDraw.Draw(panel)
        draw.rectangle((0, 0, draw.textlength(title, font_size=15) + 16, 25), "black")
        draw.text((8, 3), title, "white", font_size=15)
    return panels


def save_gif(images: list[Image.Image], path: Path) -> None:
    frames = np.stack(images)
    for previous, frame in pairwise(frames):
        np.copyto(
            frame,
            previous,
            where=abs(frame.astype(int) - previous).max(-1, keepdims=True) < MIN_CHANGE_LEVELS,
        )
    palette = Image.fromarray(np.vstack(frames[::6])).quantize(127, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
    )
    first.save(path, append_images=rest, duration=1000 * FRAME_STRIDE // CLIP_FPS, loop=0, optimize=True)


def main() -> None:
    demo, animals = (
        ASSET_DIRECTORY / "demo.mp4",
        np.stack([shot.rgb for shot in swarm(40, CLIP_FRAME_COUNT, room=70)]),
    )
    automatic = render_panels(demo, WIDE_PANEL_SIZE, "Large subjects", {})
    prompted = render_panels(
        demo, WIDE_PANEL_SIZE, "Only what you point at", {"trails": True}, point=PROMPT_POINT
    )
    small_objects = render_panels(
        animals, SQUARE_PANEL_SIZE, "Many small animals", {"trails": True, "labels": False}
    )
    images = []
    for panels in zip(automatic, prompted, small_objects, strict=True):
        images.append(
            Image.new(
                "RGB",
                (WIDE_PANEL_SIZE[0] + PANEL_GAP_PIXELS + SQUARE_PANEL_SIZE[0], SQUARE_PANEL_SIZE[1]),
                "white",
            )
        )
        for panel, corner in zip(
            panels,
            [(0, 0), (0, WIDE_PANEL_SIZE[1] + PANEL_GAP_PIXELS), (WIDE_PANEL_SIZE[0] + PANEL_GAP_PIXELS, 0)],
            strict=True,
        ):
            images[-1].paste(panel, corner)
    save_gif(images, ASSET_DIRECTORY / "demo.gif")


if __name__ == "__main__":
    main()
