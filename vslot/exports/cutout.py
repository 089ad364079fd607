"""RGBA cutouts. Transparent pixels are also black, so the background cannot be recovered."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from vslot.exports.clips import ExportClip
from vslot.exports.feathering import feather_cutout
from vslot.types import Frame
from vslot.video import VideoWriter


def write(clip: ExportClip, path: Path) -> None:
    path.mkdir(exist_ok=True)
    for frame, rgba in _generate_cutouts(clip):
        png = cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1]
        (path / f"{frame.name}.png").write_bytes(png.data)


def write_video(clip: ExportClip, path: Path) -> None:
    source = clip.edited.run.source
    with VideoWriter(path, source.width, source.height, source.rate, source.pixel_aspect) as video:
        for frame, rgba in _generate_cutouts(clip):
            video.write(rgba, frame.time)


def _generate_cutouts(clip: ExportClip) -> Iterator[tuple[Frame, np.ndarray]]:
    for frame, result in clip.read_frames():
        foreground = result.runs.expand_values((result.runs.values > 0).view(np.uint8))
        cutout = cv2.copyTo(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2RGBA), foreground)
        yield frame, feather_cutout(cutout) if clip.soft else cutout
