"""Tuned parameters of the trackers. For slots, positions are fractions of the frame's long side."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AssociationConfig:
    """Slot merging and keyframe-to-keyframe association. Decays apply once per keyframe."""

    similarity_decay: float = 0.9  # higher gives other keyframes more weight in the merge decision
    assignment_decay: float = 0.7  # weight of a slot's earlier tracklet ids against the current one
    vote_decay: float = 0.9  # higher removes longer errors, and reacts later to a real change
    min_iou: float = 0.2  # for a merged group to continue a tracklet


@dataclass(frozen=True)
class CannotLinkConfig:
    """Evidence is a sum of cosine margins over keyframes."""

    max_distinct_cosine: float = 0.35  # a lower mean slot cosine of two objects adds evidence
    min_same_cosine: float = 0.8  # a higher one removes evidence, so that a false split is undone
    conclusive_evidence: float = 0.4  # at which the full penalty applies
    max_evidence: float = 1.0  # higher keeps two objects separate for longer once they are similar
    min_reliable_area_patches: float = 3.0  # a smaller object's embedding is mixed with its neighbors'
    inverse_temperature: float = 15.0  # higher weights the embeddings more, and the transitions less
    penalty_cosine: float = 0.7  # for slots of two distinct objects
    bonus_cosine: float = 0.15  # for slots of one object


@dataclass(frozen=True)
class OcclusionConfig:
    """A slot pair's score is a logit. At 0, a match is as probable as a new object."""

    history_keyframes: int = 6
    history_decay: float = 0.8  # per keyframe
    occluded_area_fraction: float = 0.5  # area loss at which the correction fully overrides the transitions
    velocity_decay: float = 0.7  # per keyframe; higher gives a smoother velocity
    prior_logit: float = 4.5
    appearance_logits_per_cosine: float = 20.0
    neutral_appearance_cosine: float = 0.7
    color_logits_per_distance: float = 5.0
    transition_weight: float = 0.65  # of the log transition probability
    min_transition_probability: float = 0.003
    position_tolerance: float = 0.03
    position_tolerance_per_second: float = 0.15
    velocity_tolerance_per_second: float = 0.1


@dataclass(frozen=True)
class SlotReidentificationConfig:
    min_similarity: float = 0.85  # for a tracklet to continue a lost track
    color_cosine_per_distance: float = 0.5  # DINOv2 features are nearly invariant to color
    proximity_bonus_cosine: float = 0.2  # for reappearing immediately at the last position
    proximity_scale: float = 0.15  # distance over which the bonus falls by a factor of e
    overlap_observation_count: int = 4  # a longer tracklet may share one keyframe with a nearby lost track
    max_free_jump: float = 0.35  # beyond it, a look-alike is more probable, such as one that a pan reveals
    jump_cosine_per_distance: float = 0.7


@dataclass(frozen=True)
class PeerConfig:
    """The evidence from resembling a track that is an object by its own score."""

    bonus_logits: float = 1.3
    cosines: tuple[float, float] = (0.5, 0.75)  # of DINOv2 features, for no bonus and for all of it
    min_area_patches: float = 3.0  # for the whole bonus; a sliver resembles the object that it borders


@dataclass(frozen=True)
class SlotTrackerConfig:
    peers: PeerConfig = PeerConfig()
    association: AssociationConfig = AssociationConfig()
    cannot_link: CannotLinkConfig = CannotLinkConfig()
    occlusion: OcclusionConfig = OcclusionConfig()
    reidentification: SlotReidentificationConfig = SlotReidentificationConfig()
    min_same_scene_cosine: float = 0.85  # of two scene descriptors; lower is a scene cut
    min_visible_area_patches: float = 0.4  # a smaller observation of a track is noise, and gets no id
    min_track_score: float = 0.5  # for confirmation
    sparse_interval_seconds: float = 0.5  # from this keyframe interval on, one observation can confirm
    tentative_timeout_seconds: float = 5.0  # short, because a cluttered scene has hundreds of such tracks


@dataclass(frozen=True)
class MotionConfig:
    """A size is the square root of an object's area."""

    position_sigma_sizes: float = 0.8  # of the predicted position, without any gap
    contact_sigma_sizes: float = 1.3  # wider, because ids may have switched at any time during a contact
    velocity_seconds: float = 1.0  # the correlation time of a velocity
    min_speed_sizes: float = 0.02  # per frame: a resting object may move while it is lost
    heading_log_odds: float = 1.5  # for keeping the direction, without any gap


@dataclass(frozen=True)
class AppearanceConfig:
    """Descriptors are logarithms, so a sigma is a relative change."""

    min_sigma: float = 0.005
    prior_population_sigma: float = 0.12  # between individuals, while few are known
    drift_variance: float = 0.25  # of a mean descriptor, as a fraction of the variance between frames
    correlated_frames: float = 2.0  # that count as one sample
    max_sample_count: int = 30  # from which a mean descriptor has full weight
    weight: float = 0.6  # below 1, because pose and lighting change more than the model expects
    max_log_odds: float = 8.0
    max_single_log_odds: float = 4.5  # while one object is known, since others may be look-alikes


@dataclass(frozen=True)
class BlobTrackerConfig:
    motion: MotionConfig = MotionConfig()
    appearance: AppearanceConfig = AppearanceConfig()
    lookahead_frames: int = 12
    min_tracklet_frames: int = 3
    min_established_frames: int = 10
    min_established_confidence: float = 0.4
    tentative_timeout_seconds: float = 1.0  # for lost tracklets that are not established
    max_lost_track_count: int = 2000
    prior_birth_counts: tuple[float, float] = (0.15, 1.0)  # in the interior, and at the border
    prior_frame_count: int = 50
    exit_return_probability: float = 0.15  # while no other object has entered the view
    same_slot_log_odds: float = 1.0  # for the tracklet that a blob's slot had, against another
    continuation_log_odds: float = 6.5  # for any tracklet against a new one, if the blob's slot had one
    new_tracklet_log_odds: float = -1.0  # online, a link with lower log odds starts a new tracklet instead
    max_contact_distance_sizes: float = 4.0  # within which two touching objects may exchange their ids
    first_pass_log_odds: float = 0.7  # offline, for a link that the online tracker made
    # Each round of offline linking fixes the links whose log odds exceed all alternatives by this much.
    link_margins: tuple[float, ...] = (14, 12, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0.5, 0.1, 0)
    min_daughter_frames: int = 5
    max_daughter_size_ratio: float = 1.45
