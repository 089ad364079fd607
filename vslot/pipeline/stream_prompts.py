"""Applies prompts to the automatic results of a stream, which never revises what it has returned."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from vslot.detection.keyframe_detector import DetectorState
from vslot.motion.flow import IntervalFlows
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.prompting import KeyframeReader
from vslot.prompts.propagation.keyframe_selector import PromptKeyframeSelector
from vslot.prompts.resolution import ResolvedPrompts
from vslot.prompts.selection import TrackSelector
from vslot.types import Features, Result
from vslot.video import SourceClip


@dataclass
class PromptState:
    """The state after the last result."""

    selector: TrackSelector
    propagator_state: DetectorState = field(default_factory=dict)


class StreamPrompter:
    """Propagates every prompt, because the automatic tracks of a keyframe are known only later."""

    def __init__(
        self,
        factory: PipelineFactory,
        prompts: ResolvedPrompts,
        state: PromptState | None,
        warn: Callable[[str], None],
    ) -> None:
        self._factory, self._prompts, self._warn = factory, prompts, warn
        self.state = state or PromptState(factory.create_track_selector(prompts.region))
        self.keyframe_selector = PromptKeyframeSelector(factory.create_keyframe_selector(), prompts.frames)
        self._propagator = factory.create_propagator(prompts)
        self._pending = deque[tuple[Result, DetectorState]]()

    def propagate_backward(self, clip: SourceClip, first_frame: int) -> None:
        """Also forces a keyframe at the start of each chunk, so that both passes have the same keyframes."""
        indices = clip.frame_indices[clip.frame_indices < max(self._prompts.starts.values())]
        chunk_starts = indices[:: self._factory.propagation_config.reverse_chunk_frame_count].tolist()
        reader = KeyframeReader(clip, self._factory, self._prompts, chunk_starts)
        reader.propagate_backward(self._propagator, first_frame)
        self.keyframe_selector = reader.selector

    def resume_at(self, features: Features) -> None:
        self._propagator.load_state_dict(self.state.propagator_state, features)

    def add_keyframe(self, interval: IntervalFlows, features: Features) -> None:
        results = self._propagator.propagate_interval(interval, features)
        self._pending.extend((result, self._propagator.state_dict()) for result in results)

    def apply_prompts(self, automatic: Result) -> Result:
        propagated, self.state.propagator_state = self._pending.popleft()
        self.state.selector.update(self._prompts, automatic, self._warn)
        return self.state.selector.compose_result(self._prompts, automatic, propagated)

    def report_warnings(self) -> None:
        for message in self.state.selector.find_warnings(self._prompts):
            self._warn(message)
