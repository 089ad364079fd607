"""Runs one long job at a time in the background, with progress and cancellation."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from threading import Lock, Thread
from typing import Any

from vslot.errors import VslotError
from vslot.progress import FractionCallback


class JobRunner:
    """Thread-safe. A job is canceled through an exception from its progress callback."""

    def __init__(self) -> None:
        self._lock, self._thread = Lock(), Thread()
        self._clip: int | None = None
        self._status: dict[str, Any] = {}
        self._is_canceled = False

    def start_job(self, clip: int, job: Callable[[FractionCallback], None]) -> None:
        with self._lock:
            if self._status.get("state") == "running":
                raise VslotError("other prompts are being applied; wait for them, or cancel them")
            self._clip, self._status, self._is_canceled = clip, {"state": "running", "fraction": 0}, False
            self._thread = Thread(target=self._run_job, args=[job])
            self._thread.start()

    def get_status(self, clip: int) -> dict[str, Any]:
        """The state is that of the most recent job, if it was for `clip`."""
        return self._status if clip == self._clip else {"state": "none"}

    def cancel_job(self) -> None:
        self._is_canceled = True

    def close(self) -> None:
        self.cancel_job()
        if self._thread.is_alive():
            self._thread.join()

    def _report_progress(self, fraction: float) -> None:
        if self._is_canceled:
            raise CancelledError
        self._status = {"state": "running", "fraction": fraction}

    def _run_job(self, job: Callable[[FractionCallback], None]) -> None:
        try:
            job(self._report_progress)
            self._status = {"state": "done"}
        except CancelledError:
            self._status = {"state": "canceled"}
        except Exception as error:  # the page would otherwise wait forever
            if not isinstance(error, VslotError | OSError):
                logging.getLogger("vslot").exception("the job failed")
            self._status = {"state": "failed", "error": str(error)}
