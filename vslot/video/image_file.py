"""Common interface of image files with one or more frames."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from vslot.resizing import Size
from vslot.video.intensity import RawFrame

ReadFrame = Callable[[int], RawFrame]

# The exceptions that the parsing libraries raise for a corrupt file.
CORRUPT_FILE_ERRORS = (
    OSError,
    EOFError,
    SyntaxError,
    TypeError,
    ValueError,
    LookupError,
    ArithmeticError,
    AttributeError,
    AssertionError,
    RuntimeError,
    StopIteration,
    struct.error,
)


class ImageFile(ABC):
    """The constructor reads only headers. It raises VslotError or one of CORRUPT_FILE_ERRORS."""

    size: Size  # after orientation is applied
    frame_count = 1
    page_count = 1  # a frame can span several pages, or share one
    times: np.ndarray | None = None  # seconds from the first frame, if the metadata has them
    playback_rate: float | None = None  # a viewer setting, which need not be the recording rate
    expects_times = False  # whether an assumed frame rate needs a warning
    pixel_aspect = 1.0
    is_truncated = False
    warnings: tuple[str, ...] = ()  # about the interpretation of its pages
    companions: tuple[Path, ...] = ()  # the other files of a multi-file recording

    def __init__(self, path: Path) -> None:
        self.path = path
        # Seconds [frame_count] by clock name, in order of preference. Clocks are shared by the files of a
        # series.
        self.timestamps: dict[str, np.ndarray] = {}

    @abstractmethod
    def open(self) -> AbstractContextManager[ReadFrame]:
        """Yield a function that decodes one upright frame by its index."""


def normalize_times(seconds: np.ndarray, frame_count: int) -> np.ndarray | None:
    """Return `seconds` relative to the first, or None unless they are finite and strictly increasing."""
    if frame_count < 2 or len(seconds) != frame_count or not (np.diff(seconds) > 0).all():
        return None
    return seconds - seconds[0] if np.isfinite(seconds).all() else None
