"""Segment and score every clip of DATA, and draw contact sheets.

DATA is in DAVIS layout, or has a directory per clip with video.mp4 and masks/.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from benchmarks.contact_sheet import ContactSheet, draw_overview
from vslot.backbone.extractor import FeatureExtractor
from vslot.backbone.head import HeadConfig
from vslot.config.resolution import resolve_settings
from vslot.config.settings import Settings
from vslot.errors import VslotError, log_warning
from vslot.evaluation import (
    ClipScorer,
    GroundTruthMasks,
    Scores,
    find_ground_truth_masks,
    format_table,
    summarise,
)
from vslot.evaluation.ground_truth_masks import find_clips_directory
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.redrawing import TrackRedrawer
from vslot.pipeline.session import Session
from vslot.tracking.config import SlotTrackerConfig
from vslot.types import Result
from vslot.video import SourceClip, open_clip, validate_input_path

Segmenter = Callable[[SourceClip], Iterable[Result]]


def create_segmenter(
    settings: Settings, tracker_config: SlotTrackerConfig | None = None, head_config: HeadConfig | None = None
) -> Segmenter:
    """Return the vslot pipeline, with one set of networks for all clips."""
    factory = PipelineFactory(replace(settings, propagator="builtin"), tracker_config=tracker_config)
    if head_config:
        factory.extractor = FeatureExtractor(settings, with_head=True, head_config=head_config)

    def segment_clip(clip: SourceClip) -> Iterable[Result]:
        session = Session(factory=factory, clip=clip)
        if settings.propagator == "builtin":
            return session.results()
        windows = list(session.windows())
        return TrackRedrawer(clip, factory, lambda: windows).redraw_results({}, log_warning, progress=False)

    return segment_clip


def find_clips(data: Path, names: list[str] | None = None) -> dict[str, tuple[Path, GroundTruthMasks]]:
    """Return each clip's source and ground truth, by name."""
    if (data / "JPEGImages").is_dir():
        frames = find_clips_directory(data, "JPEGImages")
        paths = {name: (frames / name, masks) for name, masks in find_ground_truth_masks(data).items()}
    else:
        paths = {
            path.parent.name: (path, path.with_name("masks")) for path in sorted(data.glob("*/video.mp4"))
        }
    if not paths:
        raise VslotError(f"{data}: has neither JPEGImages/ nor CLIP/video.mp4")
    if unknown := set(names or ()) - paths.keys():
        raise VslotError(f"{data}: has no clip named {', '.join(sorted(unknown))}")
    return {
        name: (validate_input_path(paths[name][0]), GroundTruthMasks(paths[name][1]))
        for name in names or paths
    }


def measure_clip(
    segment: Segmenter,
    frames: Path,
    ground_truth: GroundTruthMasks,
    settings: Settings,
    score_fps: float | None,
) -> tuple[Scores, ContactSheet]:
    clip = open_clip(frames, start=settings.start, end=settings.end, fps=settings.fps)
    scored_indices = None
    if score_fps is not None:
        sampled = open_clip(frames, start=settings.start, end=settings.end, fps=score_fps)
        scored_indices = {frame.index for frame in sampled.frames(size=(1, 1))}
    scorer, sheet = ClipScorer(), ContactSheet(clip.count)
    for index, (frame, result) in enumerate(zip(clip.frames(), segment(clip), strict=True)):
        expected = ground_truth.get_mask(frame.name, result.mask.shape)
        sheet.add(index, frame.name, frame.rgb, result.mask, expected)
        if expected is not None and (scored_indices is None or frame.index in scored_indices):
            scorer.add(result.mask, expected, frame.time)
    if not scorer.frame_count:
        raise VslotError(f"{frames}: no selected frame has a mask in {ground_truth.directory}")
    return scorer.compute_scores(), sheet


def evaluate_clips(
    segment: Segmenter,
    clips: dict[str, tuple[Path, GroundTruthMasks]],
    settings: Settings,
    output_directory: Path,
    score_fps: float | None = None,
) -> Scores:
    """Score `clips`, and write scores.json, overview.png and clips/<clip>.png in `output_directory`."""
    scores, strips = {}, []
    for name, (frames, ground_truth) in tqdm(clips.items(), unit="clip", disable=None):
        scores[name], sheet = measure_clip(segment, frames, ground_truth, settings, score_fps)
        title = _format_title(name, scores[name])
        page = output_directory / "clips" / f"{name}.png"
        page.parent.mkdir(parents=True, exist_ok=True)
        sheet.page(title).save(page, compress_level=1)
        strips.append(sheet.draw_strip(title))
    results = {"clips": scores, "overall": summarise(list(scores.values()))}
    record = results | {"settings": asdict(settings), "score_fps": score_fps}
    (output_directory / "scores.json").write_text(json.dumps(record, indent=2) + "\n")
    draw_overview(strips).save(output_directory / "overview.png", compress_level=1)
    return results


def parse_settings(assignments: Iterable[str]) -> Settings:
    options: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise VslotError(f"{assignment}: a setting is written name=value")
        try:
            value = json.loads(text.lower())
        except ValueError:
            value = text
        options[name.replace("-", "_")] = value
    return resolve_settings(**options)


def _format_title(name: str, scores: Scores) -> str:
    metrics = [f"{key} {scores[key]:.1f}" for key in ("J&F", "mBO-V", "FG-ARI-V") if scores[key] is not None]
    return "   ".join([name, *metrics, f"{scores['proposals']} ids for {scores['objects']}"])


@click.command(help=f"{__doc__}\nSETTINGS are those of vslot segment, such as preset=paper size=448.")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("assignments", nargs=-1, metavar="[SETTINGS]...")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Default: build/quality/<DATA>."
)
@click.option("--clips", metavar="A,B", help="Only these clips.")
@click.option(
    "--score-fps", type=click.FloatRange(0, min_open=True), help="Score only the frames that fps=F selects."
)
def main(
    data: Path, assignments: tuple[str, ...], out: Path | None, clips: str | None, score_fps: float | None
) -> None:
    out = out or Path("build/quality") / data.resolve().name
    try:
        settings, selected_clips = (
            parse_settings(assignments),
            find_clips(data, clips.split(",") if clips else None),
        )
        click.echo(
            format_table(evaluate_clips(create_segmenter(settings), selected_clips, settings, out, score_fps))
        )
    except VslotError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote scores.json, overview.png and clips/ in {out}")


if __name__ == "__main__":
    main()
