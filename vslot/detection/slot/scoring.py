"""The foreground score, which separates the objects of interest from background clutter."""

import numpy as np
from numpy.typing import ArrayLike

# In objectness logits. A higher threshold rejects more clutter, and more low-contrast objects.
ATTENTION_WEIGHT, MOTION_WEIGHT, FOREGROUND_THRESHOLD = 0.6, 2.0, 3.1
MAX_ATTENTION = 6.0  # in an empty scene, attention concentrates on any small detail


def compute_foreground_logit(objectness: ArrayLike, attention: ArrayLike, motion: ArrayLike) -> np.ndarray:
    """Return a logit that is positive for foreground. The arguments describe a track, or each patch."""
    log_attention = np.log(np.minimum(attention, MAX_ATTENTION) + 0.3)
    return (
        objectness
        + ATTENTION_WEIGHT * log_attention
        + np.multiply(MOTION_WEIGHT, motion)
        - FOREGROUND_THRESHOLD
    )
