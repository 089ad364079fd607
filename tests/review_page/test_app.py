"""The routes, through Flask's test client."""

import io
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.exports.runs import store_run
from vslot.review_page.app import create_app
from vslot.review_page.jobs import JobRunner
from vslot.review_page.outlines import compute_outlines
from vslot.rle import RunLengthMask

CLIP_URL = "/token/clips/0"


def create_client(run):
    return create_app({"clip": run.path}, None, "token", JobRunner()).test_client()


def post_edit(client, headers=None, **fields):
    body = {"revision": client.get(f"{CLIP_URL}/state").json["revision"]} | fields
    return client.post(
        f"{CLIP_URL}/edit", json=body, headers={"Origin": "http://localhost"} if headers is None else headers
    )


def read_image(client, position):
    return np.array(Image.open(io.BytesIO(client.get(f"{CLIP_URL}/images/{position}").data)), int)


@pytest.mark.parametrize("settings", [{}, {"start": 0.5, "fps": 5}])
def test_frames_are_exact_in_any_order(create_run, settings, monkeypatch):
    monkeypatch.setattr("vslot.review_page.frame_reader.MAX_CACHED_FRAME_COUNT", 4)
    client = create_client(create_run(**settings))
    indices = client.get(f"{CLIP_URL}/metadata").json["frameIndices"]
    assert indices == list(range(5, 30, 2) if settings else range(30))
    for position in (0, 1, 3, 12, 11, 10, 9, 8, 12, len(indices) - 1, 2):
        assert read_image(client, position)[0, 0, 1] == pytest.approx(40 + 5 * indices[position], abs=2)
        assert client.get(f"{CLIP_URL}/outlines/{position}").json["time"] == pytest.approx(
            indices[position] / 10
        )


def test_ignored_pixels_are_never_served(create_run, tmp_path):
    ignored = np.zeros((240, 320), bool)
    ignored[:48] = True
    Image.fromarray(ignored).save(tmp_path / "ignore.png")
    run = create_run(ignore_mask=str(tmp_path / "ignore.png"))
    image = read_image(create_client(run), 20)
    assert (image[:48].max(), image[60, 0, 1]) == (0, pytest.approx(140, abs=2))
    Path(run.settings.ignore_mask).unlink()
    assert "must not be shown" in create_client(run).get(f"{CLIP_URL}/images/20").json["error"]


@pytest.mark.parametrize("seed", range(3))
def test_outlines_enclose_exactly_the_mask_pixels(seed):
    mask = np.random.default_rng(seed).choice([0, 1, 1, 1, 300], (12, 14))
    for outline in compute_outlines(RunLengthMask.encode(mask)):
        crossings = np.zeros((12, 15), int)
        for contour in outline["contours"]:
            points = np.reshape(contour, (-1, 2))
            for (x, y), (next_x, next_y) in zip(points, np.roll(points, -1, 0), strict=True):
                assert x == next_x or y == next_y
                crossings[min(y, next_y) : max(y, next_y), x] += 1
        assert np.array_equal(crossings.cumsum(1)[:, :-1] % 2, mask == outline["id"])


def test_requests_need_the_token_a_loopback_host_and_the_same_origin(tmp_path):
    run = store_run(tmp_path / "run", np.ones((2, 4, 4)))
    client = create_client(run)
    for url in ("/", "/other/", "/other/clips/0/state", "/static/main.js", "/é/clips"):
        assert client.get(url).status_code == 403
    for headers in ({"Host": "localhost.invalid"}, {"Origin": "http://localhost:1"}, {"Origin": "null"}):
        assert client.get(f"{CLIP_URL}/state", headers=headers).status_code == 403
    for headers in ({}, {"Origin": "http://other.invalid"}):
        assert post_edit(client, headers, action="drop", ids=[1]).status_code == 403
    for url in ("/token/static/../app.py", "/token/clips/1/state"):
        assert client.get(url).status_code == 404
    assert not vslot.Run.open(run).edits
    assert client.get(f"{CLIP_URL}/state", headers={"Host": "127.0.0.1:9000"}).status_code == 200


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"action": "drop", "ids": [9]}, 400, "has no track 9"),
        ({"action": "drop", "ids": "1"}, 400, "not a list"),
        ({"action": "split", "ids": [1], "frame": 0}, 400, "nothing to split"),
        ({"action": "label", "ids": [1], "label": "a\nb"}, 400, "printable"),
        ({"action": "paint", "ids": [1]}, 400, "not an edit"),
        ({"action": "drop", "ids": [1], "revision": "outdated"}, 409, "another tab"),
    ],
)
def test_an_invalid_edit_is_not_saved(tmp_path, fields, status, cause):
    run = store_run(tmp_path / "run", np.ones((2, 4, 4)))
    response = post_edit(create_client(run), **fields)
    assert response.status_code == status
    assert cause in response.json["error"]
    assert not (run.path / "edits.json").exists()


def test_painted_tracks_are_shown_and_keep_their_ids(tmp_path):
    run = store_run(tmp_path / "run", np.tile([1, 0], (6, 1, 1)), pngs=True)
    Image.fromarray(np.array([[1, 2]], np.uint8)).save(run.path / "masks/00005.png")
    client = create_client(run)
    tracks = post_edit(client, action="split", ids=[1], frame=3).json["tracks"]
    assert [(track["id"], track["first"], track["last"]) for track in tracks] == [
        (1, 0, 2),
        (2, 5, 5),
        (3, 3, 5),
    ]
    objects = client.get(f"{CLIP_URL}/outlines/5").json["objects"]
    assert {item["id"]: item["box"][0] for item in objects} == {2: 1, 3: 0}


def test_events_are_detected_if_the_table_is_missing(create_run):
    run = create_run()
    expected = create_client(run).get(f"{CLIP_URL}/state").json["events"]
    (run.path / "review.csv").unlink()
    assert create_client(run).get(f"{CLIP_URL}/state").json["events"] == expected != []


def test_a_port_in_use_is_reported(command, tmp_path):
    store_run(tmp_path / "run", np.ones((2, 4, 4)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = command(f"review run --no-browser --port {listener.getsockname()[1]}")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "in use" in result.err


def test_the_command_serves_without_torch_until_interrupted(tmp_path):
    run = store_run(tmp_path / "run", np.ones((2, 4, 4)))
    script = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "sys.modules['torch'] = None; from vslot.cli import main; main()"
    )
    arguments = [sys.executable, "-c", script, "review", run.path, "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[1]
            assert url.startswith("http://127.0.0.1:")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"{url}clips/0/outlines/1") as response:
                assert b'"box":[0,0,4,4]' in response.read()
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("", 0)
