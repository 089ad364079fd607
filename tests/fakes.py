"""A fake pipeline, for tests of the run directory and of fault handling. Use the `fake_session` fixture."""

from itertools import batched
from pathlib import Path

import numpy as np

from vslot.checkpoint import decode_checkpoint, encode_checkpoint
from vslot.config.settings import Settings
from vslot.pipeline.runner import OutputOptions, write_run
from vslot.pipeline.session import Session
from vslot.rle import RunLengthMask
from vslot.tracking.offline.refiner import refine_tracks
from vslot.types import Result, Window
from vslot.video.selection import open_input

WINDOW_FRAME_COUNT = 3


class FakeFactory:
    """Replaces the pipeline factory. Red is id 1. A corner's id counts the windows, to detect lost state."""

    window = WINDOW_FRAME_COUNT

    def __init__(self, fault=None, at=0):
        self.fault, self.at = fault, at  # fault() is called before frame `at`
        self.seen = []

    def mask(self, frame, window):
        mask = (frame.rgb[..., 0] > 170).astype(np.uint16)
        mask[:4, :4] = 2 + window
        return mask

    def begin(self, clip, resumed):
        """Hook that is called once per session."""


class FakeSession:
    has_large_motion = False

    def __init__(self, factory, clip, state):
        self.factory, self.clip, self.timings = factory, clip, {"fake": 0.0}
        self.warnings = []
        factory.begin(clip, state is not None)
        self.first, self.count = decode_checkpoint(state) if state else (0, 0)

    def windows(self):
        factory = self.factory
        for frames in batched(self.clip.frames(self.first), factory.window, strict=False):
            results = []
            for frame in frames:
                if factory.fault and frame.index == factory.at:
                    factory.fault()
                factory.seen.append(frame.index)
                runs = RunLengthMask.encode(factory.mask(frame, self.count))
                scores = {track: 0.75 if track == 1 else 0.25 for track in runs.regions.ids.tolist()}
                results.append(Result(frame.index, frame.time, frame.name, runs, scores))
            self.first, self.count = frame.index + 1, self.count + 1
            yield Window(results, [])

    def refine_tracks(self, read_windows):
        return refine_tracks(read_windows, 0, None, 60)

    def state(self):
        return encode_checkpoint((self.first, self.count))


def create_session(factory, clip, state, **options):
    """A real factory still gets the real session."""
    if isinstance(factory, FakeFactory):
        return FakeSession(factory, clip, state)
    return Session(factory=factory, clip=clip, state=state, **options)


def create_fault(error):
    def fault():
        raise error

    return fault


def write_fake_run(source, output, factory=None, options=None, **output_options):
    settings = Settings.resolve(**options or {})
    clip = open_input(source, settings)
    return write_run(clip, Path(output), settings, factory or FakeFactory(), OutputOptions(**output_options))
