"""Assign clips to workers, and attribute each failure to the clip or the worker."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from vslot.batches.summary import ClipResult

MAX_ATTEMPT_COUNT = 3


class Dispatcher:
    """Workers are identified by index. A restarted worker keeps its index.

    A worker is healthy while its last clip succeeded. A clip fails after MAX_ATTEMPT_COUNT failures on
    healthy workers, or when no worker is left to try it, so a broken worker fails no clip.
    """

    def __init__(self, tasks: Iterable[ClipResult], worker_count: int) -> None:
        self._pending = {task.run: task for task in tasks}
        self._workers = set(range(worker_count))
        self._healthy: set[int] = set()
        self._failure_counts: Counter[str] = Counter()  # by clip, on healthy workers
        self._crash_counts: Counter[tuple[str, int]] = Counter()  # by clip and worker
        self._excluded_workers: dict[str, set[int]] = {}  # by clip: the workers that will not retry it

    def take_task(self, worker: int) -> ClipResult | None:
        """Dequeue the first pending clip that `worker` may attempt."""
        for run in self._pending:
            if worker not in self._excluded_workers.get(run, ()):
                return self._pending.pop(run)
        return None

    def handle_result(self, worker: int, task: ClipResult, result: ClipResult) -> list[ClipResult]:
        """This and the next two handlers return the results that have become final."""
        if result.status == "done":  # a skipped clip is no evidence of health
            self._healthy.add(worker)
        if result.finished:
            return [result]
        self._excluded_workers.setdefault(task.run, set()).add(worker)
        return self._retry(worker, task, result.message)

    def handle_crash(self, worker: int, task: ClipResult) -> list[ClipResult]:
        self._crash_counts[task.run, worker] += 1
        if self._crash_counts[task.run, worker] == MAX_ATTEMPT_COUNT:
            self._excluded_workers.setdefault(task.run, set()).add(worker)
        return self._retry(worker, task, "its workers died")

    def handle_start_failure(self, worker: int) -> list[ClipResult]:
        """Remove a worker that fails to start."""
        self._workers.discard(worker)
        return [self._pending.pop(run) for run in list(self._pending) if self._is_exhausted(run)]

    def _retry(self, worker: int, task: ClipResult, cause: str) -> list[ClipResult]:
        # A healthy worker's error is more likely to describe the clip.
        if worker in self._healthy or not self._failure_counts[task.run]:
            task = replace(task, status="failed", message=cause)
        if worker in self._healthy:
            self._healthy.remove(worker)
            self._failure_counts[task.run] += 1
        if self._failure_counts[task.run] == MAX_ATTEMPT_COUNT or self._is_exhausted(task.run):
            return [task]
        self._pending[task.run] = task  # the retry resumes from the stored windows
        return []

    def _is_exhausted(self, run: str) -> bool:
        return run in self._excluded_workers and self._workers <= self._excluded_workers[run]
