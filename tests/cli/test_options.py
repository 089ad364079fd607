import subprocess
import sys
from dataclasses import fields

import pytest

import vslot
from tests.fakes import write_fake_run
from vslot.cli import cli
from vslot.cli.options import parse_seconds

pytestmark = pytest.mark.usefixtures("fake_session")


def list_imports(line, directory):
    """Return the exit status and the imported top-level modules of a command line in a new process."""
    args = [sys.executable, "-X", "importtime", "-m", "vslot", *line.split()]
    completed = subprocess.run(args, cwd=directory, capture_output=True, text=True)
    return completed.returncode, {
        row.rpartition("|")[2].strip().split(".")[0] for row in completed.stderr.splitlines()
    }


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "segment --help",
        "segment gone.mp4 -o run",
        "segment . -o run --slots 0",
        "render . --opacity 3",
        "segment . -o run --crop 1,2,3",
        "batch . -o runs --ignore-mask gone.png",
    ],
)
def test_help_and_early_errors_import_nothing_heavy(tmp_path, line):
    status, modules = list_imports(line, tmp_path)
    assert status == (0 if "help" in line else 1)
    assert "click" in modules
    assert not modules & {"numpy", "av", "cv2", "torch"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("render run", 0),
        ("eval run run/masks", 0),
        ("cache", 0),
        ("segment square.mp4 -o run", 1),
        ("segment square.mp4 -o new --crop 90,0,10,10", 1),
        ("extract square.mp4 --ignore-mask run/store/poster.jpg", 1),
        ("saliency square.mp4 -o new --crop 90,0,10,10", 1),
    ],
)
def test_torch_is_not_imported_without_need(square_video, tmp_path, line, expected):
    write_fake_run(square_video, tmp_path / "run")
    status, modules = list_imports(line, tmp_path)
    assert status == expected
    assert "numpy" in modules
    assert "torch" not in modules


def test_every_setting_is_an_option_that_defaults_to_the_preset(command):
    arguments = cli.commands["segment"].make_context("segment", ["in", "-o", "out"]).params
    assert all(arguments[field.name] is None for field in fields(vslot.Settings))
    assert arguments["masks"] is True
    assert arguments["overlay"] is True
    assert arguments["cache"] is True
    assert arguments["overwrite"] is False
    page = command("segment --help").out
    assert (
        page.index("--preset")
        < page.index("Tracking:")
        < page.index("Slots (advanced):")
        < page.index("--alpha")
    )


@pytest.mark.parametrize(("text", "value"), [("90", 90), (".5", 0.5), ("1:30", 90), ("01:02:03.25", 3723.25)])
def test_parse_seconds_accepts_seconds_and_clock_times(text, value):
    assert parse_seconds(text) == value


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment gone.mp4 -o run", "gone.mp4: not found"),
        ("segment empty.mp4 -o run", "empty.mp4: the file is empty"),
        ("segment text.mp4 -o run", "text.mp4: not a video"),
        ("segment square.mp4", "Missing option '-o'"),
        ("segment square.mp4 -o text.mp4", "text.mp4: is a file"),
        ("segment square.mp4 -o text.mp4/run", "text.mp4/run: Not a directory"),
        ("segment square.mp4 -o run --slots 0", "--slots: must be"),
        ("segment square.mp4 -o run --slots many", "--slots"),
        ("segment square.mp4 -o run --preset quick", "--preset"),
        ("segment square.mp4 -o run --start 1:75", "neither seconds nor HH:MM:SS"),
        ("segment square.mp4 -o run --start 0:30", "no frames from 30 s"),
        ("segment square.mp4 -o run --bogus", "--bogus"),
        ("segment square.mp4 -o run --crop 0,0,10", "is not LEFT,TOP,WIDTH,HEIGHT"),
        ("segment square.mp4 -o run --crop=-1,0,10,10", "is not LEFT,TOP,WIDTH,HEIGHT"),
        ("segment square.mp4 -o run --crop 5,5,0,10", "is empty"),
        ("segment square.mp4 -o run --crop 0,1,96,64", "outside the frames, which are 96x64"),
        ("segment square.mp4 -o run --ignore-mask gone.png", "gone.png: not found"),
        ("segment square.mp4 -o run --ignore-mask text.mp4", "text.mp4: the ignore mask is not an image"),
        ("segment square.mp4 -o run --config .", "run.json: not found"),
        ("segment square.mp4 -o run --config square.mp4", "square.mp4: not a run.json"),
        ("batch square.mp4 -o runs", "use segment"),
        ("batch . -o .", "other than the input"),
        ("batch . -o text.mp4", "text.mp4: is a file"),
        ("batch . -o runs --shard 0/2", "from 1 to N"),
        ("batch . -o runs --shard two", "is not I/N"),
        ("extract square.mp4 --no-cache", "not be stored"),
        ("saliency text.mp4 -o maps", "not a video"),
        ("render .", "holds no run"),
        ("render . --ids one", "list of ids"),
        ("track . -o new --size 112", "--size"),
        ("eval gone .", "gone"),
        ("sgement", "No such command"),
    ],
)
def test_errors_are_one_line_and_leave_no_output(command, square_video, tmp_path, line, cause):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("hello")
    before = set(tmp_path.iterdir())
    result = command(line)
    assert result.status in (1, 2)
    assert not result.out
    assert result.err.startswith("Error: ")
    assert result.err.count("\n") == 1
    assert cause in result.err
    assert set(tmp_path.iterdir()) == before


def test_every_public_name_exists():
    assert all(getattr(vslot, name).__name__ == name for name in vslot.__all__)
    assert not hasattr(vslot, "nothing")
