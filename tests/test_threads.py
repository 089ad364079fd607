import threading
from itertools import count

import pytest

from vslot.threads import open_worker, prefetch


def test_order_and_bounded_queue():
    completed = []
    with open_worker(3) as submit:
        for number in range(200):
            submit(completed.append, number)
            assert number - len(completed) < 3
    assert completed == list(range(200))


def test_nothing_runs_after_a_failure():
    completed = []
    with pytest.raises(ZeroDivisionError), open_worker(9) as submit:
        for number in (1, 0, 2):
            submit(lambda divisor: completed.append(1 / divisor), number)
    assert completed == [1]


def test_prefetch_keeps_order_and_runs_in_another_thread():
    items = list(prefetch(((item, threading.get_ident()) for item in [3, None, 0]), 2))
    assert [item for item, _ in items] == [3, None, 0]
    assert threading.get_ident() not in {thread for _, thread in items}


def test_an_exception_arrives_after_the_items_before_it():
    items = prefetch((1 // number for number in (1, -1, 0, 1)), 8)
    assert [next(items), next(items)] == [1, -1]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_prefetch_is_bounded_by_depth_and_stops_when_closed():
    log, queue_is_full = [], threading.Event()

    def iter_infinite():
        try:
            for number in count():
                log.append(number)
                if number == 3:
                    queue_is_full.set()
                yield number
        finally:
            log.append("closed")

    threads, source = threading.active_count(), iter_infinite()
    items = prefetch(source, 3)
    assert next(items) == 0
    assert queue_is_full.wait(60)
    items.close()
    assert log == [0, 1, 2, 3, "closed"]
    assert threading.active_count() <= threads
