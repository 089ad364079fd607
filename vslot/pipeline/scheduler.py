"""Selects keyframes, and computes their features in worker threads."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from vslot.detection.frame_detector import FrameDetector, detect_all_frames
from vslot.detection.keyframe_detector import KeyframeDetector
from vslot.motion.flow import IntervalFlows
from vslot.motion.keyframes import KeyframeInterval, KeyframeSelector, KeyframeSplitter, compute_backbone_size
from vslot.pipeline.factory import PipelineFactory
from vslot.threads import WorkQueue, prefetch
from vslot.types import Detections, Features, Frame
from vslot.video import SourceClip
from vslot.video.region import Region

PREFETCH_FRAMES = 2


class FeatureScheduler:
    """Consumes frames, and yields each keyframe interval with its keyframe's features, in order."""

    def __init__(
        self,
        factory: PipelineFactory,
        selector: KeyframeSelector,
        detector: KeyframeDetector,
        region: Region,
        pixel_aspect: float,
    ) -> None:
        size = compute_backbone_size(region.width * pixel_aspect, region.height, factory.settings.size)
        self._splitter, self._window_policy, self._detector = (
            KeyframeSplitter(selector, size),
            factory.window_policy,
            detector,
        )
        self._queue = WorkQueue[list[tuple[IntervalFlows, Any]]](detector.thread_count)
        self._batch: list[KeyframeInterval] = []  # not yet submitted
        self._batch_starts: deque[tuple[float, int]] = deque()  # time and frame count of each pending batch
        self._frame_count = 0

    def push(self, frame: Frame, is_low_motion: bool) -> Iterator[tuple[IntervalFlows, Any]]:
        self._frame_count += 1
        for interval in self._splitter.push(frame, is_low_motion):
            self._add_interval(interval)
        while self._batch_starts and self._must_wait(frame.time):
            yield from self._collect_batch()

    def flush(self) -> Iterator[tuple[IntervalFlows, Any]]:
        for interval in self._splitter.flush():
            self._add_interval(interval)
        while self._batch_starts:
            yield from self._collect_batch()

    def close(self) -> None:
        self._queue.close()

    def _must_wait(self, now: float) -> bool:
        start_time, frame_count = self._batch_starts[0]
        is_full = len(self._queue) > 3 * self._detector.thread_count
        return is_full or self._window_policy.is_overdue(start_time, now, self._frame_count - frame_count)

    def _add_interval(self, interval: KeyframeInterval) -> None:
        if not self._batch:
            self._batch_starts.append((interval.keyframe.time, self._frame_count))
        self._batch.append(interval)
        if len(self._batch) >= self._detector.batch_size:
            self._submit_batch()

    def _submit_batch(self) -> None:
        self._queue.put(self._process_batch, self._batch)
        self._batch = []

    def _collect_batch(self) -> list[tuple[IntervalFlows, Any]]:
        if self._batch:
            self._submit_batch()
        self._batch_starts.popleft()
        return self._queue.take()

    def _process_batch(self, intervals: list[KeyframeInterval]) -> list[tuple[IntervalFlows, Any]]:
        flows = [IntervalFlows(interval.frames) for interval in intervals]
        return list(zip(flows, self._detector.extract_features(intervals, flows), strict=True))


def extract_keyframe_features(clip: SourceClip, factory: PipelineFactory) -> Generator[Features]:
    """Yield the features of each keyframe of `clip`, without tracking."""
    region = Region(clip.width, clip.height, factory.settings)
    foreground_detector = factory.create_foreground_detector(clip, region, None)
    selector, detector = factory.create_keyframe_selector(), factory.create_slot_detector(clip)
    with closing(iter_keyframes(clip, factory, region, selector, detector, foreground_detector)) as keyframes:
        yield from (features for _, features in keyframes)


def iter_keyframes(
    clip: SourceClip,
    factory: PipelineFactory,
    region: Region,
    selector: KeyframeSelector,
    detector: KeyframeDetector,
    foreground_detector: FrameDetector,
) -> Generator[tuple[IntervalFlows, Any]]:
    """Yield each keyframe interval of `clip` with its keyframe's features."""
    scheduler = FeatureScheduler(factory, selector, detector, region, clip.pixel_aspect)
    with closing(scheduler), closing(prefetch(clip.frames(), PREFETCH_FRAMES)) as frames:
        for output in detect_all_frames(foreground_detector, map(region.crop_frame, frames)):
            yield from scheduler.push(output.frame, output.explains_change)
        yield from scheduler.flush()


def detect_keyframe_objects(
    clip: SourceClip, factory: PipelineFactory
) -> Generator[tuple[Features, Detections]]:
    """Yield the features and the detections of each keyframe of `clip`."""
    detector, pending = factory.create_slot_detector(clip), deque[Features]()
    with closing(extract_keyframe_features(clip, factory)) as keyframes:
        for features in keyframes:
            pending.append(features)
            yield from ((pending.popleft(), detections) for detections in detector.detect_objects(features))
    yield from zip(pending, detector.flush(), strict=True)
