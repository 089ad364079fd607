"""Propagates the prompts of one clip, and returns the result of each frame."""

import numpy as np
from scipy.ndimage import mean

from vslot.backbone.extractor import FeatureExtractor
from vslot.detection.keyframe_detector import DetectorState
from vslot.detection.slot.encoders import Encoder
from vslot.masks.composition import compose_results
from vslot.motion.flow import IntervalFlows
from vslot.prompts.propagation.backward_pass import BackwardPass
from vslot.prompts.propagation.config import PropagationConfig
from vslot.prompts.propagation.propagator import MaskPropagator
from vslot.prompts.resolution import ResolvedPrompts
from vslot.types import Detections, Features, Result, Window


class ClipPropagator:
    """Consumes the keyframes in order. Every prompted frame must be one."""

    def __init__(
        self,
        prompts: ResolvedPrompts,
        extractor: FeatureExtractor,
        encoder: Encoder,
        config: PropagationConfig,
    ) -> None:
        self._prompts, self._extractor, self._ids = prompts, extractor, np.array(prompts.ids)
        self._propagator = MaskPropagator(len(prompts.ids) + 1, encoder, extractor.dtype, config)
        self.backward_pass = BackwardPass(prompts, extractor, encoder, config)
        self._previous: Detections | None = None
        self._scores: dict[int, float] = {}  # the latest of each id

    def propagate_interval(self, interval: IntervalFlows, features: Features) -> list[Result]:
        frame, propagator = features.frame, self._propagator
        with self._extractor.inference_context():
            embedding = propagator.embed_keyframe(features)
            label_map, confidence = propagator.propagate(embedding, features.motion.backward_flow)
            label_map[np.isin(label_map, self._prompts.get_unstarted_labels(frame.index - 1))] = 0
            self.backward_pass.draw_labels(frame.index, label_map)
            label_map = propagator.commit_keyframe(
                embedding, label_map, self._prompts.frames.get(frame.index)
            )
        labels = np.unique(label_map[label_map > 0])
        scores = mean(confidence, label_map, labels).tolist()
        self._scores = self._scores | dict(zip(self._ids[labels - 1].tolist(), scores, strict=True))
        keyframe = Detections.from_label_map(frame.index, frame.time, label_map, len(self._ids))
        previous, self._previous = (self._previous, self._ids) if self._previous else None, keyframe
        window = Window([], [keyframe], [self._ids])
        return list(compose_results(window, [interval], previous, self._scores, self._prompts.region, True))

    def state_dict(self) -> DetectorState:
        return {
            "memory_bank": self._propagator.memory_bank,
            "keyframe": self._previous,
            "scores": self._scores,
        }

    def load_state_dict(self, state: DetectorState, features: Features) -> None:
        self._propagator.memory_bank, self._scores = state["memory_bank"], state["scores"]
        self._previous = keyframe = state["keyframe"]
        with self._extractor.inference_context():
            self._propagator.commit_keyframe(
                self._propagator.embed_keyframe(features), keyframe.label_map, None
            )
