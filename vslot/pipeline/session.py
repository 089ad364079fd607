"""The interface to the pipeline of one video: frames in, results out, and a state to resume from."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, Self

import numpy as np

from vslot.config.resolution import resolve_settings
from vslot.errors import VslotError, log_warning
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.frame_pipeline import FramePipeline
from vslot.pipeline.scheduler import PREFETCH_FRAMES
from vslot.pipeline.session_state import load_session_state
from vslot.threads import prefetch
from vslot.tracking.offline.refiner import Refinement, refine_tracks
from vslot.types import Frame, Result, Window
from vslot.video import SourceClip
from vslot.video.live import LiveFrameSelector


class Session:
    """Consumes the frames of one video through `push`, and returns their results in order, with a delay.

    `options` are the settings of `vslot.segment`. `state` is the value of `state()` from an earlier session
    with the same settings. Internal callers pass `factory`, to share networks, and the `clip` to read. With
    `refine_offline`, the caller applies the `objects` limit and the prompts after the clip has ended.
    """

    def __init__(
        self,
        *,
        state: bytes | None = None,
        factory: PipelineFactory | None = None,
        clip: SourceClip | None = None,
        refine_offline: bool = False,
        **options: Any,
    ) -> None:
        if factory and options:
            raise VslotError(f"factory has its own settings; set {', '.join(options)} in those")
        self._factory, self._clip = factory or PipelineFactory(resolve_settings(**options)), clip
        self.settings = self._factory.settings
        if self.settings.propagator == "sam2" and not refine_offline:
            raise VslotError(
                "--propagator: sam2 reads a clip several times, so it cannot stream; use segment"
            )
        self.timings: dict[str, float] = defaultdict(float)  # seconds per stage; stages overlap
        self._offline_max_track_count = (
            self.settings.objects if refine_offline and self._factory.selects_objects else None
        )
        self.warnings: list[str] = []
        self._refine_offline = refine_offline
        max_track_count = None if self._offline_max_track_count else self.settings.objects
        self._state = load_session_state(state, self._factory, max_track_count, refine_offline)
        self._live_frames = LiveFrameSelector(
            self.settings, self.first_frame, self._state.time_origin, self._state.frame_shape
        )
        self._pipeline: FramePipeline | None = None  # created when the frame size is known
        self._closed = False

    @property
    def first_frame(self) -> int:
        """The index of the first frame to push into a session that resumes from the current `state()`.

        It is the last frame with a result. It is read again, so that the state does not have to store an
        image.
        """
        return self._state.history[-1].frame if self._state.history else 0

    def push(self, rgb: np.ndarray, time: float | None = None) -> list[Result]:
        """Consume the next frame, uint8 [height, width, 3], and return the results that are now final.

        Without `time` in seconds, frames are evenly spaced at `source_fps`, which defaults to 24.
        """
        frame = self._live_frames.take(rgb, time)
        self._state.time_origin = self._live_frames.origin
        return [result for window in self._process_frame(frame) for result in window.results] if frame else []

    def flush(self) -> list[Result]:
        """End the video, and return the pending results."""
        return [result for window in self._flush_pipeline() for result in window.results]

    @property
    def past_end(self) -> bool:
        """Whether a pushed frame has reached the `end` setting, so that no further frame is needed."""
        return self._live_frames.past_end

    @property
    def has_large_motion(self) -> bool:
        """Whether a large part of the frame changed in any keyframe interval."""
        return self._state.has_large_motion

    def add_warning(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            if not self._refine_offline:  # an offline job returns them instead
                log_warning(message)

    def state(self) -> bytes:
        """Serialize the state after the last returned result. See `first_frame`."""
        return self._state.encode()

    def refine_tracks(self, read_windows: Callable[[], Iterator[Window]]) -> Refinement:
        """Refine the ids of this session's windows after the clip has ended."""
        return refine_tracks(
            read_windows, self.settings.min_score, self._offline_max_track_count, self._factory.memory_seconds
        )

    def windows(self) -> Generator[Window]:
        """Yield the windows of the clip. After each, `state()` resumes at the end of that window."""
        assert self._clip
        with self, closing(prefetch(self._clip.frames(self.first_frame), PREFETCH_FRAMES)) as frames:
            for initial_frame in islice(frames, 1):
                yield from self._process_frame(initial_frame)
            if pipeline := self._pipeline:
                # Foreground detection runs in its own thread, ahead of the other stages.
                with closing(prefetch(map(pipeline.detect_foreground, frames), PREFETCH_FRAMES)) as batches:
                    for batch in batches:
                        yield from pipeline.process_frames(batch)
            yield from self._flush_pipeline()

    def results(self) -> Generator[Result]:
        """Yield the result of each frame of the clip."""
        with closing(self.windows()) as windows:
            for window in windows:
                yield from window.results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the worker threads, and discard the pending frames."""
        self._closed = True
        if self._pipeline:
            self._pipeline.close()

    def _process_frame(self, frame: Frame) -> Iterator[Window]:
        if self._closed:
            raise VslotError("the session has ended; create a new Session to push more frames")
        self._pipeline = self._pipeline or FramePipeline(
            self._factory,
            self._clip,
            frame,
            self._state,
            self.timings,
            not self._refine_offline,
            self.add_warning,
        )
        return self._pipeline.process_frames(self._pipeline.detect_foreground(frame))

    def _flush_pipeline(self) -> Iterator[Window]:
        if self._pipeline and not self._closed:
            with self:
                yield from self._pipeline.flush()
