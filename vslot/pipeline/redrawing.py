"""Redraws the tracks of a finished pass with SAM 2, for `--propagator sam2`."""

import hashlib
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from vslot.errors import VslotError
from vslot.motion.keyframe_selectors import FixedKeyframeSelector
from vslot.motion.keyframes import KeyframeInterval, KeyframeSelector, KeyframeSplitter, compute_backbone_size
from vslot.pipeline.factory import PipelineFactory
from vslot.progress import create_progress_bar, format_count
from vslot.prompts.propagation.keyframe_selector import PromptKeyframeSelector
from vslot.prompts.resolution import resolve_clip_prompts
from vslot.resizing import Size, resize_image
from vslot.sam.composition import (
    Instances,
    create_instances,
    find_duplicates,
    interpolate_id_masks,
    replace_tracks,
)
from vslot.sam.planning import plan_segments
from vslot.sam.propagation import CheckpointStore, SegmentPropagator
from vslot.types import Result, Window
from vslot.video import SourceClip
from vslot.video.region import Region

if TYPE_CHECKING:
    from vslot.sam.network import ImageFeatures


class TrackRedrawer:
    """Each call of `read_windows` starts at the first window, and yields the results to redraw."""

    def __init__(
        self, clip: SourceClip, factory: PipelineFactory, read_windows: Callable[[], Iterable[Window]]
    ) -> None:
        self._clip, self._factory, self._read_windows = clip, factory, read_windows
        self._network, self._config, self._cache = (
            factory.sam_network,
            factory.sam_config,
            factory.open_sam_cache(clip),
        )
        self._region = region = Region(clip.width, clip.height, factory.settings)
        self._size = compute_backbone_size(
            region.width * clip.pixel_aspect, region.height, factory.settings.size
        )
        self._prompts = (
            resolve_clip_prompts(factory.prompts, clip, factory.settings) if factory.prompts else None
        )
        # Not the run's own keyframes, which are sparse wherever blobs explain the motion.
        selector = PromptKeyframeSelector(
            factory.create_keyframe_selector(), self._prompts.frames if self._prompts else ()
        )
        keyframes = [interval.keyframe.index for interval in self._iter_intervals(selector, self._size)]
        long_side = max(region.width, region.height)
        self._plan = plan_segments(read_windows(), keyframes, long_side, self._prompts, self._config)

    def redraw_results(
        self, store: CheckpointStore, warn: Callable[[str], None], progress: bool
    ) -> Generator[Result]:
        """Yield each frame's result. The work that `store` records is not repeated."""
        if skipped_ids := self._plan.skipped_ids:
            warn(
                f"--propagator sam2 skipped {format_count(len(skipped_ids), 'track')}, such as id "
                f"{min(skipped_ids)}; it redraws no small tracks, and at most "
                f"{self._config.max_concurrent_track_count} at a time"
            )
        propagator = SegmentPropagator(self._network, self._plan, self._prompts, store, self._config)
        keyframe_count, mask_count = propagator.count_remaining_steps()
        if progress and mask_count:
            encoder_seconds, mask_seconds = self._network.measure_seconds(
                1 + self._config.recent_memory_count
            )
            duration = tqdm.format_interval(keyframe_count * encoder_seconds + mask_count * mask_seconds)
            work = f"{format_count(mask_count, 'mask')} in {format_count(keyframe_count, 'keyframe')}"
            print(f"SAM 2 will take about {duration} for {work}.", file=sys.stderr, flush=True)
        with create_progress_bar("Redrawing", mask_count, progress, unit="mask") as bar:
            propagator.select_anchors(self._read_features, self._read_id_masks)
            propagator.propagate_masks(self._read_features, bar.update)
        with create_progress_bar("Interpolating", self._clip.count, progress) as bar:
            for result in self._compose_results(propagator):
                yield result
                bar.update()

    def _compose_results(self, propagator: SegmentPropagator) -> Iterator[Result]:
        plan, results, scores = self._plan, self._read_results(), dict(self._plan.first_scores)
        if not plan.segments:
            yield from results
            return
        duplicates = (
            set()
            if self._prompts
            else find_duplicates(propagator.read_logits(), self._config.max_covered_fraction)
        )
        width, height = (side * self._config.mask_size_factor for side in self._size)
        intervals = self._iter_intervals(FixedKeyframeSelector(set(plan.keyframes)), (width, height))
        previous_instances: Instances = {}
        previous_ids = set[int]()
        for position, (interval, logits) in enumerate(zip(intervals, propagator.read_logits(), strict=True)):
            track_logits = {
                plan.segments[index].track_id: logits[index] for index in logits if index not in duplicates
            }
            instances = create_instances(track_logits, (width // 2, height // 2), bool(self._prompts))
            redrawn_ids = propagator.list_redrawn_ids(position)
            for mask in interpolate_id_masks(interval, previous_instances, instances, self._region):
                result = next(results)
                scores |= result.scores
                yield replace_tracks(result, mask, previous_ids | redrawn_ids, scores)
            previous_instances, previous_ids = instances, redrawn_ids

    def _iter_intervals(self, selector: KeyframeSelector, size: Size) -> Iterator[KeyframeInterval]:
        splitter = KeyframeSplitter(selector, size)
        with closing(self._clip.frames()) as frames:
            for frame in frames:
                yield from splitter.push(self._region.crop_frame(frame))
        yield from splitter.flush()

    def _read_results(self) -> Iterator[Result]:
        return (result for window in self._read_windows() for result in window.results)

    def _read_id_masks(self, positions: list[int]) -> Iterator[np.ndarray]:
        frame_indices = {self._plan.keyframes[position] for position in positions}
        results = (result for result in self._read_results() if result.index in frame_indices)
        return (self._region.crop_mask(result.mask) for result in results)

    def _read_features(self, positions: list[int]) -> Iterator[ImageFeatures]:
        """`positions` are ascending. The cache lets every pass share one encoding of a keyframe."""
        frame_indices = [self._plan.keyframes[position] for position in positions]
        selection = self._clip.select_frames(self._clip.frame_indices.searchsorted(frame_indices))
        with closing(selection.frames()) as frames:
            for frame_index in frame_indices:
                if (frame := next(frames, None)) is None or frame.index != frame_index:
                    raise VslotError(f"{self._clip.path}: frame {frame_index} cannot be decoded again")
                rgb = resize_image(self._region.crop_frame(frame).rgb, (self._network.size,) * 2)
                name = hashlib.sha256(rgb.tobytes()).hexdigest()[:32]
                if not (features := self._cache and self._cache.get(name)):
                    features = self._network.encode_image(rgb)
                    if self._cache:
                        self._cache.put(name, features)
                yield features
