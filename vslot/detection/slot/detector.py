"""The slot detector: backbone features, an encoder, then seeds and Slot Attention."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from vslot.backbone.cache import ClipCache
from vslot.backbone.extractor import FeatureExtractor
from vslot.config.settings import MAX_SLOT_COUNT
from vslot.detection.keyframe_detector import DetectorState
from vslot.detection.slot.config import SlotDetectorConfig
from vslot.detection.slot.descriptors import describe_slots
from vslot.detection.slot.encoders import Encoder, Encoding
from vslot.detection.slot.zoom import refine_with_zoom
from vslot.motion.flow import IntervalFlows, compute_motion_cues
from vslot.motion.keyframes import KeyframeInterval
from vslot.slots.attention import get_active_mask
from vslot.slots.binding import bind_slots
from vslot.slots.dtst import DTST_RADIUS_KEYFRAMES, DTST_WINDOW_KEYFRAMES, Dtst
from vslot.slots.merger import l2_normalize
from vslot.slots.patches import PatchSet, compute_label_map
from vslot.types import Detections, Features, HeadMaps, Slots


@dataclass(frozen=True)
class BoundFeatures(Features):
    """The features of a keyframe whose slots were computed with the rest of its batch."""

    encoding: Encoding
    slots: Tensor


class SlotDetector:
    """A keyframe's slots form a block-diagonal matrix, with one block per patch set."""

    def __init__(
        self,
        extractor: FeatureExtractor,
        encoder: Encoder,
        dtst: Dtst,
        cache: ClipCache | None,
        config: SlotDetectorConfig,
    ) -> None:
        self._extractor, self._encoder, self._dtst, self._cache = extractor, encoder, dtst, cache
        self._settings, self._config = encoder.settings, config
        self.thread_count, self.batch_size = extractor.thread_count, extractor.batch_size
        # The unrefined slots and the times of the most recent keyframes.
        self._slot_history: deque[Tensor] = deque(maxlen=DTST_WINDOW_KEYFRAMES)
        self._times: deque[float] = deque(maxlen=DTST_WINDOW_KEYFRAMES)
        self._pending: deque[tuple[Features, Encoding]] = deque()  # until refinement has its lookahead
        self._previous: tuple[Features, Detections] | None = None  # the last keyframe that was returned
        # The same, as far back as DTST reads.
        self._history: deque[Detections] = deque(maxlen=DTST_WINDOW_KEYFRAMES - 1)

    def extract_features(
        self, intervals: list[KeyframeInterval], flows: list[IntervalFlows]
    ) -> list[Features]:
        outputs = self._extractor([interval.keyframe.rgb for interval in intervals], self._cache)
        batch = [
            Features(interval.keyframe, output.tokens, output.head, compute_motion_cues(interval, flow))
            for interval, flow, output in zip(intervals, flows, outputs, strict=True)
        ]
        if self._settings.zoom:
            guides = [interval.frames[-1].guide for interval in intervals]
            batch = refine_with_zoom(batch, guides, self._run_head, self._config.zoom)
        if len(batch) > 1 and not self._settings.propagates_slots:
            return self._bind_batch(batch, is_clip_start=len(intervals[0].frames) == 1)
        return batch

    def detect_objects(self, features: Features) -> list[Detections]:
        with self._extractor.inference_context():
            count = self._select_slot_count(features)
            if isinstance(features, BoundFeatures) and count is None:
                encoding, slots = features.encoding, features.slots
            else:
                encoding, length = self._encoder.encode(features), len(self._times)
                if count:
                    encoding = replace(encoding, patch_sets=[replace(encoding.patch_sets[0], count=count)])
                history = None
                if length:
                    history = (
                        torch.stack(list(self._slot_history)) if count is None else torch.empty(length, 0, 0)
                    )
                (slots,) = self._bind_slots([encoding], history, [*self._times, features.frame.time])
        self._slot_history.append(slots)
        self._times.append(features.frame.time)
        self._pending.append((features, encoding))
        lookahead = DTST_RADIUS_KEYFRAMES if self._settings.refines_slots else 0
        return [self._emit_oldest()] if len(self._pending) > lookahead else []

    def flush(self) -> Iterator[Detections]:
        while self._pending:
            yield self._emit_oldest()

    def state_dict(self) -> DetectorState:
        return {"history": list(self._history)}

    def load_state_dict(self, state: DetectorState, features: Features) -> None:
        self._history.extend(state["history"])
        with self._extractor.inference_context():
            for keyframe in self._history:
                slots = keyframe.unrefined_slots if self._settings.propagates_slots else keyframe.slots
                self._slot_history.append(self._encoder.to_batch(slots)[0])
                self._times.append(keyframe.time)
        self._previous = features, self._history[-1]

    def _select_slot_count(self, features: Features) -> int | None:
        """Return a multiple of `--slots` if the clip has had more objects than those can hold, or None."""
        settings, head = self._settings, features.head
        if not head or settings.tracker != "merger" or settings.all_slots or settings.propagates_slots:
            return None
        embeddings = l2_normalize(head.embeddings[head.objectness > 0])
        # Each patch counts as the inverse of its object's area.
        object_count = (1 / (embeddings @ embeddings.T > self._config.same_object_cosine).sum(1)).sum()
        count = settings.slots * math.ceil(self._config.slots_per_object * object_count / settings.slots)
        count = max(
            min(count, MAX_SLOT_COUNT, head.objectness.size),
            len(self._history[-1].area) if self._history else 0,
        )
        return count if count > settings.slots else None

    def _run_head(self, images: list[np.ndarray]) -> list[HeadMaps]:
        return [output.head for output in self._extractor(images, self._cache) if output.head]

    def _bind_batch(self, batch: list[Features], is_clip_start: bool) -> list[Features]:
        """Run Slot Attention once for keyframes whose slots do not depend on earlier ones."""
        with self._extractor.inference_context():
            encodings = [self._encoder.encode(features) for features in batch]
            history = None if is_clip_start else torch.empty(0, 0, 0)
            slots = self._bind_slots(encodings, history, [features.frame.time for features in batch])
        return [
            BoundFeatures(**vars(features), encoding=encoding, slots=vectors)
            for features, encoding, vectors in zip(batch, encodings, slots, strict=True)
        ]

    def _bind_slots(
        self, encodings: list[Encoding], history: Tensor | None, times: list[float]
    ) -> list[Tensor]:
        """Return each keyframe's slots. `times` covers `history` [keyframes, K, width] too."""
        blocks = []
        for index, block in enumerate(_get_block_slices(encodings[0].patch_sets)):
            patches = _concatenate_patches([encoding.patch_sets[index] for encoding in encodings])
            block_history = None if history is None else history[None, :, *block]
            dtst = patches.trained_dtst or self._dtst
            blocks.append(bind_slots(patches, block_history, np.array([times]), self._settings, dtst)[0])
        return [torch.block_diag(*keyframe_blocks) for keyframe_blocks in zip(*blocks, strict=True)]

    def _emit_oldest(self) -> Detections:
        """Return the detections of the oldest pending keyframe."""
        index = len(self._slot_history) - len(self._pending)
        features, encoding = self._pending.popleft()
        with self._extractor.inference_context():
            slots = self._build_slots(index, encoding.patch_sets, *features.tokens.shape[:2])
            detections = describe_slots(
                features,
                encoding.objectness,
                slots,
                self._previous,
                self._extractor.dtype,
                self._config.affinity,
            )
        # A thin object shares most of its patches with the background, and would be voted into it.
        same_set = block_diag(*(np.ones((patches.count,) * 2, bool) for patches in encoding.patch_sets))
        detections = replace(detections, affinity=detections.affinity * same_set)
        self._previous = features, detections
        self._history.append(detections)
        return detections

    def _build_slots(self, index: int, patch_sets: list[PatchSet], rows: int, columns: int) -> Slots:
        unrefined = self._slot_history[index]
        vectors = self._refine_slots(index, patch_sets) if self._settings.refines_slots else unrefined
        label_map = compute_label_map(
            patch_sets, [vectors[block][None] for block in _get_block_slices(patch_sets)], rows, columns
        )[0]
        return Slots(vectors, unrefined if self._settings.propagates_slots else unrefined[:0], label_map)

    def _refine_slots(self, index: int, patch_sets: list[PatchSet]) -> Tensor:
        """Return the slots at `index` of the slot history, refined by DTST from both directions."""
        context = slice(max(index - DTST_RADIUS_KEYFRAMES, 0), index + DTST_RADIUS_KEYFRAMES + 1)
        window, times = (
            torch.stack(list(self._slot_history)[context])[None],
            np.array([list(self._times)[context]]),
        )
        refined = []
        for patches, block in zip(patch_sets, _get_block_slices(patch_sets), strict=True):
            dtst = patches.trained_dtst or self._dtst
            slots = dtst(window[..., *block], times)[0, index - context.start]
            refined.append(slots * get_active_mask(self._slot_history[index][block]))
        return torch.block_diag(*refined)


def _concatenate_patches(patch_sets: list[PatchSet]) -> PatchSet:
    """Join the frames of the fields that Slot Attention reads."""
    keys, weight, saliency = map(
        torch.cat, zip(*((x.keys, x.weight, x.saliency) for x in patch_sets), strict=True)
    )
    return replace(patch_sets[0], keys=keys, weight=weight, saliency=saliency)


def _get_block_slices(patch_sets: list[PatchSet]) -> list[tuple[slice, slice]]:
    """Return the row and channel slices of each patch set in the slot matrix."""
    blocks, row, channel = [], 0, 0
    for patches in patch_sets:
        width = patches.keys.shape[-1]
        blocks.append((slice(row, row + patches.count), slice(channel, channel + width)))
        row, channel = row + patches.count, channel + width
    return blocks
