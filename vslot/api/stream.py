from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any, cast

import numpy as np

from vslot.config.arguments import convert_arguments
from vslot.config.resolution import resolve_settings
from vslot.config.warnings import find_clip_warnings, find_setting_warnings
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.session import Session
from vslot.tracking.plausibility import TrackCounts, find_result_warnings
from vslot.types import Result
from vslot.video import SourceClip
from vslot.video.reader import DEFAULT_FPS
from vslot.video.selection import Input, get_input_paths, open_input


@convert_arguments
def stream(source: Input | Iterable[np.ndarray], *, cache: bool = True, **options: Any) -> Generator[Result]:
    """Yield each frame's result in order, in bounded memory, while later frames are being read.

    `source` is a path, a list of a recording's parts, or any iterable of uint8 RGB frames, which may be
    infinite. `options` are those of `segment`. Invalid options and paths raise immediately. The warnings that
    `segment` would return are sent to the logger `vslot`.
    """
    factory = PipelineFactory(resolve_settings(**options), cache)
    paths = get_input_paths(source)
    if paths:
        clip = open_input(paths, factory.settings)
        session = Session(factory=factory, clip=clip)
        return _warn_of_missing_tracks(session, _stream_clip(session, clip))
    session = Session(factory=factory)
    return _warn_of_missing_tracks(session, _stream_frames(session, cast(Iterable[np.ndarray], source)))


def _stream_clip(session: Session, clip: SourceClip) -> Generator[Result]:
    _add_warnings(session, find_clip_warnings(session.settings, clip))
    with closing(session.windows()) as windows:
        for window in windows:
            _add_warnings(session, clip.warnings)  # before the results, as the caller may stop at any of them
            yield from window.results
    _add_warnings(session, clip.warnings)


def _stream_frames(session: Session, frames: Iterable[np.ndarray]) -> Generator[Result]:
    with session:
        for index, rgb in enumerate(frames):
            results = session.push(rgb)
            if index == 0:  # push has validated its shape
                height, width, _ = np.shape(rgb)
                frame_rate = session.settings.source_fps or DEFAULT_FPS
                _add_warnings(session, find_setting_warnings(session.settings, width, height, 1, frame_rate))
            yield from results
            if session.past_end:
                break
        yield from session.flush()


def _warn_of_missing_tracks(session: Session, results: Generator[Result]) -> Generator[Result]:
    """Yield `results`, then warn if they had fewer ids than expected."""
    track_ids: set[int] = set()
    with closing(results):
        for result in results:
            if len(track_ids) < (session.settings.objects or 1):  # bounds the memory of an endless stream
                track_ids.update(result.scores)
            yield result
    _add_warnings(
        session, find_result_warnings(session.settings, TrackCounts(len(track_ids)), session.has_large_motion)
    )


def _add_warnings(session: Session, messages: list[str]) -> None:
    for message in messages:
        session.add_warning(message)
