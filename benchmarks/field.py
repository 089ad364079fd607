"""Run the whole segment command on each clip with true tracks, with a cold cache, and score and time it."""

import csv
import json
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import click
import cv2
import numpy as np

import vslot
from benchmarks.contact_sheet import ContactSheet
from benchmarks.perturbations import PERTURBATIONS, write_perturbed_clip
from vslot.evaluation.ground_truth_tracks import (
    GroundTruthTracks,
    find_ground_truth_tables,
    read_ground_truth_tracks,
)
from vslot.video import open_clip

VIDEO = "video.mp4"
COLUMNS = (
    *("IDF1", "recall", "precision", "switches", "ids", "objects"),
    *("listed", "entries", "seconds", "frames/s", "clip's rate"),
)
MAX_EVENT_OFFSET_SECONDS = 0.5  # seconds between a switch and the entry of review.csv that lists it
SPARE_ENTRIES = ENTRIES_PER_SWITCH = 5  # that a clip may have


def format_option(assignment: str) -> str:
    """size=448 becomes --size=448, and a switch is written name=true or name=false."""
    name, equals, value = assignment.partition("=")
    if not equals:
        raise click.UsageError(f"{assignment}: a setting is written name=value")
    name = name.replace("_", "-")
    return {"true": f"--{name}", "false": f"--no-{name}"}.get(value.lower(), f"--{name}={value}")


def time_segment(video: Path, run: Path, options: list[str]) -> float:
    """The seconds that a user waits, from the start of Python to the last file."""
    line = [sys.executable, "-m", "vslot", "segment", str(video), "-o", str(run), "--overwrite", *options]
    with TemporaryDirectory() as cache:
        started = time.perf_counter()
        done = subprocess.run(line, env=os.environ | {"VSLOT_CACHE": cache}, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    if done.returncode:
        raise click.ClickException(f"{video}: {done.stderr.strip()}")
    return seconds


def draw_ground_truth(
    truth: GroundTruthTracks, frame: int, shape: tuple[int, ...], radius: float | None
) -> np.ndarray:
    """A mask with a disc for each point, or a filled box."""
    mask, seen = np.zeros(shape, np.uint16), truth.points
    for row in np.flatnonzero(seen.frames == frame):
        center, number = seen.centers[row], int(seen.ids[row]) + 1
        if radius:
            cv2.circle(mask, center.astype(int).tolist(), round(radius), number, cv2.FILLED)
        else:
            corners = (center + np.outer([-0.5, 0.5], seen.sizes[row])).astype(int).tolist()
            cv2.rectangle(mask, *corners, number, cv2.FILLED)
    return mask


def build_contact_sheet(
    video: Path, run: vslot.Run, truth: GroundTruthTracks, radius: float | None
) -> ContactSheet:
    sheet = ContactSheet(run.frames)
    clip = open_clip(video, start=run.settings.start, end=run.settings.end, fps=run.settings.fps)
    for index, (frame, stored) in enumerate(zip(clip.frames(), run.masks(), strict=True)):
        if sheet.wants(index):
            true = draw_ground_truth(truth, frame.index, frame.rgb.shape[:2], radius)
            sheet.add(index, frame.name, frame.rgb, stored.mask, true)
    return sheet


def count_review_events(run: vslot.Run, switches: list[dict]) -> tuple[int, int]:
    """The switches for which review.csv names the old or the new id at that moment, and its entries."""
    with (run.path / "review.csv").open() as file:
        entries = [(float(row["time"]), set(map(int, row["ids"].split()))) for row in csv.DictReader(file)]
    times = {result.index: result.time for result in run.read_stored_masks()}

    def is_listed(switch: dict) -> bool:
        moment, ids = times[switch["frame"]], {switch["from"], switch["to"]}
        return any(abs(time - moment) <= MAX_EVENT_OFFSET_SECONDS and named & ids for time, named in entries)

    return sum(map(is_listed, switches)), len(entries)


def summarize_review_events(rows: dict[str, dict[str, float]]) -> str:
    listed, switches = (sum(row[column] for row in rows.values()) for column in ("listed", "switches"))
    long = [
        name
        for name, row in rows.items()
        if row["entries"] > SPARE_ENTRIES + ENTRIES_PER_SWITCH * row["switches"]
    ]
    share = f" ({listed / switches:.0%})" if switches else ""
    return (
        f"review.csv lists {listed} of {switches} switches{share}. Clips with more than "
        f"{SPARE_ENTRIES} entries plus {ENTRIES_PER_SWITCH} a switch: {', '.join(long) or 'none'}"
    )


def measure_clip(table: Path, out: Path, options: list[str], true_count: bool) -> dict[str, float]:
    """Writes the run to `out`, and its contact sheet beside it."""
    video, truth = table.parent / VIDEO, read_ground_truth_tracks(table)
    if true_count:
        options = [*options, f"--objects={len(truth.names)}"]
    seconds = time_segment(video, out, options)
    run = vslot.Run.open(out)
    (scores,) = vslot.evaluate(out, table, switches=True)["clips"].values()
    sheet = build_contact_sheet(video, run, truth, scores["radius"])
    sheet.page(f"{out.name}   IDF1 {scores['IDF1']:.1f}").save(f"{out}.png", compress_level=1)
    quality = [
        scores[name] for name in ("IDF1", "recall", "precision", "id switches", "proposals", "objects")
    ]
    quality += count_review_events(run, scores["switches"])
    return dict(zip(COLUMNS, [*quality, seconds, run.frames / seconds, run.source.rate], strict=True))


def print_row(name: str, cells: list[str | float], width: int) -> None:
    texts = [f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells]
    padded = [text.rjust(max(len(column), 5)) for text, column in zip(texts, COLUMNS, strict=True)]
    click.echo("  ".join([name.ljust(width), *padded]))


@click.command(help=f"{__doc__}\n\nSETTINGS are those of vslot segment, such as preset=fast overlay=false.")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("assignments", nargs=-1, metavar="[SETTINGS]...")
@click.option("--out", type=click.Path(path_type=Path), default="build/field", show_default=True)
@click.option("--clips", metavar="A,B", help="Only these clips.")
@click.option(
    "--scenes",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="More data, such as rendered scenes.",
)
@click.option("--perturb", metavar="A,B", help="Also run the perturbed variants of these clips.")
@click.option("--true-count", is_flag=True, help="Pass each clip's number of true ids as --objects.")
def main(
    data: Path,
    assignments: tuple[str, ...],
    out: Path,
    clips: str | None,
    scenes: tuple[Path, ...],
    perturb: str | None,
    true_count: bool,
) -> None:
    tables, options = (
        find_ground_truth_tables(data),
        [format_option(assignment) for assignment in assignments],
    )
    if not tables:
        raise click.ClickException(f"{data}: holds no clip with a points.csv")
    names = clips.split(",") if clips else list(tables)
    perturbed_names = perturb.split(",") if perturb else []
    if unknown := {*names, *perturbed_names} - tables.keys():
        raise click.ClickException(f"{data}: has no clip named {', '.join(sorted(unknown))}")
    added = {
        f"{directory.name}-{name}": table
        for directory in scenes
        for name, table in find_ground_truth_tables(directory).items()
    }
    for name, (variant, perturbation) in product(perturbed_names, PERTURBATIONS.items()):
        directory = out / "variants" / f"{name}-{variant}"
        write_perturbed_clip(tables[name].parent, perturbation, directory)
        added[directory.name] = directory / "points.csv"
    tables, names = tables | added, [*names, *added]

    rows, width = {}, max(len(name) for name in (*names, "mean"))
    print_row("clip", list(COLUMNS), width)
    for name in names:
        try:
            rows[name] = measure_clip(tables[name], out / name, options, true_count)
        except vslot.VslotError as error:
            raise click.ClickException(str(error)) from error
        print_row(name, list(rows[name].values()), width)
    mean = {column: fmean(row[column] for row in rows.values()) for column in COLUMNS}
    print_row("mean", list(mean.values()), width)
    click.echo(summarize_review_events(rows))
    record = {"clips": rows, "mean": mean, "options": options, "true_count": true_count}
    (out / "scores.json").write_text(json.dumps(record, indent=2) + "\n")
    click.echo(f"Wrote scores.json, and a run and a contact sheet for each clip, in {out}")


if __name__ == "__main__":
    main()
