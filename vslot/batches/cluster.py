"""Distribute the clips of a batch over a Ray cluster with a shared file system."""

import logging
import re
import socket
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from vslot.batches.dispatch import Dispatcher
from vslot.batches.segmenter import Segmenter
from vslot.batches.summary import ClipResult
from vslot.errors import VslotError

CPUS_PER_WORKER = 2  # fewer would use the cores slightly better, but each worker holds a model and frames
CONNECT_TIMEOUT_SECONDS = 20
WORKER_START_TIMEOUT_SECONDS = 120  # how long failed clips wait for a worker that has not started

type Placement = tuple[str, dict[str, int]]  # a worker's device and Ray resource request


def run_on_cluster(address: str, segmenter: Segmenter, tasks: list[ClipResult]) -> Generator[ClipResult]:
    """Yield the results in completion order."""
    if find_spec("ray") is None:
        raise VslotError('--ray: Ray is not installed; it comes with the extra: pip install ".[ray]"')
    if segmenter.device not in ("auto", "cpu", "cuda"):
        raise VslotError(
            f"--device: Ray assigns the devices, so use auto, cpu or cuda, not {segmenter.device}"
        )
    return _connect_and_schedule(address, segmenter, tasks)


def plan_workers(nodes: list[dict[str, float]], device: str) -> list[Placement]:
    """Plan one worker per GPU, then workers on the remaining cores of `nodes`."""
    gpu_workers: list[Placement] = []
    cpu_workers: list[Placement] = []
    for node in nodes:
        cpu_count = int(node.get("CPU", 0))
        gpu_count = 0 if device == "cpu" else int(node.get("GPU", 0))
        worker_cpus = min(CPUS_PER_WORKER, cpu_count // max(gpu_count, 1))
        gpu_workers += [("cuda", {"num_gpus": 1, "num_cpus": worker_cpus})] * gpu_count
        if worker_cpus == CPUS_PER_WORKER or (worker_cpus and not gpu_count):
            cpu_workers += [("cpu", {"num_cpus": worker_cpus})] * (cpu_count // worker_cpus - gpu_count)
    return gpu_workers if device == "cuda" else gpu_workers + cpu_workers


def _connect_and_schedule(
    address: str, segmenter: Segmenter, tasks: list[ClipResult]
) -> Generator[ClipResult]:
    import ray

    with ExitStack() as cleanup:
        if not ray.is_initialized():  # an existing connection stays open
            try:
                if endpoint := re.fullmatch(r"(?:ray://)?([\w.-]+):(\d+)", address):
                    # Ray would retry a wrong address for many minutes.
                    socket.create_connection((endpoint[1], int(endpoint[2])), CONNECT_TIMEOUT_SECONDS).close()
                cleanup.enter_context(ray.init(address, logging_level=logging.ERROR))
            except (OSError, OverflowError, ValueError, RuntimeError) as error:
                raise VslotError(f"--ray: cannot join {address}: {error}") from error
        workers = plan_workers([node["Resources"] for node in ray.nodes() if node["Alive"]], segmenter.device)
        if not workers:
            raise VslotError(f"--ray: {address} has no node for --device {segmenter.device}")
        yield from _schedule_tasks(segmenter, workers[: len(tasks)], tasks)


def _schedule_tasks(
    segmenter: Segmenter, workers: list[Placement], tasks: list[ClipResult]
) -> Generator[ClipResult]:
    """Only started, idle workers get a clip, so no clip waits for a node that is busy with other jobs."""
    import ray

    remote: Any = ray.remote(Segmenter)
    dispatcher = Dispatcher(tasks, len(workers))
    actors: dict[int, Any] = {}
    idle: list[int] = []
    # worker and clip of each call; no clip during startup
    calls: dict[Any, tuple[int, ClipResult | None]] = {}

    def start_worker(worker: int) -> None:
        device, resources = workers[worker]
        actors[worker] = remote.options(**resources).remote(**vars(replace(segmenter, device=device)))
        calls[actors[worker].check_ready.remote()] = worker, None

    def wait_for_results() -> list[ClipResult]:
        """Wait for one call, and return the results that become final."""
        # Stalled: the idle workers have failed on every remaining clip.
        is_stalled = idle and not any(task for _, task in calls.values())
        completed, _ = ray.wait(list(calls), timeout=WORKER_START_TIMEOUT_SECONDS if is_stalled else None)
        if not completed:
            return [
                result for worker, _ in calls.values() for result in dispatcher.handle_start_failure(worker)
            ]
        worker, task = calls.pop(completed[0])
        try:
            result = ray.get(completed[0])
        except ray.exceptions.RayError as error:
            ray.kill(actors[worker])  # an unreachable worker must not keep writing
            if task:
                start_worker(worker)
                return dispatcher.handle_crash(worker, task)
            if calls or idle:
                return dispatcher.handle_start_failure(worker)
            cause = str(error).strip().splitlines()[-1]
            raise VslotError(f"--ray: no worker starts; is vslot on every node? {cause}") from error
        idle.append(worker)
        return dispatcher.handle_result(worker, task, result) if task else []

    for worker in range(len(workers)):
        start_worker(worker)
    remaining_count = len(tasks)
    while remaining_count:
        for worker in idle.copy():
            if task := dispatcher.take_task(worker):
                idle.remove(worker)
                calls[actors[worker].segment.remote(task)] = worker, task
        results = wait_for_results()
        remaining_count -= len(results)
        yield from results
