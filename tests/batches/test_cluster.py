import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from tests.api.test_batch import read_summary
from tests.fakes import write_fake_run
from vslot.batches.cluster import plan_workers
from vslot.video import VideoWriter

pytestmark = pytest.mark.usefixtures("fake_session")

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
GPU, CPU = ("cuda", {"num_gpus": 1, "num_cpus": 2}), ("cpu", {"num_cpus": 2})


@pytest.mark.parametrize(
    ("nodes", "device", "expected"),
    [
        ([{"CPU": 5}, {"CPU": 8, "GPU": 2}, {}], "auto", [GPU] * 2 + [CPU] * 4),
        ([{"CPU": 5}, {"CPU": 8, "GPU": 2}], "cuda", [GPU] * 2),
        ([{"CPU": 8, "GPU": 2}], "cpu", [CPU] * 4),
        ([{"CPU": 1}], "auto", [("cpu", {"num_cpus": 1})]),
        ([{"CPU": 3, "GPU": 2}], "auto", [("cuda", {"num_gpus": 1, "num_cpus": 1})] * 2),
    ],
)
def test_workers_fit_their_nodes(nodes, device, expected):
    assert plan_workers(nodes, device) == expected


def test_missing_ray_gives_a_one_line_error(command, clips, tmp_path, monkeypatch):
    clips("a.mp4")
    monkeypatch.setitem(sys.modules, "ray", None)
    result = command("batch in -o out --ray auto")
    assert result.status == 1
    assert result.err.count("\n") == 1
    assert "[ray]" in result.err
    assert not (tmp_path / "out").exists()


@pytest.fixture
def loopback():
    """An environment in which Ray contacts nothing but 127.0.0.1."""
    with TemporaryDirectory() as home:  # tmp_path is too long for the names of Ray's sockets
        # Without this file, Ray queries the cloud metadata addresses, even with usage statistics disabled.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # any system: no probe of 8.8.8.8 for its own address
        }


@needs_ray
def test_unreachable_address_gives_a_one_line_error(clips, tmp_path, loopback):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        line = [
            sys.executable,
            "-m",
            "vslot",
            "batch",
            clips("a.mp4"),
            "-o",
            tmp_path / "out",
            "--ray",
            address,
        ]
        completed = subprocess.run(line, env=loopback, capture_output=True, text=True)
    assert completed.returncode == 1
    assert completed.stderr.count("\n") == 1
    assert f"cannot join {address}" in completed.stderr


@needs_ray
def test_real_ray_with_a_broken_worker(clips, tmp_path, loopback):
    directory = clips(*(f"{number}.mp4" for number in range(6)))
    line = [sys.executable, "-m", "tests.batches.ray_driver", "batch", directory, "-o", tmp_path / "out"]
    completed = subprocess.run(
        line, cwd=Path(__file__).parents[2], env=loopback | {"BROKEN": "1"}, capture_output=True, text=True
    )
    assert completed.returncode == 0, completed.stderr
    assert "6 clips: 6 done" in completed.stdout, completed.stderr
    assert Path(loopback["HOME"], "broken").is_symlink()


@needs_ray
def test_real_ray_with_workers_killed(clips, square_frames, tmp_path, loopback, contents):
    directory, out = clips("a.mp4", "b/a.mp4"), tmp_path / "out"
    (directory / "bad.mp4").write_text("junk")
    for name, count in (("once.mp4", 40), ("always.mp4", 1)):
        with VideoWriter(directory / name, 96, 64, 10) as video:
            for t, frame in enumerate(np.resize(square_frames, (count, 64, 96, 3))):
                video.write(frame, t / 10)

    line = [sys.executable, "-m", "tests.batches.ray_driver", "batch", directory, "-o", out]
    completed = subprocess.run(
        line, cwd=Path(__file__).parents[2], env=loopback, capture_output=True, text=True
    )
    assert completed.returncode == 1, completed.stderr
    assert "5 clips: 3 done, 0 skipped, 2 failed" in completed.stdout, completed.stderr
    assert read_summary(out, "message")["always.mp4"] == "its workers died"
    started = sorted(Path(loopback["HOME"], "started").read_text().splitlines())
    assert started[-4:] == ["10 new", "10 new", "40 new", "40 resumed"]
    assert started[:-4] in [
        ["1 new"] * crash_count for crash_count in range(3, 7)
    ]  # up to three for each worker
    for name in ("a", "b/a", "once"):
        expected, excluded = (
            write_fake_run(directory / f"{name}.mp4", tmp_path / "alone" / name),
            ("run.json", ".vslot"),
        )
        assert contents(out / name, excluded) == contents(expected.path, excluded)
