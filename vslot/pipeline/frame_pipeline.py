"""A frame's path, from top to bottom: foreground -> features -> detections -> ids -> results."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from vslot.detection.foreground.detector import ForegroundState
from vslot.detection.frame_detector import FrameOutput
from vslot.detection.keyframe_detector import DetectorState
from vslot.masks.composition import compose_results
from vslot.motion.flow import IntervalFlows
from vslot.motion.keyframes import compute_changed_fraction
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.scheduler import FeatureScheduler
from vslot.pipeline.session_state import SessionState
from vslot.pipeline.stream_prompts import StreamPrompter
from vslot.prompts.resolution import resolve_prompts
from vslot.types import BlobDetections, Detections, Frame, Result, Window
from vslot.video import SourceClip
from vslot.video.region import Region

HISTORY_KEYFRAMES = 6  # keyframes before a window that the tracker receives
LARGE_MOTION_FRACTION = 0.01  # of the pixels, changed between two keyframes


@dataclass(frozen=True)
class PendingFrame:
    """A frame without a result yet. Its pixels are not kept."""

    blobs: BlobDetections | None
    foreground_state: ForegroundState | None


@dataclass(frozen=True)
class PendingKeyframe:
    interval: IntervalFlows
    detections: Detections
    detector_state: DetectorState


class FramePipeline:
    """Advances `state` with each window, and adds each stage's seconds to `timings`."""

    def __init__(
        self,
        factory: PipelineFactory,
        clip: SourceClip | None,
        initial_frame: Frame,
        state: SessionState,
        timings: dict[str, float],
        applies_prompts: bool,
        warn: Callable[[str], None],
    ) -> None:
        self._factory, self._state, self._timings = factory, state, timings
        self._region = Region(initial_frame.rgb.shape[1], initial_frame.rgb.shape[0], factory.settings)
        if state.start_frame is None:
            state.start_frame, state.frame_shape = initial_frame.index, initial_frame.rgb.shape
        self._foreground_detector = factory.create_foreground_detector(
            clip, self._region, state.foreground_state
        )
        self._prompter: StreamPrompter | None = None
        if factory.prompts and applies_prompts:
            prompts = resolve_prompts(factory.prompts, self._region, state.start_frame, clip)
            self._prompter = StreamPrompter(factory, prompts, state.prompt_state, warn)
            if clip:
                self._prompter.propagate_backward(clip, initial_frame.index)
            state.prompt_state = self._prompter.state
        # Prompts need the features of every keyframe, which only the slot detector has.
        self._detector = (
            factory.create_slot_detector(clip) if self._prompter else factory.create_detector(clip)
        )
        selector = self._prompter.keyframe_selector if self._prompter else factory.create_keyframe_selector()
        self._scheduler = FeatureScheduler(
            factory, selector, self._detector, self._region, clip.pixel_aspect if clip else 1.0
        )
        # On resume, the frame that already has a result. It is the reference for the next flow and affinity.
        self._resume_index = state.history[-1].frame if state.history else None
        self._is_resuming = bool(state.history)
        self._frames: list[PendingFrame] = []
        self._intervals: list[IntervalFlows] = []  # whose keyframes have no detections yet
        self._keyframes: list[PendingKeyframe] = []

    def detect_foreground(self, frame: Frame) -> list[FrameOutput]:
        """May run in another thread, ahead of `process_frames`."""
        frame = self._region.crop_frame(frame)
        if frame.index == self._resume_index:
            return [FrameOutput(frame, None)]
        with self._time_stage("foreground"):
            return self._foreground_detector.detect_objects(frame)

    def process_frames(self, outputs: list[FrameOutput]) -> Iterator[Window]:
        """Yield the windows that these frames complete."""
        for output in outputs:
            if output.frame.index != self._resume_index:
                self._frames.append(PendingFrame(output.blobs, output.state))
            with self._time_stage("features"):
                extracted = list(self._scheduler.push(output.frame, output.explains_change))
            yield from self._detect_objects(extracted)

    def _detect_objects(self, extracted: Iterable[tuple[IntervalFlows, Any]]) -> Iterator[Window]:
        for interval, features in extracted:
            if self._is_resuming:
                self._detector.load_state_dict(self._state.detector_state, features)
                if self._prompter:
                    self._prompter.resume_at(features)
                self._is_resuming = False
                continue
            self._intervals.append(interval)
            with self._time_stage("slots"):
                detections = self._detector.detect_objects(features)
                if self._prompter:
                    self._prompter.add_keyframe(interval, features)
            yield from self._buffer_keyframes(detections)

    def _buffer_keyframes(self, keyframe_detections: Iterable[Detections]) -> Iterator[Window]:
        """The boundaries of the windows do not depend on thread timing."""
        for detections in keyframe_detections:
            self._keyframes.append(
                PendingKeyframe(self._intervals.pop(0), detections, self._detector.state_dict())
            )
            intervals = [keyframe.interval.frames for keyframe in self._keyframes]
            if length := self._factory.window_policy.get_window_length(intervals):
                yield self._complete_window(length)

    def _complete_window(self, length: int) -> Window:
        """The first `length` pending keyframes form the window, and the others are its lookahead."""
        intervals = [keyframe.interval for keyframe in self._keyframes[:length]]
        frame_count = sum(len(interval.output_frames) for interval in intervals)
        with self._time_stage("tracking"):
            window, scores = self._assign_ids(length, frame_count)
        with self._time_stage("masks"):
            results = self._compose_results(window, intervals, scores)
        self._advance_state(window, intervals, scores, frame_count)
        return replace(window, results=results)

    def _assign_ids(self, length: int, frame_count: int) -> tuple[Window, dict[int, float]]:
        """Return the window without results, and the score of each track."""
        # The slot detector adds slots for a crowd, and trackers need the same count in every keyframe.
        state, slot_count = (
            self._state,
            max(len(x.area) for x in (*self._state.history, self._keyframes[-1].detections)),
        )
        history = [keyframe.pad(slot_count) for keyframe in state.history]
        detections = [keyframe.detections.pad(slot_count) for keyframe in self._keyframes]
        times = [frame.time for keyframe in self._keyframes for frame in keyframe.interval.output_frames]
        blobs = [frame.blobs for frame in self._frames[: len(times)]]
        tracked = state.tracker.update(history, detections[:length], detections[length:])
        fused = state.fusion.update(
            detections[:length], tracked, blobs[:frame_count], blobs[frame_count:], times
        )
        window_blobs = list(filter(None, blobs[:frame_count]))
        window = Window([], detections[:length], list(fused.ids), window_blobs, fused.blob_ids, fused.parents)
        return window, fused.scores

    def _compose_results(
        self, window: Window, intervals: list[IntervalFlows], scores: dict[int, float]
    ) -> list[Result]:
        state = self._state
        previous = None if state.last_ids is None else (state.history[-1], state.last_ids)
        results = compose_results(
            window,
            intervals,
            previous,
            state.last_scores | scores,
            self._region,
            self._factory.has_background,
        )
        return list(map(self._prompter.apply_prompts, results) if self._prompter else results)

    def _advance_state(
        self, window: Window, intervals: list[IntervalFlows], scores: dict[int, float], frame_count: int
    ) -> None:
        state = self._state
        state.history = [*state.history, *window.detections][-HISTORY_KEYFRAMES:]
        state.last_ids, state.last_scores = window.ids[-1], scores
        state.detector_state = self._keyframes[len(intervals) - 1].detector_state
        state.foreground_state = self._frames[frame_count - 1].foreground_state
        state.has_large_motion |= any(
            compute_changed_fraction(interval.frames[0], interval.frames[-1]) > LARGE_MOTION_FRACTION
            for interval in intervals
        )
        del self._keyframes[: len(intervals)], self._frames[:frame_count]

    def flush(self) -> Iterator[Window]:
        """End the video: empty each stage in turn."""
        yield from self.process_frames(self._foreground_detector.flush())
        with self._time_stage("features"):
            extracted = list(self._scheduler.flush())
        yield from self._detect_objects(extracted)
        yield from self._buffer_keyframes(self._detector.flush())
        if self._keyframes:
            yield self._complete_window(len(self._keyframes))
        if self._prompter:
            self._prompter.report_warnings()

    def close(self) -> None:
        self._scheduler.close()

    @contextmanager
    def _time_stage(self, stage: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self._timings[stage] += time.perf_counter() - start_time
