"""Compares the appearance descriptors of blobs, with the variation that the clip itself shows."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import eigh

from vslot.tracking.config import AppearanceConfig
from vslot.tracking.motion import Endpoints
from vslot.types import DESCRIPTOR_LENGTH


@dataclass
class AppearanceModel:
    """Probabilistic linear discriminant analysis: descriptors vary between objects, and within each one."""

    config: AppearanceConfig
    scatter: np.ndarray = field(default_factory=lambda: np.zeros((DESCRIPTOR_LENGTH, DESCRIPTOR_LENGTH)))
    sample_count: int = 0

    def add_residuals(self, residuals: np.ndarray) -> None:
        """`residuals` are the descriptors of one frame, minus the means of their tracks."""
        self.scatter = self.scatter + residuals.T @ residuals
        self.sample_count += len(residuals)

    def compute_log_odds(self, first: Endpoints, second: Endpoints, population: Endpoints) -> np.ndarray:
        """Return, for each pair, the log odds that it shows one object and not two of `population`."""
        config, identity = self.config, np.eye(DESCRIPTOR_LENGTH)
        # Parts and shadows have a low confidence, and must not define what the objects are like.
        weights = np.minimum(population.descriptor_counts + 0.1, config.max_sample_count)
        weights *= population.confidences**4 + 1e-6
        weights /= weights.sum()
        mean = weights @ population.descriptors
        deviations = population.descriptors - mean
        prior = (config.prior_population_sigma * weights @ weights) ** 2 * identity
        within = self.scatter / max(self.sample_count, 1) + config.min_sigma**2 * identity
        between, axes = eigh(deviations.T * weights @ deviations + prior, within)

        earlier, later = ((each.descriptors - mean) @ axes for each in (first, second))
        earlier_noise, later_noise = (
            config.drift_variance + config.correlated_frames / (each.descriptor_counts[:, None] + 0.1)
            for each in (first, second)
        )
        gains = between / (between + earlier_noise)
        same = _compute_log_density(later - gains * earlier, gains * earlier_noise + later_noise)
        log_odds = same - _compute_log_density(later, between + later_noise)
        limit = min(config.max_single_log_odds / (weights @ weights) ** 0.5, config.max_log_odds)
        return (config.weight * log_odds).clip(-config.max_log_odds, limit)


def _compute_log_density(residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Student's t up to a constant, whose heavy tails tolerate an object that is bent or partly occluded."""
    squares = (residuals**2 / variances).sum(1)
    return -(np.log(variances).sum(1) + (DESCRIPTOR_LENGTH + 4) * np.log1p(squares / 4)) / 2
