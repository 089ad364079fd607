"""Frames in and out. PyAV and numpy load only when a clip or a writer is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vslot.video.paths import check_path

if TYPE_CHECKING:
    from vslot.video.selection import SourceClip, open_clip
    from vslot.video.writer import VideoWriter

__all__ = ["SourceClip", "VideoWriter", "check_path", "open_clip"]

_LAZY = {"SourceClip": "selection", "open_clip": "selection", "VideoWriter": "writer"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
