"""Starts a Ray on loopback and runs `vslot batch` against it. test_cluster.py sets the environment."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.fakes import FakeFactory, create_session
from vslot import VslotError
from vslot.pipeline import runner

CLIENT = """
import sys, vslot.cli, vslot.api.batch, tests.batches.ray_driver
vslot.api.batch.PipelineFactory = tests.batches.ray_driver.create_factory
vslot.cli.main(sys.argv[1:])
"""


class CrashingFactory(FakeFactory):
    """A clip of 40 frames crashes its first worker after a stored window, and one of 1 frame crashes all."""

    def begin(self, clip, resumed):
        with (Path(os.environ["HOME"]) / "started").open("a") as log:
            print(clip.count, "resumed" if resumed else "new", file=log)
        if clip.count == 1 or (clip.count == 40 and not resumed):
            self.fault, self.at = lambda: os.kill(os.getpid(), signal.SIGKILL), clip.count - 1


def create_factory(settings, use_cache):
    """If BROKEN is set, the first worker that calls this always fails to load its model."""
    runner.Session = create_session  # a Ray worker has no fixtures
    if "BROKEN" in os.environ:
        marker = Path(os.environ["HOME"]) / "broken"
        with suppress(FileExistsError):
            marker.symlink_to(str(os.getpid()))
        if marker.readlink().name == str(os.getpid()):
            raise VslotError("this node has no weights")
    return CrashingFactory()


if __name__ == "__main__":
    import ray

    with ray.init(
        "local",
        num_cpus=4,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=80 << 20,
        _node_ip_address="127.0.0.1",
    ) as cluster:
        address = cluster.address_info["gcs_address"]
        assert address.startswith("127.0.0.1:")
        status = subprocess.run([sys.executable, "-c", CLIENT, *sys.argv[1:], "--ray", address]).returncode
    sys.exit(status)
