"""Tuned parameters of redrawing with SAM 2."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SamConfig:
    # A size is the square root of an area, over the frame's long side.
    min_size: float = 1 / 64
    min_blob_size: float = 1 / 12  # blobs are outlined in every frame, which suits small and fast objects
    max_concurrent_track_count: int = 16  # time is proportional to it
    max_segment_keyframes: int = 50  # an automatic track is prompted again after this, which bounds drift
    extension_keyframes: int = 20  # how far propagation may continue beyond an automatic track's ends
    candidate_count: int = 4  # keyframes on which a segment's prompt is tried
    min_agreement_iou: float = 0.3  # with the track's own mask; below it, the segment stays as it is
    max_covered_fraction: float = 0.7  # a segment that larger tracks cover by more is a duplicate
    recent_memory_count: int = 2  # SAM 2 takes up to 6; attention to them is most of an object's time
    chunk_keyframes: int = 8  # per checkpoint; also buffered, to be read in reverse
    mask_size_factor: int = 2  # the resolution of interpolation, relative to that of other masks
