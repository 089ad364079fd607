"""Prompt the clips of a directory in DAVIS layout from their ground truth, and score each object by id."""

import tempfile
from dataclasses import asdict
from pathlib import Path

import click
import cv2
import numpy as np
from PIL import Image

import vslot
from benchmarks.quality import find_clips, parse_settings
from vslot.errors import VslotError
from vslot.evaluation import GroundTruthMasks
from vslot.evaluation.boundary import compute_boundary_f, extract_boundaries
from vslot.types import VOID_ID
from vslot.video import SourceClip, open_clip

KINDS = ("mask", "point", "box")


def write_prompts(
    kind: str, clip: SourceClip, ground_truth: GroundTruthMasks, directory: Path
) -> tuple[Path, list[int]]:
    """Prompt each object in its first frame. A point is the maximum of the mask's distance transform."""
    rows, prompted_ids = ["frame,id,x,y,left,top,width,height"], [0, VOID_ID]
    for frame_index, name in clip.iter_frame_names():
        expected = ground_truth.get_mask(name)
        new_ids = [] if expected is None else np.setdiff1d(expected, prompted_ids).tolist()
        if expected is not None and new_ids:
            Image.fromarray((expected * np.isin(expected, new_ids)).astype(np.uint16)).save(
                directory / f"{name}.png"
            )
        for track_id in new_ids:
            mask = (expected == track_id).astype(np.uint8)
            distances = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
            y, x = np.unravel_index(distances.argmax(), distances.shape)
            coordinates = f"{x},{y}" if kind == "point" else ",," + ",".join(map(str, cv2.boundingRect(mask)))
            rows.append(f"{frame_index},{track_id},{coordinates}")
        prompted_ids += new_ids
    (directory / "prompts.csv").write_text("\n".join(rows))
    return directory if kind == "mask" else directory / "prompts.csv", prompted_ids[2:]


def compute_j_and_f(predicted: np.ndarray, expected: np.ndarray) -> tuple[float, float]:
    """Return J and F of two binary masks. Both are 1 if both masks are empty."""
    if not (predicted.any() and expected.any()):
        return (float(predicted.any() == expected.any()),) * 2
    f = compute_boundary_f(
        extract_boundaries(predicted.view(np.uint8)),
        extract_boundaries(expected.view(np.uint8)),
        np.hypot(*expected.shape),
    )
    return (predicted & expected).sum() / (predicted | expected).sum(), f[0, 0]


def measure_clip(
    kind: str, frames: Path, ground_truth: GroundTruthMasks, assignments: tuple[str, ...]
) -> np.ndarray:
    """Return J and F, [objects, 2]. As in DAVIS, the first and the last frame are excluded."""
    clip, scores = open_clip(frames), []
    with tempfile.TemporaryDirectory() as directory:
        prompts, ids = write_prompts(kind, clip, ground_truth, Path(directory))
        settings = parse_settings([*assignments, f"prompts={prompts}"])
        segmentation = vslot.segment(frames, **asdict(settings))
    names = dict(clip.iter_frame_names())
    for index, predicted in zip(segmentation.indices, segmentation.masks, strict=True):
        if (expected := ground_truth.get_mask(names[index])) is not None:
            mask = predicted * (expected != VOID_ID)
            scores.append([compute_j_and_f(mask == track_id, expected == track_id) for track_id in ids])
    return 100 * np.mean(scores[1:-1] or scores, axis=0)


@click.command(help=f"{__doc__}\n\nSETTINGS are those of vslot segment, such as preset=best.")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("assignments", nargs=-1, metavar="[SETTINGS]...")
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, default=KINDS, help="Default: all.")
@click.option("--clips", metavar="A,B", help="Only these clips.")
def main(data: Path, assignments: tuple[str, ...], kinds: tuple[str, ...], clips: str | None) -> None:
    def print_row(kind: str, name: str, scores: np.ndarray) -> None:
        j, f = scores.mean(0)
        click.echo(f"{kind:<8}{name:<22}{len(scores):>7}{(j + f) / 2:>7.1f}{j:>7.1f}{f:>7.1f}")

    click.echo(f"{'prompt':<8}{'clip':<22}{'objects':>7}{'J&F':>7}{'J':>7}{'F':>7}")
    try:
        for kind in kinds:
            scores = []
            for name, (frames, ground_truth) in find_clips(data, clips.split(",") if clips else None).items():
                scores.append(measure_clip(kind, frames, ground_truth, assignments))
                print_row(kind, name, scores[-1])
            print_row(kind, "all", np.concatenate(scores))
    except VslotError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
