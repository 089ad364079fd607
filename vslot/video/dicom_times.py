"""Frame times from a DICOM header."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DT, TM

from vslot.video.dicom_header import get_frame_attribute

# In order of preference: the functional group that holds the attribute in an enhanced file, and its keyword.
_TIMESTAMP_ATTRIBUTES = (
    ("", "TriggerTime"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("", "FrameReferenceTime"),
    ("FrameContentSequence", "FrameReferenceDateTime"),
    ("FrameContentSequence", "FrameAcquisitionDateTime"),
    ("", "AcquisitionDateTime"),
    ("", "AcquisitionTime"),
)


def read_cine_times(header: Dataset, frame_count: int) -> np.ndarray:
    """Return each frame's time in seconds from the cine module, or an empty array."""
    intervals_ms = np.array(header.get("FrameTimeVector") or [], float, ndmin=1)
    if len(intervals_ms) == frame_count and intervals_ms[1:].all():
        return intervals_ms.cumsum() / 1000
    if header.get("FrameTime"):
        return np.arange(frame_count) * float(header.FrameTime) / 1000
    return np.arange(frame_count) / float(header.CineRate) if header.get("CineRate") else np.empty(0)


def read_timestamps(header: Dataset, frame_count: int) -> dict[str, np.ndarray]:
    """Return seconds [frame_count] for each clock that has a valid value for every frame."""
    timestamps = {}
    for group, keyword in _TIMESTAMP_ATTRIBUTES:
        with suppress(ValueError, TypeError):
            values = (get_frame_attribute(header, index, group, keyword) for index in range(frame_count))
            timestamps[keyword] = np.array([_parse_seconds(header, keyword, value) for value in values])
    return timestamps


def _parse_seconds(header: Dataset, keyword: str, value: str | float | None) -> float:
    if value is None or value == "":
        raise ValueError(f"{keyword} is missing")
    if keyword.endswith("DateTime"):
        parsed: datetime = DT(str(value))
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    if keyword == "AcquisitionTime":
        time = TM(str(value))
        elapsed = timedelta(0, time.second, time.microsecond, minutes=time.minute, hours=time.hour)
        date = header.get("AcquisitionDate")  # needed for a series that passes midnight
        return elapsed.total_seconds() + (_parse_seconds(header, "DateTime", date) if date else 0)
    return float(value) / 1000
