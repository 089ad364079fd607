import random
from collections import Counter
from dataclasses import replace

import pytest

from vslot.batches.dispatch import MAX_ATTEMPT_COUNT, Dispatcher
from vslot.batches.summary import ClipResult


def simulate_batch(behaviors, clips, seed=0):
    """Return each clip's final results and attempt count. Broken workers respond first."""
    rng = random.Random(seed)
    dispatcher = Dispatcher([ClipResult(name, name) for name in clips], len(behaviors))
    final, attempt_counts, busy, finished = [], Counter(), {}, Counter()
    for worker, behavior in enumerate(behaviors):
        if behavior == "absent":
            final += dispatcher.handle_start_failure(worker)
    while True:
        for worker, behavior in enumerate(behaviors):
            if behavior != "absent" and worker not in busy and (task := dispatcher.take_task(worker)):
                busy[worker] = task
        if not busy:
            return final, attempt_counts
        (worker,) = rng.choices(list(busy), [1 if behaviors[worker] == "healthy" else 20 for worker in busy])
        task, behavior = busy.pop(worker), behaviors[worker]
        attempt_counts[task.run] += 1
        if behavior == "crashes" or task.run.startswith("crashing"):
            final += dispatcher.handle_crash(worker, task)
        elif behavior == "fails" or (behavior == "fails later" and finished[worker] == 2):
            final += dispatcher.handle_result(
                worker, task, replace(task, status="failed", message="no weights")
            )
        elif task.run.startswith("bad"):
            final += dispatcher.handle_result(
                worker, task, replace(task, status="failed", message="not a video")
            )
        else:
            finished[worker] += 1
            final += dispatcher.handle_result(worker, task, replace(task, status="done", message=""))


@pytest.mark.parametrize("seed", range(40))
def test_one_healthy_worker_fails_only_corrupt_clips(seed):
    rng = random.Random(seed)
    behaviors = [
        "healthy",
        "fails later",
        *rng.choices(["healthy", "fails", "crashes", "absent"], k=seed % 7),
    ]
    rng.shuffle(behaviors)
    clips = [f"{rng.choice(['good', 'good', 'good', 'bad', 'crashing'])}-{number}" for number in range(30)]
    final, _ = simulate_batch(behaviors, clips, seed)
    assert sorted((clip.run, clip.status) for clip in final) == sorted(
        (name, "done" if name.startswith("good") else "failed") for name in clips
    )


def test_retries_of_a_corrupt_clip_are_bounded():
    final, attempt_counts = simulate_batch(
        ["healthy"] * 20, [*(f"good-{number}" for number in range(400)), "bad"]
    )
    assert attempt_counts["bad"] == MAX_ATTEMPT_COUNT
    assert [clip.message for clip in final if clip.message] == ["not a video"]


def test_a_single_worker_retries_only_after_a_crash():
    final, attempt_counts = simulate_batch(["healthy"], ["bad", "crashing"])
    assert attempt_counts == {"bad": 1, "crashing": 3}
    assert [clip.message for clip in final] == ["not a video", "its workers died"]


def test_a_failed_clip_stops_waiting_for_a_worker_that_never_starts():
    dispatcher = Dispatcher([ClipResult("a", "a")], 2)
    task = dispatcher.take_task(0)
    failed = replace(task, status="failed", message="not a video")
    assert dispatcher.handle_result(0, task, failed) == []
    assert dispatcher.take_task(0) is None
    assert dispatcher.handle_start_failure(1) == [failed]
