"""Maintains a background while the camera is static, and detects blobs against it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from vslot.detection.foreground import blobs, sampling
from vslot.detection.foreground.alignment import Aligner, Alignment, make_thumbnail
from vslot.detection.foreground.background import AlignedSample, BackgroundModel, NetworkInput
from vslot.detection.foreground.decoding import Foreground, decode_foreground
from vslot.detection.foreground.instances import BlobSlots, Instances, find_instances, update_slots
from vslot.detection.foreground.outlines import draw_outlines
from vslot.detection.foreground.sampling import FrameSource, Sample
from vslot.detection.foreground.scale import select_scale
from vslot.detection.foreground.tiles import Network, TiledPredictor
from vslot.detection.frame_detector import MAX_SMALL_SIZE, FrameOutput
from vslot.types import MIN_FRAME_RATE, BlobDetections, Frame
from vslot.video.region import Region

MAX_BUFFER_SECONDS, MAX_BUFFER_FRAMES, MAX_BUFFER_BYTES = (
    3.0,
    96,
    1e9,
)  # of a stream, for its first background
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.1, 5.0
BACKGROUND_TIMEOUT_SECONDS = 1.0  # a background that has not fitted for this long is discarded
VISIBLE_CHANGES = (25, 60)  # the range of the threshold on a change, in gray levels
MAX_TINY_SIZE = 1 / 22  # of the long side
MIN_WHOLE_CONFIDENCE = 0.7
MAX_TILED_SHIFT_PIXELS = 2.0  # at the working scale; static objects are not moved by a smaller shift
MIN_CONTINUITY = 0.5  # with fewer of the slots in place after a change of scene, it is a cut


@dataclass(frozen=True)
class BackgroundRecipe:
    """What a background is computed from. For a file it holds no pixels, so a checkpoint shows no image."""

    indices: list[int]  # source frame numbers
    frames: list[Frame]  # only for a stream, which cannot be read again
    expiry_index: float
    start_time: float
    scale: float
    scale_time: float  # when the scale was selected


@dataclass(frozen=True)
class SceneModel:
    """All that is derived from a `BackgroundRecipe`."""

    aligner: Aligner
    background: BackgroundModel
    predictor: TiledPredictor
    edge_density: float


@dataclass(frozen=True)
class ForegroundState:
    """Immutable, so that each frame's output can refer to the state after that frame."""

    recipe: BackgroundRecipe | None = None
    slots: BlobSlots = field(default_factory=BlobSlots)
    shift: np.ndarray = field(default_factory=lambda: np.zeros(2))  # of the last frame from the background
    camera_offset: np.ndarray = field(default_factory=lambda: np.zeros(2))
    frame_rate: float = MIN_FRAME_RATE
    last_time: float = -math.inf  # of the last frame with detections
    may_be_cut: bool = False  # the scene has changed since then
    retry_time: float = -math.inf  # the earliest time for a new background
    retry_seconds: float = 0.0


class ForegroundDetector:
    """A file is sampled through `source`. A stream waits up to `max_latency_seconds` for a sample."""

    def __init__(
        self,
        network: Network,
        region: Region,
        source: FrameSource | None,
        max_latency_seconds: float,
        state: ForegroundState | None,
    ) -> None:
        self._network, self._region, self._source = network, region, source
        self._max_latency_seconds = min(max_latency_seconds, MAX_BUFFER_SECONDS)
        self._state = state or ForegroundState()
        self._buffer: list[Frame] = []
        self._buffer_aligner: Aligner | None = None
        self._model: SceneModel | None = None
        if recipe := self._state.recipe:
            frames = list(source.read_frames(np.array(recipe.indices))) if source else recipe.frames
            self._build_model(frames, recipe.scale)

    def detect_objects(self, frame: Frame) -> list[FrameOutput]:
        if self._buffer:
            return self._buffer_frame(frame)
        alignment = self._align_frame(frame)
        if alignment is None and frame.time >= self._state.retry_time:
            if self._source is None:
                return self._buffer_frame(frame)
            self._adopt_sample(
                sampling.sample_file(self._source, frame), frame, frame, self._source.clip.rate
            )
            alignment = self._align_frame(frame)
        return [self._process_frame(frame, alignment)]

    def flush(self) -> list[FrameOutput]:
        return self._release_buffer(camera_moved=False)

    def _buffer_frame(self, frame: Frame) -> list[FrameOutput]:
        thumbnail = make_thumbnail(self._region.fill_ignored(frame.rgb))
        if not self._buffer:
            self._buffer_aligner = Aligner(thumbnail)
        elif self._buffer_aligner and not (alignment := self._buffer_aligner.align(thumbnail)).is_valid:
            return self._release_buffer(alignment.camera_moved, is_complete=False) + self.detect_objects(
                frame
            )
        self._buffer.append(frame)
        count, seconds = len(self._buffer), frame.time - self._buffer[0].time
        # A time-lapse has few frames in those seconds, so it waits for more unless the latency is limited.
        is_long = seconds >= self._max_latency_seconds and (
            count >= sampling.MAX_SAMPLE_COUNT or self._max_latency_seconds < MAX_BUFFER_SECONDS
        )
        is_full = count >= min(MAX_BUFFER_FRAMES, MAX_BUFFER_BYTES / frame.rgb.nbytes)
        return self.flush() if is_long or is_full else []

    def _release_buffer(self, camera_moved: bool, is_complete: bool = True) -> list[FrameOutput]:
        frames, self._buffer = self._buffer, []
        if not frames:
            return []
        first, last = frames[0], frames[-1]
        selected = sampling.select_evenly(len(frames), sampling.get_sample_count(first.rgb.shape))
        camera_moved &= last.time - first.time < sampling.MIN_STATIC_SECONDS
        is_usable = not camera_moved and (is_complete or len(frames) >= sampling.MIN_SAMPLE_COUNT)
        sample = Sample([frames[index] for index in selected] if is_usable else [], camera_moved=camera_moved)
        self._adopt_sample(sample, first, last, (len(frames) - 1) / max(last.time - first.time, 1e-9))
        return [self._process_frame(frame, self._align_frame(frame)) for frame in frames]

    def _adopt_sample(self, sample: Sample, first: Frame, last: Frame, frame_rate: float) -> None:
        """Attempts back off exponentially, until a background lasts. None starts before `last` has passed."""
        state = self._state
        delay = MAX_RETRY_SECONDS if sample.camera_moved and state.retry_seconds else state.retry_seconds
        self._state = replace(
            state,
            retry_time=math.nextafter(last.time + (0 if sample.frames else delay), math.inf),
            retry_seconds=min(
                max(2 * delay, 1.0 if sample.camera_moved else MIN_RETRY_SECONDS), MAX_RETRY_SECONDS
            ),
            frame_rate=max(frame_rate, MIN_FRAME_RATE),
        )
        if sample.frames:
            recipe = BackgroundRecipe([], [], sample.expiry_index, first.time, 0.0, last.time)
            self._set_background(recipe, sample.frames, self._build_model(sample.frames, None))
            self._state = replace(
                self._state, shift=np.zeros(2), retry_time=max(self._state.retry_time, first.time + delay)
            )

    def _build_model(self, frames: list[Frame], scale: float | None) -> float:
        """Return the model's scale, which is selected anew if `scale` is None."""
        sample, recipe = (
            AlignedSample([self._region.fill_ignored(frame.rgb) for frame in frames]),
            self._state.recipe,
        )
        scale = scale or select_scale(self._network, sample, recipe.scale if recipe else None)
        background = sample.build_background(scale)
        predictor = TiledPredictor(
            self._network, background.build_input(sample.images[0], sample.alignments[0])
        )
        self._model = SceneModel(sample.aligner, background, predictor, sample.edge_density)
        return scale

    def _set_background(self, recipe: BackgroundRecipe, frames: list[Frame], scale: float) -> None:
        old = self._state.recipe
        recipe = replace(
            recipe, indices=[x.index for x in frames], frames=[] if self._source else frames, scale=scale
        )
        slots = self._state.slots.rescale(scale / old.scale) if old else BlobSlots()
        self._state = replace(self._state, recipe=recipe, slots=slots)

    def _extend_stream_sample(self, frame: Frame, recipe: BackgroundRecipe) -> None:
        frames = sampling.extend_sample(recipe.frames, frame)
        if frames is not recipe.frames:
            age = min(recipe.scale_time - recipe.start_time, sampling.BACKGROUND_SECONDS / 2)
            is_scale_due = frame.time - recipe.scale_time > max(2 * age, 0.5)
            recipe = replace(recipe, scale_time=frame.time) if is_scale_due else recipe
            self._set_background(
                recipe, frames, self._build_model(frames, None if is_scale_due else recipe.scale)
            )

    def _align_frame(self, frame: Frame) -> Alignment | None:
        """Return None if there is no background that fits the frame."""
        recipe = self._state.recipe
        if not recipe or not self._model or frame.index >= recipe.expiry_index:
            return None
        alignment = self._model.aligner.align(make_thumbnail(self._region.fill_ignored(frame.rgb)))
        if not alignment.is_valid:
            self._state = replace(self._state, may_be_cut=True)
        return alignment if alignment.is_valid else None

    def _process_frame(self, frame: Frame, alignment: Alignment | None) -> FrameOutput:
        state, recipe = self._state, self._state.recipe
        if alignment is None or not recipe or not self._model:
            if recipe and frame.time - max(state.last_time, recipe.start_time) > BACKGROUND_TIMEOUT_SECONDS:
                self._state, self._model = replace(state, recipe=None, may_be_cut=True), None
            return FrameOutput(frame, None, False, self._state)
        rgb = self._region.fill_ignored(frame.rgb)
        inputs = self._model.background.build_input(rgb, alignment)
        long_side = max(inputs.activity.shape)
        shift = (alignment.shift - state.shift) * long_side
        is_shifted = np.hypot(*alignment.shift) * long_side > MAX_TILED_SHIFT_PIXELS
        foreground = decode_foreground(self._model.predictor.predict(inputs, is_shifted), inputs)

        instances = find_instances(foreground, state.slots, shift, state.frame_rate)
        is_cut = state.may_be_cut and instances.continuity < MIN_CONTINUITY
        slots = BlobSlots() if is_cut else state.slots
        if is_cut:
            instances = find_instances(foreground, slots, shift, state.frame_rate)
        confidences = blobs.get_peak_values(
            foreground.peaks.confidences, instances, blobs.OCCLUDED_CONFIDENCE
        )
        slots = update_slots(slots, instances, confidences)

        factors = np.divide(rgb.shape[1::-1], inputs.activity.shape[::-1])
        camera_offset = state.camera_offset + instances.camera_shift * factors
        detections = BlobDetections(
            frame_index=frame.index,
            mask=draw_outlines(foreground, instances.labels, rgb),
            camera_offset=camera_offset.astype(np.float32),
            is_cut=is_cut,
            edge_density=self._model.edge_density,
            centroids=((instances.regions.centroids + 0.5) * factors - 0.5).astype(np.float32),
            descriptors=blobs.compute_descriptors(instances.regions, recipe.scale, alignment.gains),
            confidences=confidences,
            changes=blobs.compute_mean_changes(foreground, instances),
            cell_probabilities=blobs.get_peak_values(foreground.peaks.cell_probabilities, instances, 0),
            is_touching=instances.is_touching,
            previous=instances.previous.astype(np.int32),
        )
        has_lasted = frame.time - recipe.start_time >= sampling.MIN_STATIC_SECONDS / 2
        self._state = replace(
            state,
            slots=slots,
            shift=alignment.shift,
            camera_offset=camera_offset,
            last_time=frame.time,
            may_be_cut=False,
            retry_seconds=0.0 if has_lasted else state.retry_seconds,
        )
        if self._source is None:
            self._extend_stream_sample(frame, recipe)
        explains_change = _explains_change(inputs, foreground, instances, slots.confidences)
        return FrameOutput(frame, detections, explains_change and not state.may_be_cut, self._state)


def _explains_change(
    inputs: NetworkInput, foreground: Foreground, instances: Instances, confidences: np.ndarray
) -> bool:
    """Return whether what differs from the background is mostly instances that need no keyframes.

    Those are too small for the object head, or confident: the network divides an object that it is unsure of.
    """
    long_side, areas = max(inputs.activity.shape), instances.regions.areas
    max_sizes = long_side * np.where(confidences > MIN_WHOLE_CONFIDENCE, MAX_SMALL_SIZE, MAX_TINY_SIZE)
    is_explained = np.append(areas < max_sizes**2, False)[instances.labels]
    # Beside small objects of high contrast, a much fainter change is a shadow or a change of light.
    contrast = np.median(foreground.changes[is_explained]) if is_explained.any() else 0
    threshold = np.clip(contrast / 2, *VISIBLE_CHANGES)
    is_changed, tolerance = foreground.changes > threshold, (MAX_TINY_SIZE * long_side) ** 2
    explained_area = np.count_nonzero(is_explained & is_changed)
    # Shadows and ghosts change up to a few times the area of their objects.
    return bool(
        np.count_nonzero(~is_explained & is_changed) < tolerance + explained_area / 2
        and np.count_nonzero(inputs.change > int(threshold)) < tolerance + 4 * explained_area
    )
