"""Sets torch's thread count for one thread only.

`torch.set_num_threads` also sets the process default, which a thread adopts permanently at its first use of
torch. If it were 1, even briefly, it would slow down a concurrent job and the host's threads.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_default_lock = threading.Lock()  # held while the process default differs from the host's


def get_thread_count() -> int:
    with _default_lock:
        return torch.get_num_threads()


@contextmanager
def use_thread_count(count: int) -> Iterator[None]:
    previous_count = get_thread_count()
    _set_thread_count(count)
    try:
        yield
    finally:
        _set_thread_count(previous_count)


def _set_thread_count(count: int) -> None:
    if count == get_thread_count():
        return
    # Only a new thread can read the default, and restore it without changing this thread's count.
    with _default_lock, ThreadPoolExecutor(1) as new_thread:
        default_count = new_thread.submit(torch.get_num_threads).result()
        try:
            torch.set_num_threads(count)
        finally:
            new_thread.submit(torch.set_num_threads, default_count).result()
