"""Propagates objects backward from their first prompts. Requires a seekable source."""

import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from vslot.backbone.extractor import FeatureExtractor
from vslot.detection.slot.encoders import Encoder
from vslot.prompts.propagation.config import PropagationConfig
from vslot.prompts.propagation.propagator import MaskPropagator
from vslot.prompts.resolution import ResolvedPrompts
from vslot.types import Features

type FeatureReader = Callable[[int, int], list[Features]]  # from one keyframe to another, inclusive


class BackwardPass:
    """Stores its label maps in a temporary file, so that memory does not grow with the clip."""

    def __init__(
        self,
        prompts: ResolvedPrompts,
        extractor: FeatureExtractor,
        encoder: Encoder,
        config: PropagationConfig,
    ) -> None:
        self._prompts, self._extractor, self._config = prompts, extractor, config
        self._propagator = MaskPropagator(len(prompts.ids) + 1, encoder, extractor.dtype, config)
        self._file_ranges: dict[int, tuple[int, int]] = {}  # (offset, length) in the file, by keyframe

    def propagate_labels(
        self, read_features: FeatureReader, first_frame: int, keyframes: Iterable[int]
    ) -> None:
        """Propagate down to `first_frame`. Chunks start at `keyframes`, which may be any known ones."""
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        propagator, prompts, next_features = self._propagator, self._prompts, None
        for features in self._iter_features_reversed(read_features, first_frame, keyframes):
            frame = features.frame.index
            with self._extractor.inference_context():
                embedding = propagator.embed_keyframe(features)
                label_map, _ = propagator.propagate(
                    embedding, (next_features or features).motion.forward_flow
                )
                label_map = propagator.commit_keyframe(embedding, label_map, prompts.frames.get(frame))
            unstarted = label_map * np.isin(label_map, prompts.get_unstarted_labels(frame))
            self._file_ranges[frame] = self._file.tell(), self._file.write(zlib.compress(unstarted.data, 1))
            next_features = features

    def draw_labels(self, frame: int, label_map: np.ndarray) -> None:
        """Draw the objects whose first prompt is after keyframe `frame` into `label_map`."""
        if frame in self._file_ranges:
            offset, length = self._file_ranges[frame]
            self._file.seek(offset)
            labels = np.frombuffer(zlib.decompress(self._file.read(length)), np.uint8).reshape(
                label_map.shape
            )
            np.copyto(label_map, labels, where=labels > 0)

    def _iter_features_reversed(
        self, read_features: FeatureReader, first_frame: int, keyframes: Iterable[int]
    ) -> Iterator[Features]:
        last_frame = max([first_frame, *self._prompts.starts.values()])
        chunk_starts = {
            frame // self._config.reverse_chunk_frame_count: frame
            for frame in sorted(keyframes)
            if first_frame < frame < last_frame
        }
        for stop, start in pairwise(sorted({first_frame, *chunk_starts.values(), last_frame}, reverse=True)):
            # A chunk's first keyframe has no flow, so it is taken from the chunk that ends with it.
            yield from reversed(read_features(start, stop)[int(start > first_frame) :])
