"""Applies prompts to the automatic results of a clip that can be read again."""

from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from vslot.detection.frame_detector import StoredFrameDetector
from vslot.errors import VslotError
from vslot.motion.flow import IntervalFlows
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.scheduler import iter_keyframes
from vslot.progress import FractionCallback
from vslot.prompts.propagation.keyframe_selector import PromptKeyframeSelector
from vslot.prompts.resolution import FramePrompts, ResolvedPrompts, resolve_clip_prompts
from vslot.types import Features, Result, Window
from vslot.video import SourceClip

if TYPE_CHECKING:
    from vslot.prompts.propagation.clip_propagator import ClipPropagator


def apply_prompts(
    clip: SourceClip,
    factory: PipelineFactory,
    read_windows: Callable[[], Iterable[Window]],
    warn: Callable[[str], None],
    report_progress: FractionCallback,
) -> Generator[Result]:
    """Yield each frame's prompted result. Each call of `read_windows` starts at the first window."""
    assert factory.prompts
    prompts, keyframes = resolve_clip_prompts(factory.prompts, clip, factory.settings), set[int]()
    selector, frames = factory.create_track_selector(prompts.region), dict[int, FramePrompts]()
    for window in read_windows():
        keyframes.update(keyframe.frame for keyframe in window.detections)
        for result in window.results:
            selector.update(prompts, result, warn)
            if result.index in prompts.frames:
                label_map = prompts.region.crop_mask(selector.get_initial_labels(result).mask)
                frames[result.index] = prompts.frames[result.index].add_known_labels(label_map)
    first_frames = selector.propagation_starts
    starts = {label: frame for label, frame in prompts.starts.items() if first_frames.get(label) == 0}
    first_frame = min(first_frames.values(), default=selector.last_frame + 1)
    remainder = clip.select_frames(clip.frame_indices >= first_frame)
    remaining_prompts = replace(prompts, frames=frames, starts=starts)
    with closing(
        propagate_prompts(remainder, factory, remaining_prompts, keyframes, report_progress)
    ) as results:
        propagated = None
        for automatic in (result for window in read_windows() for result in window.results):
            if automatic.index >= first_frame:
                propagated = next(results, None)
                if propagated is None or propagated.index != automatic.index:
                    raise VslotError(f"{clip.path}: frame {automatic.index} cannot be decoded again")
            yield selector.compose_result(prompts, automatic, propagated)
    for message in selector.find_warnings(prompts):
        warn(message)


def propagate_prompts(
    clip: SourceClip,
    factory: PipelineFactory,
    prompts: ResolvedPrompts,
    cached_keyframes: Collection[int],
    report_progress: FractionCallback,
) -> Generator[Result]:
    """Yield the propagated result of each frame. `cached_keyframes` are those of the automatic pass."""
    backward_count = int(clip.frame_indices.searchsorted(max(prompts.starts.values(), default=0)))
    done_count = 0

    def count_frames(interval: IntervalFlows) -> None:
        nonlocal done_count
        done_count += len(interval.output_frames)
        report_progress(min(done_count / (backward_count + clip.count), 1))

    reader = KeyframeReader(clip, factory, prompts, cached_keyframes, count_frames)
    propagator = factory.create_propagator(prompts)
    reader.propagate_backward(propagator, int(clip.frame_indices[0]))
    with closing(reader.iter_keyframes(clip)) as keyframes:
        for interval, features in keyframes:
            yield from propagator.propagate_interval(interval, features)


class KeyframeReader:
    """Splits any range of a clip that starts at a keyframe into the same keyframes, and extracts features."""

    def __init__(
        self,
        clip: SourceClip,
        factory: PipelineFactory,
        prompts: ResolvedPrompts,
        keyframes: Collection[int],
        on_interval: Callable[[IntervalFlows], None] = lambda _: None,
    ) -> None:
        self._clip, self._factory, self._region = clip, factory, prompts.region
        self._on_interval = on_interval
        self.selector = PromptKeyframeSelector(
            factory.create_keyframe_selector(), {*prompts.frames, *keyframes}
        )

    def propagate_backward(self, propagator: ClipPropagator, first_frame: int) -> None:
        def read_features(first: int, last: int) -> list[Features]:
            indices = self._clip.frame_indices
            chunk = self._clip.select_frames((indices >= first) & (indices <= last))
            return [features for _, features in self.iter_keyframes(chunk)]

        propagator.backward_pass.propagate_labels(read_features, first_frame, self.selector.frame_indices)

    def iter_keyframes(self, clip: SourceClip) -> Generator[tuple[IntervalFlows, Features]]:
        detector = self._factory.create_slot_detector(self._clip)
        keyframes = iter_keyframes(
            clip, self._factory, self._region, self.selector, detector, StoredFrameDetector()
        )
        with closing(keyframes):
            for interval, features in keyframes:
                self._on_interval(interval)
                yield interval, features
