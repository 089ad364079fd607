"""What a session saves after each window, and the checks that a saved state must pass."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from vslot.checkpoint import decode_checkpoint, encode_checkpoint
from vslot.detection.foreground.detector import ForegroundState
from vslot.detection.keyframe_detector import DetectorState
from vslot.errors import VslotError
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.stream_prompts import PromptState
from vslot.tracking.fusion import TrackFusion
from vslot.tracking.trackers import Tracker
from vslot.types import Detections

# These are specific to a machine, so they may differ on resume.
UNCHECKED_SETTINGS = ("model", "ignore_mask", "prompts", "device")


@dataclass
class SessionState:
    """The state of a session after the last result that it returned."""

    settings: dict[str, Any]
    tracker: Tracker
    fusion: TrackFusion
    foreground_state: ForegroundState | None = None
    detector_state: DetectorState = field(default_factory=dict)
    has_large_motion: bool = False
    history: list[Detections] = field(default_factory=list)  # of the most recent keyframes
    start_frame: int | None = None  # the default frame of prompts
    time_origin: float | None = None  # the time from which `fps` samples pushed frames
    last_ids: np.ndarray | None = None  # track ids of the detections in `history[-1]`
    last_scores: dict[int, float] = field(default_factory=dict)
    frame_shape: tuple[int, ...] | None = None
    prompt_state: PromptState | None = None

    def encode(self) -> bytes:
        return encode_checkpoint(self, type(self.tracker).__module__)


def load_session_state(
    checkpoint: bytes | None, factory: PipelineFactory, max_track_count: int | None, refine_offline: bool
) -> SessionState:
    """Return the state in `checkpoint`, or the initial state without one."""
    settings = {
        name: value for name, value in asdict(factory.settings).items() if name not in UNCHECKED_SETTINGS
    }
    settings["prompts"] = factory.prompts and factory.prompts.digest
    tracker = factory.create_tracker(max_track_count)
    if checkpoint is None:
        return SessionState(settings, tracker, factory.create_fusion(max_track_count, refine_offline))
    state = decode_checkpoint(checkpoint, type(tracker).__module__)
    if changed := [name for name, value in settings.items() if state.settings.get(name) != value]:
        raise VslotError(f"state: was saved with different settings: {', '.join(changed)}")
    return state
