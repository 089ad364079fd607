"""Builds the pipeline components from the settings, so that no stage depends on the choice of another."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from vslot.backbone.cache import ClipCache, FeatureCache
from vslot.config.settings import Settings
from vslot.detection.foreground.detector import ForegroundDetector, ForegroundState
from vslot.detection.foreground.sampling import FrameSource
from vslot.detection.foreground.tiles import Network
from vslot.detection.frame_detector import FrameDetector, StoredFrameDetector
from vslot.detection.holding import HoldingConfig, HoldingDetector
from vslot.detection.keyframe_detector import KeyframeDetector, StoredDetector
from vslot.detection.slot.config import SlotDetectorConfig
from vslot.errors import VslotError
from vslot.motion.keyframe_selectors import AdaptiveKeyframeSelector, FixedKeyframeSelector
from vslot.motion.keyframes import KeyframeSelector, compute_backbone_size
from vslot.pipeline.window_policy import WindowPolicy
from vslot.prompts.parsing import read_prompts
from vslot.prompts.propagation.config import PropagationConfig
from vslot.prompts.resolution import ResolvedPrompts
from vslot.prompts.selection import SelectionConfig, TrackSelector
from vslot.resizing import resize_image
from vslot.sam.config import SamConfig
from vslot.storage.model_card import get_model_directory
from vslot.tracking.blob_tracker import BlobTracker
from vslot.tracking.config import SlotTrackerConfig
from vslot.tracking.fusion import TrackFusion
from vslot.tracking.ids import IdAllocator
from vslot.tracking.merging_tracker import MergingTracker
from vslot.tracking.trackers import HungarianTracker, SeedOrderTracker, Tracker
from vslot.types import PATCH_SIZE, Frame, Window
from vslot.video import SourceClip
from vslot.video.region import Region

if TYPE_CHECKING:
    from vslot.backbone.extractor import FeatureExtractor
    from vslot.detection.slot.encoders import Encoder
    from vslot.prompts.propagation.clip_propagator import ClipPropagator
    from vslot.sam.network import Sam2Network
    from vslot.slots.dtst import Dtst

FIRST_PASS_SCORE_FACTOR = 0.3  # offline refinement can drop a blob track, but not add one


class PipelineFactory:
    """Owns the networks, so that clips can share them. They load on first use."""

    def __init__(
        self,
        settings: Settings,
        use_cache: bool = True,
        *,
        detector_config: SlotDetectorConfig | None = None,
        tracker_config: SlotTrackerConfig | None = None,
    ) -> None:
        self.settings, self._use_cache = settings, use_cache
        self.prompts = read_prompts(settings) if settings.has_prompts else None
        self.selection_config, self.propagation_config = SelectionConfig(), PropagationConfig()
        self.sam_config = SamConfig()
        self._detector_config = detector_config or SlotDetectorConfig()
        self._tracker_config = tracker_config or SlotTrackerConfig(min_track_score=settings.min_score)
        self.memory_seconds = math.inf if settings.objects else settings.memory
        self.window_policy = WindowPolicy(settings.delay)
        self._with_head = settings.keys == "head"
        self._foreground_only = self._with_head and not settings.all_slots
        self.selects_objects = self._foreground_only and settings.tracker == "merger"
        self.has_background = self._foreground_only or settings.objects is not None

    def create_keyframe_selector(self) -> KeyframeSelector:
        """Skip predictable keyframes only up to the default rate, since a higher one requests quality."""
        rate = self.settings.key_rate
        return AdaptiveKeyframeSelector(
            rate, self.window_policy.stage_latency_seconds, skip_predictable=rate <= Settings.key_rate
        )

    def create_detector(self, clip: SourceClip | None) -> KeyframeDetector:
        settings, detector = self.settings, self.create_slot_detector(clip)
        if self.selects_objects and 0 < settings.key_rate <= Settings.key_rate and not settings.refines_slots:
            return HoldingDetector(detector, HoldingConfig())
        return detector

    def create_slot_detector(self, clip: SourceClip | None) -> KeyframeDetector:
        from vslot.detection.slot.detector import SlotDetector

        return SlotDetector(
            self.extractor, self.encoder, self.dtst, self._open_cache(clip), self._detector_config
        )

    def create_token_extractor(self, clip: SourceClip) -> Callable[[Frame], np.ndarray]:
        """Return a function from a cropped frame to the tokens that it has as a keyframe, in float32."""
        cache = self._open_cache(clip)

        def extract_tokens(frame: Frame) -> np.ndarray:
            height, width = frame.rgb.shape[:2]
            size = compute_backbone_size(width * clip.pixel_aspect, height, self.settings.size)
            return self.extractor([resize_image(frame.rgb, size)], cache)[0].tokens.astype(np.float32)

        return extract_tokens

    def create_foreground_detector(
        self, clip: SourceClip | None, region: Region, state: ForegroundState | None
    ) -> FrameDetector:
        if not self.selects_objects:
            return StoredFrameDetector()
        source = FrameSource(clip, region) if clip else None
        latency = self.window_policy.stage_latency_seconds
        return ForegroundDetector(self.foreground_network, region, source, latency, state)

    def create_tracker(self, max_track_count: int | None) -> Tracker:
        settings = self.settings
        match settings.tracker:
            case "none":
                return SeedOrderTracker(max_track_count)
            case "hungarian":
                return HungarianTracker(max_track_count)
        return MergingTracker(
            settings.merge_threshold,
            settings.memory,
            max_track_count,
            self._foreground_only,
            self._tracker_config,
        )

    def create_fusion(self, max_track_count: int | None, refine_offline: bool) -> TrackFusion:
        settings = self.settings
        blob_tracker = BlobTracker(self.memory_seconds)
        min_blob_score = settings.min_score * (FIRST_PASS_SCORE_FACTOR if refine_offline else 1)
        return TrackFusion(blob_tracker, IdAllocator(max_track_count), settings.min_score, min_blob_score)

    def create_track_selector(self, region: Region) -> TrackSelector:
        patch_side_pixels = PATCH_SIZE * max(region.width, region.height) / self.settings.size
        return TrackSelector(self.selection_config, patch_side_pixels**2, self.selects_objects)

    def create_propagator(self, prompts: ResolvedPrompts) -> ClipPropagator:
        from vslot.prompts.propagation.clip_propagator import ClipPropagator

        return ClipPropagator(prompts, self.extractor, self.encoder, self.propagation_config)

    def _open_cache(self, clip: SourceClip | None) -> ClipCache | None:
        """Return None without a clip, because live frames cannot be read again."""
        if clip is None or not self._use_cache:
            return None
        return self.extractor.open_cache(clip.digest, self._estimate_keyframe_count(clip))

    def open_sam_cache(self, clip: SourceClip) -> ClipCache | None:
        key = self.sam_network.cache_key | {"clip": clip.digest}
        return (
            FeatureCache().open_clip_cache(key, self._estimate_keyframe_count(clip))
            if self._use_cache
            else None
        )

    def _estimate_keyframe_count(self, clip: SourceClip) -> int:
        return round(clip.count * (min(self.settings.key_rate / clip.rate, 1) or 1))

    @cached_property
    def sam_network(self) -> Sam2Network:
        try:
            from vslot.sam.network import Sam2Network
        except ImportError as error:
            raise VslotError(
                f'--propagator: sam2 needs the extra vslot[sam] ({error}); run pip install ".[sam]"'
            ) from error
        return Sam2Network(self.settings.sam_size, self.settings.device)

    @cached_property
    def extractor(self) -> FeatureExtractor:
        from vslot.backbone.extractor import FeatureExtractor

        return FeatureExtractor(self.settings, self._with_head)

    @cached_property
    def foreground_network(self) -> Network:
        from vslot.detection.foreground.runtime import TorchNetwork

        return TorchNetwork(self.extractor)

    @cached_property
    def encoder(self) -> Encoder:
        from vslot.detection.slot.encoders import HeadEncoder, PlainEncoder, TrainedEncoder
        from vslot.slots.model import SlotModel

        settings, device = self.settings, self.extractor.device
        encoder = HeadEncoder(settings, device) if self._with_head else PlainEncoder(settings, device)
        if settings.model:
            return TrainedEncoder(
                settings, device, encoder, SlotModel.open(get_model_directory(settings)).to(device)
            )
        return encoder

    @cached_property
    def dtst(self) -> Dtst:
        from vslot.slots.dtst import Dtst

        return Dtst.load_pretrained().to(self.extractor.device)


class StoredRunFactory(PipelineFactory):
    """Replays an earlier run's detections. Each call of `read_windows` starts at the first window."""

    def __init__(self, settings: Settings, read_windows: Callable[[], Iterable[Window]]) -> None:
        super().__init__(settings)
        self._read_windows = read_windows

    def create_keyframe_selector(self) -> KeyframeSelector:
        return FixedKeyframeSelector(
            {keyframe.frame for window in self._read_windows() for keyframe in window.detections}
        )

    def create_detector(self, clip: SourceClip | None) -> KeyframeDetector:
        return StoredDetector(keyframe for window in self._read_windows() for keyframe in window.detections)

    def create_foreground_detector(
        self, clip: SourceClip | None, region: Region, state: ForegroundState | None
    ) -> FrameDetector:
        windows = self._read_windows() if self.selects_objects else ()
        return StoredFrameDetector(blobs for window in windows for blobs in window.blobs)
