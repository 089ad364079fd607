"""Tuned parameters of mask propagation. Pixels are those of a label map. Does not import torch."""

from dataclasses import dataclass, field

from vslot.detection.slot.config import AffinityConfig


@dataclass(frozen=True)
class SeedConfig:
    """How a point or a box grows into a mask."""

    iteration_count: int = 3
    seed_weight: float = 0.3  # keeps the slot from drifting to a neighbor
    min_point_cosine: float = 0.42
    min_box_cosine: float = 0.25  # lower, because a box already bounds its object
    min_background_point_cosine: float = 0.6  # higher, because all background patches are similar
    min_detached_cosine: float = 0.7  # somewhere in a component that does not touch the point's component
    threshold_temperature: float = 0.05
    update_margin_cosine: float = 0.08  # a patch updates a slot only if it exceeds the threshold by this
    # Instance embeddings separate foreground objects. On background, only the DINOv2 tokens do.
    foreground_embedding_weight: float = 0.7
    background_embedding_weight: float = 0.4
    boundary_logit: float = -0.7  # objectness at an object boundary
    objectness_tolerance_logits: float = 3.0  # how far a pixel may be below an uncertain seed
    color_weight: float = 0.4
    max_contact_gap_pixels: int = 3


@dataclass(frozen=True)
class PropagationConfig:
    seeds: SeedConfig = SeedConfig()
    matching: AffinityConfig = field(
        default_factory=lambda: AffinityConfig(
            inverse_temperature=20.0, no_match_cosine=0.2, distance_penalty_cosine=0.05, max_match_count=8
        )
    )
    match_prior_weight: float = 0.05  # of all matches, on each side of the objectness boundary
    max_flow_logit: float = 1.5  # the bonus of the label that the flow predicts
    flow_error_scale: float = 20.0  # the color error over which that bonus decays
    color_weight: float = 0.7
    histogram_momentum: float = 0.6  # the weight of earlier frames in a label's histogram
    min_color_probability: float = 1e-3  # bounds the penalty of a rare color
    background_margin_patches: int = 2  # the background histogram covers this margin around the objects
    vote_weight: float = 0.5  # of the instance embeddings
    vote_temperature: float = 0.1
    min_instance_recall: float = 0.93  # a label that the vote reproduces less completely is a part
    min_corrected_fraction: float = 0.1  # a patch that prompts change by more invalidates its memory entries
    max_memory_frame_count: int = 4
    max_component_gap_pixels: int = 15  # between the components of one object
    min_same_instance_cosine: float = 0.4  # between the instance embeddings of two components
    min_histogram_similarity: float = 0.55  # Bhattacharyya coefficient, for an object that reappears
    reverse_chunk_frame_count: int = 96  # frames whose features are buffered, to be processed in reverse
