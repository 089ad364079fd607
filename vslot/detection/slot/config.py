"""Tuned parameters of the slot detector. Does not import torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AffinityConfig:
    inverse_temperature: float = 40.0  # of the softmax over candidate patches
    no_match_cosine: float = 0.5  # a patch whose best score is lower has just appeared
    distance_penalty_cosine: float = 0.035  # per unit of log squared distance from the flow's prediction
    flow_tolerance_patches: float = 1.5
    flow_tolerance_patches_per_second_squared: float = 10.0
    max_match_count: int | None = None  # the softmax covers only this many best candidates


@dataclass(frozen=True)
class ZoomConfig:
    patch_budget_fraction: float = 0.25  # of the full frame's patch count; higher is finer and slower
    min_patch_count: int = 200  # the head is unreliable on smaller images
    # Few, because CPU kernels are compiled and cached per shape.
    aspect_ratios: tuple[float, ...] = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8)
    min_magnification: float = 1.2  # lower adds no detail
    max_magnification: float = 2.0  # higher loses the context
    min_foreground_logit: float = 1.4  # for a patch to influence the crop's position
    min_attention_fraction: float = 0.25  # of the main component's; a weaker one may be outside the crop
    crop_weight: float = 0.6  # in the fused maps
    feather_patches: float = 1.5
    crop_bias_logits: float = 0.3  # the crop detects thin parts that the full frame misses


@dataclass(frozen=True)
class SlotDetectorConfig:
    affinity: AffinityConfig = AffinityConfig()
    zoom: ZoomConfig = ZoomConfig()
    same_object_cosine: float = 0.5  # of two instance embeddings, as the head was trained
    slots_per_object: float = 2.0  # with fewer, slots are added, because the seeds favor large objects
