"""Frame times from TIFF metadata."""

from contextlib import suppress
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPageSeries

_SECONDS_PER_UNIT = {
    "nanosecond": 1e-9,
    "ns": 1e-9,
    "microsecond": 1e-6,
    "us": 1e-6,
    "µs": 1e-6,
    "millisecond": 1e-3,
    "ms": 1e-3,
    "msec": 1e-3,
    "second": 1.0,
    "sec": 1.0,
    "s": 1.0,
    "minute": 60.0,
    "min": 60.0,
    "hour": 3600.0,
    "hr": 3600.0,
    "h": 3600.0,
    "d": 86400.0,
    "day": 86400.0,
}


def read_series_times(tiff: TiffFile, series: TiffPageSeries, frame_count: int) -> np.ndarray | None:
    """Return each frame's time in seconds: None if the file states none, empty if the unit is unknown."""
    imagej = tiff.imagej_metadata or {}
    # For ImageJ, tifffile falls back to `fps`, which is the playback rate and does not follow `tunit`.
    if "T" in series.coords and series.kind != "imagej":
        default_unit = "ms" if series.kind in ("mmstack", "ndtiff") else "second"  # Micro-Manager's formats
        times, unit = series.coords["T"], series.coord_units.get("T", default_unit)
    elif imagej.get("finterval"):
        times, unit = np.arange(frame_count) * float(imagej["finterval"]), imagej.get("tunit") or "second"
    else:
        return None
    unit = str(unit).lower()
    scale = _SECONDS_PER_UNIT.get(unit) or _SECONDS_PER_UNIT.get(unit.removesuffix("s"))
    return times * scale if scale and times.dtype.kind in "iuf" else np.empty(0)


def read_playback_rate(tiff: TiffFile) -> float | None:
    """Return the rate at which ImageJ animates the stack."""
    rate = (tiff.imagej_metadata or {}).get("fps")
    return float(rate) if isinstance(rate, int | float) and 0 < rate < np.inf else None


def read_ome_timestamps(tiff: TiffFile, frame_count: int) -> dict[str, np.ndarray]:
    """Return the earliest `DeltaT` of each frame in seconds, also where the file holds one time point."""
    planes = []
    with suppress(ElementTree.ParseError):
        planes = ElementTree.fromstring(tiff.ome_metadata or "").findall(".//{*}Plane[@DeltaT]")
    if not planes:
        return {}
    for axis in ("TheT", "TheZ"):  # Z planes are read as frames where there is no time axis
        seconds: dict[int, float] = {}
        with suppress(ValueError, KeyError):
            for plane in planes:
                index = int(plane.get(axis, 0))
                time = float(plane.attrib["DeltaT"]) * _SECONDS_PER_UNIT[plane.get("DeltaTUnit", "s")]
                seconds[index] = min(time, seconds.get(index, time))
            if len(seconds) == frame_count:
                return {"DeltaT": np.array([seconds[index] for index in sorted(seconds)])}
    return {"DeltaT": np.full(frame_count, np.nan)}
