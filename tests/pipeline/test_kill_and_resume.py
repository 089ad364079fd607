"""`vslot segment` on the real backbone, killed with SIGKILL, and resumed in another process."""

import json
import shlex
import signal
import subprocess
import sys
from itertools import islice, pairwise
from pathlib import Path
from unittest.mock import patch

import cv2
import pytest
from PIL import Image

from tools.swarms import swarm
from vslot.io.output_directory import OutputDirectory
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("shared_networks")

ROOT = Path(__file__).parents[2]
# Its first argument is the name of a file and the count of its writes after which the process is killed.
KILLABLE_CLI = """
import os, signal, sys
from vslot.cli import main
from vslot.io.output_directory import OutputDirectory

kill_name, _, kill_count = sys.argv[1].partition("#")
commit_file, written_names = OutputDirectory.commit_file, []

def commit_and_kill(directory, name, *arguments):
    commit_file(directory, name, *arguments)
    written_names.append(name)
    if name == kill_name and written_names.count(name) == int(kill_count or 1):
        os.kill(os.getpid(), signal.SIGKILL)

OutputDirectory.commit_file = commit_and_kill
main(sys.argv[2:])
"""
AFTER_WINDOW_1 = "store/000002.safetensors"  # stored, but not yet counted in run.json


def write_frames(directory, frames):
    directory.mkdir()
    for index, rgb in enumerate(frames):
        Image.fromarray(rgb).save(directory / f"{index:05d}.png")


def write_demo_source(directory):
    frames = islice(open_clip(ROOT / "assets/demo.mp4").frames(), 48)
    write_frames(directory, (cv2.resize(f.rgb, (320, 180), interpolation=cv2.INTER_AREA) for f in frames))
    return {}


def write_swarm_source(directory):
    """Write the frames, and return a point prompt on one animal."""
    labeled_frames = list(swarm(4, 100, room=160))
    write_frames(directory, (labeled_frame.rgb for labeled_frame in labeled_frames))
    return {"animal": "{},{}@25".format(*labeled_frames[25].centres[2].round().astype(int))}


@pytest.mark.parametrize(
    ("write_source", "options", "kill_points"),
    [
        (write_demo_source, "--delay 0.5", [AFTER_WINDOW_1, "masks/00007.png"]),
        (write_demo_source, "--delay 0.5 --init dtst --tracker hungarian", [AFTER_WINDOW_1]),
        # Killed in the first pass, and while the prompted results replace the automatic ones.
        (
            write_demo_source,
            "--delay 0.5 --point 257,87 --point 60,100@21",
            [AFTER_WINDOW_1, "store/000001.safetensors"],
        ),
        # Killed in the first pass, and while offline refinement rewrites the store.
        (write_swarm_source, "--delay 2 --objects 3", [AFTER_WINDOW_1, "store/000001.safetensors"]),
        (write_swarm_source, "--delay 2 --point {animal}", [AFTER_WINDOW_1]),
    ],
    ids=["default", "dtst", "prompts", "static camera", "static camera with a prompt"],
)
def test_a_killed_run_resumes_to_the_same_files(
    tmp_path, contents, command, write_source, options, kill_points
):
    options = options.format(**write_source(tmp_path / "source")).split()

    def get_arguments(output_name):
        arguments = ["segment", str(tmp_path / "source"), "-o", str(tmp_path / output_name), *options]
        return [*arguments, "--size", "168", "--device", "cpu", "--no-overlay"]

    def read_run(output_name):
        record = json.loads((tmp_path / output_name / "run.json").read_text())
        return record | {"timings": None}, contents(tmp_path / output_name, ("run.json", ".vslot"))

    command(shlex.join(get_arguments("expected")))
    for kill_point in kill_points:
        line = [sys.executable, "-c", KILLABLE_CLI, kill_point, *get_arguments("resumed")]
        process = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
        assert process.returncode == -signal.SIGKILL, process.stderr
    with patch.object(
        OutputDirectory, "commit_file", autospec=True, side_effect=OutputDirectory.commit_file
    ) as commit:
        assert command(shlex.join(get_arguments("resumed"))).status == 0
    names = [call.args[1] for call in commit.call_args_list]
    assert ("store/000000.safetensors", "store/state-1.safetensors") not in pairwise(names)  # no restart
    assert read_run("expected")[0]["tracks"]
    assert read_run("resumed") == read_run("expected")
