"""The motion model. A velocity is an Ornstein-Uhlenbeck process: it persists for a while, and then fades."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vslot.tracking.config import MotionConfig


@dataclass
class Table:
    """Each field is an array with one row per item."""

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(*(column[index] for column in vars(self).values()))

    @classmethod
    def concatenate(cls, *tables: Self) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(table).values() for table in tables), strict=True)))


@dataclass
class Endpoints(Table):
    """The states of tracklets at their last observations, or at their first ones. Times are in frames."""

    steps: np.ndarray  # the position of the frame in the clip
    positions: np.ndarray  # [N, 2] in source pixels, without the camera's offset
    velocities: np.ndarray
    speeds: np.ndarray  # the mean length of a step
    is_at_border: np.ndarray
    descriptors: np.ndarray  # the mean over the frames in which the object touched no other
    descriptor_counts: np.ndarray
    confidences: np.ndarray
    observation_counts: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.exp(self.descriptors[:, 0])

    def has_exited(self, gaps: np.ndarray) -> np.ndarray:
        """Return which objects have left the view, if they are unobserved for `gaps`."""
        return self.is_at_border & (gaps > 2)


@dataclass(frozen=True)
class MotionModel:
    config: MotionConfig
    frame_rate: float
    frame_area: float

    def predict_positions(self, ends: Endpoints, step: int) -> np.ndarray:
        """An object that has left the view is expected where it left."""
        span = self.config.velocity_seconds * self.frame_rate
        horizons = span * -np.expm1((ends.steps - step) / span) * ~ends.has_exited(step - ends.steps)
        return ends.positions + ends.velocities * horizons[:, None]

    def compute_log_density(
        self, ends: Endpoints, starts: Endpoints, is_in_contact: np.ndarray
    ) -> np.ndarray:
        """Return, for each pair, the log density per pixel of the start's position, given both velocities."""
        config, gaps = self.config, starts.steps - ends.steps
        span, is_in_view = config.velocity_seconds * self.frame_rate, ~ends.has_exited(gaps)
        horizons = span * np.tanh(gaps / span / 2)
        travel = (ends.velocities + starts.velocities) * (horizons * is_in_view)[:, None]
        squared_speeds = (
            np.maximum(ends.speeds, starts.speeds) ** 2 + (config.min_speed_sizes * ends.sizes) ** 2
        )
        variances = squared_speeds * (span * (gaps - 2 * horizons) + horizons**2)
        sigmas = np.where(is_in_contact, config.contact_sigma_sizes, config.position_sigma_sizes) * ends.sizes
        variances = np.minimum(variances + sigmas**2, self.frame_area / 9)
        squares = np.square(starts.positions - ends.positions - travel).sum(1) / variances
        alignments = (np.vecdot(ends.velocities, starts.velocities) / squared_speeds).clip(-1.5, 1.5)
        # The velocity of a touching object is uncertain, so it is no evidence.
        heading = config.heading_log_odds * np.exp(-gaps / span) * alignments * (is_in_view & ~is_in_contact)
        return heading - 2.5 * np.log1p(squares / 3) - np.log(2 * np.pi * variances)  # Student's t
