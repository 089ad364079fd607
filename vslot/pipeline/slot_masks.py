"""The masks of a run's slots before merging, for `render --color-by slot`."""

from collections.abc import Generator
from dataclasses import replace

from vslot.pipeline.factory import StoredRunFactory
from vslot.pipeline.session import Session
from vslot.storage.run import Run
from vslot.types import Result
from vslot.video import SourceClip


def compose_slot_masks(run: Run, clip: SourceClip) -> Generator[Result]:
    """Give each stored slot an id. Hungarian matching keeps its color, unless the run has no tracker."""
    tracker = "none" if run.settings.tracker == "none" else "hungarian"
    settings = replace(
        run.settings, tracker=tracker, objects=None, point=None, prompts=None, propagator="builtin"
    )
    return Session(factory=StoredRunFactory(settings, run.read_stored_windows), clip=clip).results()
