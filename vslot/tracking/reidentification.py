"""Decides whether a tracklet continues a lost track, as the odds of a return against those of a birth."""

from dataclasses import dataclass, field

import numpy as np

from vslot.tracking.appearance import AppearanceModel
from vslot.tracking.config import BlobTrackerConfig
from vslot.tracking.motion import Endpoints, MotionModel


@dataclass
class Reidentifier:
    """Learns how often new objects appear, so ids return in a closed arena and not in a street."""

    config: BlobTrackerConfig
    appearance: AppearanceModel = field(init=False)
    birth_counts: np.ndarray = field(default_factory=lambda: np.zeros(2))  # in the interior, at the border
    frame_count: int = 0

    def __post_init__(self) -> None:
        self.appearance = AppearanceModel(self.config.appearance)

    def add_frame(self, descriptor_residuals: np.ndarray) -> None:
        self.appearance.add_residuals(descriptor_residuals)
        self.frame_count += 1

    def add_births(self, is_at_border: np.ndarray, durations: np.ndarray, confidences: np.ndarray) -> None:
        is_object = self.is_established(durations, confidences)
        self.birth_counts = self.birth_counts + np.bincount(is_at_border[is_object], minlength=2)

    def is_established(self, durations: np.ndarray, confidences: np.ndarray) -> np.ndarray:
        config = self.config
        return (durations >= config.min_established_frames) & (
            confidences > config.min_established_confidence
        )

    def compute_log_odds(
        self,
        ends: Endpoints,
        starts: Endpoints,
        has_slot: np.ndarray,
        population: Endpoints,
        motion: MotionModel,
    ) -> np.ndarray:
        """Return the log odds of each pair. `has_slot` marks the starts whose slot continues any track."""
        config, gaps = self.config, starts.steps - ends.steps
        # The more objects have entered the view, the less likely it is that a certain one returns.
        exit_return_probability = config.exit_return_probability / (1 + self.birth_counts[1]) ** 2
        return_rates = np.where(ends.has_exited(gaps), exit_return_probability, 1) / (gaps + 2)
        reliabilities = (
            np.minimum(ends.observation_counts / config.min_established_frames, 1) * ends.confidences
        )
        birth_counts = (self.birth_counts + config.prior_birth_counts)[starts.is_at_border.astype(int)]
        # The border is a band of one object size.
        birth_areas = np.where(
            starts.is_at_border, 4 * np.sqrt(motion.frame_area) * ends.sizes, motion.frame_area
        )
        birth_densities = birth_counts / (self.frame_count + config.prior_frame_count) / birth_areas
        return (
            np.log(return_rates * reliabilities / birth_densities + 1e-30)
            + motion.compute_log_density(ends, starts, has_slot & (gaps == 1))
            + self.appearance.compute_log_odds(ends, starts, population)
            + config.continuation_log_odds * has_slot
        )
