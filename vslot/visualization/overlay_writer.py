"""Write overlays to a video file or a directory of images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vslot.io.rgb_png import encode_rgb_png
from vslot.threads import WORKER_THREAD_COUNT, WorkQueue, get_queue_depth, open_worker
from vslot.types import Frame, Result
from vslot.video import SourceClip, VideoWriter
from vslot.visualization.labels import draw_caption
from vslot.visualization.overlay import DEFAULT_STYLE, draw_overlay
from vslot.visualization.style import Style
from vslot.visualization.trails import Trails

AudioSource = tuple[Path, float, float | None]  # video path, start and end seconds


@dataclass(frozen=True)
class Panel:
    """One run's part of the image. Panels are drawn from left to right."""

    labels: dict[int, str] | None = None
    caption: str = ""


@contextmanager
def open_overlay_writer(
    path: Path,
    clip: SourceClip,
    style: Style = DEFAULT_STYLE,
    panels: Sequence[Panel] = (Panel(),),
    audio: AudioSource | None = None,
) -> Iterator[Callable[..., None]]:
    """Yield `write_frame(frame, *results)`, which takes one result per panel.

    Worker threads encode a video, or PNGs if `path` is a directory.
    """

    def draw_frame(frame: Frame, results: Sequence[Result], trajectories: list) -> np.ndarray:
        parts = [frame.rgb] if style.side_by_side else []
        for panel, result, panel_trajectories in zip(panels, results, trajectories, strict=True):
            parts.append(draw_overlay(frame.rgb, result.runs, panel_style, panel.labels, panel_trajectories))
            if panel.caption and style.labels:
                draw_caption(parts[-1], panel.caption)
        image = np.hstack(parts) if len(parts) > 1 else parts[0]
        if video is None:
            (path / f"{frame.name}.png").write_bytes(encode_rgb_png(image))
        return image

    def encode_next(time: float) -> None:
        image = images.take()
        if video is not None:
            video.write(image, time)

    def write_frame(frame: Frame, *results: Result) -> None:
        trajectories = [
            panel_trails.add(result.runs) if style.trails else None
            for panel_trails, result in zip(trails, results, strict=True)
        ]
        images.put(draw_frame, frame, results, trajectories)
        submit(encode_next, frame.time)

    trails, panel_style = [Trails(clip.rate) for _ in panels], replace(style, side_by_side=False)
    with ExitStack() as stack:
        video = None
        if not path.is_dir():
            width = clip.width * (len(panels) + style.side_by_side)
            video = VideoWriter(path, width, clip.height, clip.rate, clip.pixel_aspect, audio)
            stack.enter_context(video)
        images = stack.enter_context(closing(WorkQueue[np.ndarray](WORKER_THREAD_COUNT)))
        submit = stack.enter_context(open_worker(get_queue_depth(clip.width, clip.height)))
        yield write_frame
