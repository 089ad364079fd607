"""An ordered work queue on a thread pool, with prefetching, parallel map and a background worker."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

MAX_QUEUED_PIXELS = 8_000_000  # about 40 MB of frames and masks
# for per-frame work; more would only contend for the GIL
WORKER_THREAD_COUNT = min(os.process_cpu_count() or 1, 8)
_END_SENTINEL: Any = object()


def get_queue_depth(width: int, height: int) -> int:
    """Return how many frames of this size may be queued between two threads."""
    return min(max(MAX_QUEUED_PIXELS // (width * height), 2), 32)


class WorkQueue[T]:
    """Results are returned in submission order. After a call fails, no later call starts."""

    def __init__(self, threads: int = 1) -> None:
        self._pool = ThreadPoolExecutor(threads, "vslot")
        self._pending: deque[Future[T]] = deque()
        self._error: BaseException | None = None

    def __len__(self) -> int:
        return len(self._pending)

    def put(self, function: Callable[..., T], *args: object) -> None:
        self._pending.append(self._pool.submit(self._call, function, *args))

    def take(self) -> T:
        """Wait for the oldest call, and return its result or raise its exception."""
        return self._pending.popleft().result()

    def close(self, finish: bool = False) -> None:
        """Stop the threads. Pending calls are canceled unless `finish` is set."""
        self._pool.shutdown(cancel_futures=not finish)

    def _call(self, function: Callable[..., T], *args: object) -> T:
        if self._error:
            raise self._error
        try:
            return function(*args)
        except BaseException as error:
            self._error = error
            raise


def prefetch[T](source: Iterable[T], depth: int) -> Generator[T]:
    """Iterate `source` in a thread, at most `depth` items ahead. Exceptions are raised in order."""
    items = iter(source)
    try:
        with closing(WorkQueue[T]()) as queue:
            for _ in range(max(depth, 1)):
                queue.put(next, items, _END_SENTINEL)
            while (item := queue.take()) is not _END_SENTINEL:
                queue.put(next, items, _END_SENTINEL)
                yield item
    finally:
        if isinstance(items, Generator):
            items.close()


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], depth: int = 2 * WORKER_THREAD_COUNT
) -> Generator[R]:
    """Like `map` on a thread pool, with at most `depth` calls ahead."""
    with closing(WorkQueue[R](WORKER_THREAD_COUNT)) as queue:
        for item in items:
            queue.put(function, item)
            if len(queue) > depth:
                yield queue.take()
        while queue:
            yield queue.take()


@contextmanager
def open_worker(depth: int) -> Iterator[Callable[..., None]]:
    """Yield `submit(function, *args)`, which runs the call in a thread and blocks while `depth` are pending.

    If the caller raises, the pending calls still run, so that a finished window is not lost.
    """
    queue = WorkQueue[object]()

    def submit(function: Callable[..., object], *args: object) -> None:
        if len(queue) >= depth:
            queue.take()
        queue.put(function, *args)

    try:
        yield submit
        while queue:
            queue.take()
    finally:
        queue.close(finish=True)
