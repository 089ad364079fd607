"""report.html and a batch's index, opened from disk in headless Chromium."""

import io
import re

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.exports.runs import store_run
from tests.fakes import FakeFactory, write_fake_run
from vslot.video import VideoWriter
from vslot.visualization.frame_clock import FrameClock
from vslot.visualization.palette import get_palette

pytestmark = pytest.mark.usefixtures("fake_session")

NAME = """<img src=x onerror="alert('a')"> & 50% #1?"""
ALL_IMAGES_LOADED = "[...document.images].every(image => image.naturalWidth)"


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or errors.append(sent.url))
    yield page
    page.close()
    assert not errors


def wait_for_video(page):
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    return page.locator("video")


def test_report_shows_tracks_plays_and_seeks(page, square_video, tmp_path):
    source = square_video.rename(tmp_path / f"{NAME}.mp4")
    run = write_fake_run(source, tmp_path / NAME, options={"start": 2, "source_fps": 1})
    page.goto((run.path / "report.html").as_uri())
    assert page.inner_text("h1") == source.name
    assert page.title().startswith(source.name)
    assert page.locator(".track b").all_inner_texts() == ["1", "2", "3", "4"]
    assert "score 0.75 · 8 frames" in page.inner_text("#track-1")
    assert page.evaluate(ALL_IMAGES_LOADED)
    colour = page.locator("#track-3 .colour").evaluate("chip => chip.style.background")
    assert colour == f"rgb{tuple(get_palette()[3].tolist())}"

    video, line = wait_for_video(page), page.locator("#track-3 .timeline")
    whole, seen = line.bounding_box(), line.locator("path").bounding_box()
    assert (seen["x"] - whole["x"], seen["width"]) == pytest.approx([whole["width"] * 3 / 8] * 2, abs=2)
    line.click(position={"x": whole["width"] * 0.6, "y": 5})
    page.wait_for_function("!document.querySelector('video').seeking")
    assert video.evaluate("video => video.currentTime") == pytest.approx(0.6 * 8, abs=0.05)
    line.press("Enter")
    assert video.evaluate("video => video.currentTime") == pytest.approx(3, abs=0.05)

    video.evaluate("video => { video.playbackRate = 8; return video.play() }")
    page.wait_for_function("document.querySelector('video').ended")
    # The square has reached the place that it has in the last frame.
    shown = Image.open(io.BytesIO(video.screenshot()))
    red, green, _ = shown.convert("RGB").resize((96, 64)).getpixel((63, 24))
    assert red > 200
    assert green < 60


def test_report_without_overlay_shows_a_frame_until_one_is_drawn(page, square_video, tmp_path):
    run = write_fake_run(square_video, tmp_path / "run", overlay=False)
    page.goto((run.path / "report.html").as_uri())
    page.wait_for_selector("#still img")
    assert page.is_hidden("video")
    assert "vslot render" in page.inner_text("#still")
    assert page.evaluate(ALL_IMAGES_LOADED)
    vslot.render(run)
    page.reload()
    assert wait_for_video(page).is_visible()
    assert page.is_hidden("#still")


def seek(page, seconds):
    page.evaluate(
        """seconds => new Promise(shown => {
            const video = document.querySelector("video");
            video.requestVideoFrameCallback(shown);
            video.currentTime = seconds;
        })""",
        seconds,
    )


def click_on_red(page, image):
    """Finds the red in what the page shows, as a user would. The rightmost, if it is shown twice."""
    shot = image.screenshot()
    shown = np.array(Image.open(io.BytesIO(shot)).convert("RGB"))
    y, x = np.nonzero((shown[..., 0] > 170) & (shown[..., 1] < 70))
    right = x > x.max() - 100
    image.click(position={"x": float(x[right].mean() + 0.5), "y": float(y[right].mean() + 0.5)})
    return page.input_value("#picked input")


@pytest.mark.parametrize(
    ("aspect", "uneven", "options", "style"),
    [
        (1, False, {}, {}),
        (1.5, False, {"start": 0.35, "fps": 7}, {}),
        (0.5, True, {"start": 0.2}, {"side_by_side": True}),
        (1, True, {"fps": 9, "source_fps": 20}, {}),
    ],
)
def test_a_click_gives_the_point_in_the_source(page, tmp_path, aspect, uneven, options, style):
    times = np.cumsum(np.random.default_rng(0).choice([1, 1, 4], 40) if uneven else np.ones(40)) / 30
    with VideoWriter(tmp_path / "a.mp4", 120, 90, 30, aspect) as video:
        for number, time in enumerate(times):
            rgb = np.full((90, 120, 3), 110, np.uint8)
            rgb[10 + number : 15 + number, 20 + 2 * number : 25 + 2 * number] = 255, 0, 0
            video.write(rgb, time)
    run = write_fake_run(
        tmp_path / "a.mp4", tmp_path / "run", create_mask_factory(lambda _: np.zeros((90, 120))), options
    )
    vslot.render(run, **style)
    page.goto((run.path / "report.html").as_uri())
    video, results = wait_for_video(page), list(run.masks())
    for index in (3, len(results) - 1, 0):
        number = results[index].index
        seek(page, results[index].time - results[0].time + 0.8 / 30)
        x, y, frame = map(int, re.fullmatch(r"--point (\d+),(\d+)@(\d+)", click_on_red(page, video)).groups())
        # H.264 keeps colours at half the size.
        assert frame == number
        assert (x, y) == pytest.approx((22 + 2 * number, 12 + number), abs=1)
        assert video.evaluate("video => video.paused")


def test_a_review_event_seeks_the_video_to_its_frame(page, tmp_path):
    def blinking(t):
        return np.pad(np.ones((9, 9)), 20) * (not 40 < t < 71)

    frames = np.zeros((90, 49, 49, 3), np.uint8)
    run = write_fake_run(
        frames,
        tmp_path / "run",
        create_mask_factory(blinking),
        {"start": 0.5, "fps": 12, "source_fps": 29.97},
    )
    page.goto((run.path / "report.html").as_uri())
    wait_for_video(page)
    numbers = list(run.iter_frame_indices())
    expected = {
        max(n for n in numbers if n <= 40): "1 vanishes",
        min(n for n in numbers if n >= 71): "1 comes back",
    }
    for button, (frame, text) in zip(page.locator("#events button").all(), expected.items(), strict=True):
        assert button.inner_text().split()[1:] == ["frame", str(frame), *text.split()]
        button.click()
        page.wait_for_function(f"document.querySelector('#frame b').textContent == '{frame}'", timeout=5000)
    index = numbers.index(frame)
    for text, step in (("+1 frame", 1), ("+1 frame", 2), ("\N{MINUS SIGN}1 frame", 1)):
        page.get_by_role("button", name=text).click()
        shown = f"document.querySelector('#frame b').textContent == '{numbers[index + step]}'"
        page.wait_for_function(shown, timeout=5000)
    for key, step in (("ArrowRight", 2), ("ArrowLeft", 1), ("ArrowLeft", 0)):
        page.keyboard.press(key)
        page.wait_for_function(f"document.querySelector('#frame b').textContent == '{numbers[index + step]}'")


def test_controls_are_below_the_video_and_saved_edits_are_shown(page, square_video, tmp_path):
    run = write_fake_run(square_video, tmp_path / "run")
    vslot.edit(run, merge=[(2, 3)], drop=[4], label={1: NAME})
    vslot.render(run)
    page.goto((run.path / "report.html").as_uri())
    video = wait_for_video(page)
    assert page.locator(".track b").all_inner_texts() == ["1", "2", "5"]
    assert page.inner_text("#track-1 bdi") == NAME
    assert "6 frames" in page.inner_text("#track-2")
    assert not video.evaluate("video => video.controls")
    box = video.bounding_box()
    assert page.locator("#frame").bounding_box()["y"] >= box["y"] + box["height"]
    page.click("#play")
    page.wait_for_function("document.querySelector('video').ended")


def test_trajectories_and_points_without_an_overlay(page, tmp_path):
    masks = np.zeros((20, 61, 91), np.uint16)
    for t in (*range(5), *range(15, 20)):
        masks[t, 10 + t : 15 + t, 4 * t : 4 * t + 5] = 1
    run = store_run(tmp_path / "run", masks, first=30)
    page.goto((run.path / "report.html").as_uri())
    page.wait_for_selector("#still img")
    assert click_on_red(page, page.locator("#still img")) == "--point 2,12@30"
    path, scene = page.locator("#path-1"), page.locator("#paths image").bounding_box()
    assert path.get_attribute("d").count("M") == 2
    box = path.evaluate("path => path.getBoundingClientRect().toJSON()")
    corners = np.array([[box["left"], box["top"]], [box["right"], box["bottom"]]]) - (scene["x"], scene["y"])
    assert corners * 91 / scene["width"] == pytest.approx(np.array([[2.5, 12.5], [78.5, 31.5]]), abs=0.5)


@pytest.mark.parametrize("seed", range(5))
def test_the_frame_clock_is_exact_and_short_at_a_steady_rate(seed):
    rng, steady, uneven = np.random.default_rng(seed), FrameClock(), FrameClock()
    numbers, times = np.cumsum(rng.integers(1, 4, 300)), np.cumsum(rng.uniform(0.02, 0.06, 300))
    for number, time in zip(numbers.tolist(), times.tolist(), strict=True):
        steady.add(round(number / 29.97, 3), number)
        uneven.add(time, number)
    assert len(steady.knots) == 2
    assert np.abs(np.interp(times, *zip(*uneven.knots, strict=True)) - numbers).max() <= 0.25


def test_index_has_an_image_and_status_per_clip(page, square_video, tmp_path, monkeypatch):
    monkeypatch.setattr("vslot.api.batch.PipelineFactory", lambda *_, **__: FakeFactory())
    (directory := tmp_path / NAME).mkdir()
    square_video.rename(directory / f"{NAME}.mp4")
    for name in ("b <b>&amp;.mp4", "c.mp4"):
        (directory / name).write_text("junk")
    for part in (1, 2):
        vslot.batch(directory, tmp_path / "out", shard=(part, 3))
    page.goto((tmp_path / "out/index.html").as_uri())
    page.wait_for_function(ALL_IMAGES_LOADED)
    completed, failed, pending = page.locator(".clip").all_inner_texts()
    assert page.inner_text("h1") == NAME
    assert page.locator("img").count() == 1
    assert f"{NAME}.mp4" in completed
    assert "done · 5 tracks in 10 frames" in completed
    assert "failed" in failed
    assert "b <b>&amp;.mp4: not a video" in failed
    assert "pending" in pending
    page.click(".clip a")
    assert wait_for_video(page).is_visible()
    assert page.inner_text("h1") == f"{NAME}.mp4"


def create_mask_factory(mask_of):
    factory = FakeFactory()
    factory.window, factory.mask = 1000, lambda frame, _: mask_of(frame.index).astype(np.uint16)
    return factory


def test_size_is_bounded_for_many_intermittent_tracks(tmp_path):
    def draw_intermittent_tracks(t):
        return (np.arange(300, 700) * (np.arange(400) >= t) * (t % 4 == 0)).reshape(20, 20)

    frames = np.zeros((201, 20, 20, 3), np.uint8)
    run = write_fake_run(
        frames, tmp_path / "run", create_mask_factory(draw_intermittent_tracks), masks=False, overlay=False
    )
    text = (run.path / "report.html").read_text()
    assert len(run.tracks) == 400
    assert text.count('class="track"') == 200
    assert "200 longest" in text
    assert 'id="track-500"' in text
    assert 'id="track-300"' not in text
    assert len(text) < 1.2e6


def test_empty_scene(square_frames, tmp_path):
    run = write_fake_run(
        square_frames[:1], tmp_path / "run", create_mask_factory(lambda _: np.zeros((64, 96)))
    )
    assert "No objects were found" in (run.path / "report.html").read_text()
