"""Time the review page in Chromium, on a synthetic run: an hour of 1080p with 300 tracks, 20 at a time."""

import shutil
import subprocess
import time
from itertools import batched
from pathlib import Path

import click
import cv2
import numpy as np
from playwright.sync_api import Page, sync_playwright

from vslot.config.settings import Settings
from vslot.io.output_directory import open_output_directory
from vslot.pipeline.run_writer import RunWriter
from vslot.pipeline.runner import plan_run
from vslot.review_page.server import serve_review_page
from vslot.rle import RunLengthMask
from vslot.storage import store
from vslot.storage.corrections import get_mask_name
from vslot.storage.run import REVIEW_FILE, RUN_FILE
from vslot.storage.tracks import TrackSummary, compute_frame_rows, to_columns
from vslot.types import VOID_ID, Result
from vslot.video import open_clip

FRAME_COUNT, WINDOW_FRAME_COUNT, EVENT_COUNT = 108_000, 72, 5000
TRACK_GROUPS = list(batched((n for n in range(1, 302) if n != VOID_ID), 20, strict=True))
# Resolves when the frame after a key press is painted.
STEP_SCRIPT = """async (key) => {
  const field = document.getElementById("frame"), before = field.value, start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
  do await new Promise(requestAnimationFrame); while (field.value === before);
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now() - start;
}"""


def write_video(path: Path) -> None:
    """Repeat four seconds of H.264 at 1 Mbit/s."""
    part, command = path.with_name("part.mp4"), ["ffmpeg", "-y", "-v", "error"]
    source = ["-f", "lavfi", "-i", "testsrc2=1920x1080:30:4"]
    subprocess.run([*command, *source, "-preset", "superfast", "-b:v", "1M", part], check=True)
    subprocess.run([*command, "-stream_loop", "899", "-i", part, "-c", "copy", path], check=True)


def write_run(video: Path, path: Path) -> None:
    """All frames of a group of tracks have one mask. The PNG masks are listed in the manifest, but absent."""
    group_length, tracks = FRAME_COUNT // len(TRACK_GROUPS), []
    with open_output_directory(path) as directory:
        writer = RunWriter(directory, plan_run(open_clip(video), path, Settings()), overwrite=False)
        writer.begin()
        for first, ids in zip(range(0, FRAME_COUNT, group_length), TRACK_GROUPS, strict=True):
            mask = np.zeros((1080, 1920), np.uint16)
            for n, track in enumerate(ids):
                cv2.ellipse(mask, (200 + n % 5 * 380, 150 + n // 5 * 260), (90, 40), 9 * n, 0, 360, track, -1)
                tracks.append(TrackSummary(track, first, first + group_length - 1, group_length, 11_000, 1))
            result, packer = (
                Result(0, 0, "", RunLengthMask.encode(mask), dict.fromkeys(ids, 1)),
                store.MaskPacker(),
            )
            for _ in range(WINDOW_FRAME_COUNT):
                packer.add(result)
            masks, rows = packer.to_arrays(), to_columns([compute_frame_rows(result)] * WINDOW_FRAME_COUNT)
            for start in range(first, first + group_length, WINDOW_FRAME_COUNT):
                indices = np.arange(start, start + WINDOW_FRAME_COUNT)
                names = np.frombuffer("\0".join(f"{index:05d}" for index in indices).encode(), np.uint8)
                window = store.serialize_groups(
                    masks=masks | {"index": indices, "time": indices / 30, "names": names},
                    tracks=rows | {"frame": indices.repeat(len(ids))},
                )
                directory.write(store.get_window_name(start // WINDOW_FRAME_COUNT), window)
        directory.record_files((get_mask_name(f"{index:05d}"), "0" * 16) for index in range(FRAME_COUNT))
        frames = np.linspace(0, FRAME_COUNT - 1, EVENT_COUNT, dtype=int)
        events = "".join(f"{n},{n / 30},{TRACK_GROUPS[n // group_length][0]},jump\n" for n in frames)
        directory.write(REVIEW_FILE, f"frame,time,ids,reason\n{events}".encode())
        writer.commit(stored=True, frames=FRAME_COUNT, windows=FRAME_COUNT // WINDOW_FRAME_COUNT)
        writer.complete(tracks, {})


def time_steps(page: Page, key: str) -> str:
    """Press `key` about five times a second."""
    milliseconds = []
    for _ in range(60):
        page.wait_for_timeout(150)
        milliseconds.append(page.evaluate(STEP_SCRIPT, key))
    return f"median {np.median(milliseconds):.0f} ms, maximum {max(milliseconds):.0f} ms"


@click.command(help=f"{__doc__}\n\nThe run is written to DIRECTORY once, and takes 0.9 GB.")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default="build/review-page")
def main(directory: Path) -> None:
    if not (directory / "run" / RUN_FILE).exists():
        directory.mkdir(parents=True, exist_ok=True)
        write_video(directory / "hour.mp4")
        write_run(directory / "hour.mp4", directory / "run")
    with sync_playwright() as playwright, serve_review_page({"hour": directory / "run"}) as url:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(300_000)
        start_time = time.perf_counter()
        page.goto(url)
        page.wait_for_selector("body[aria-busy=false]")
        click.echo(f"Tracks, events and masks: {time.perf_counter() - start_time:.1f} s")
        page.wait_for_selector("#source-status", state="hidden")
        click.echo(f"Images: {time.perf_counter() - start_time:.1f} s")
        start_time = time.perf_counter()
        page.fill("#frame", str(FRAME_COUNT // 2 + 60))
        page.keyboard.press("Enter")
        page.wait_for_selector("#time:text('30:02')")
        click.echo(f"A jump to the middle: {time.perf_counter() - start_time:.1f} s")
        click.echo(f"A step back: {time_steps(page, 'ArrowLeft')}")
        click.echo(f"A step forward: {time_steps(page, 'ArrowRight')}")


if __name__ == "__main__":
    main()
