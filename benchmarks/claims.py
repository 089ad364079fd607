"""Check the claims of PAPER on DATA: 1 is Grounded Correspondence, and 2 is Future Slot Prediction."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.quality import create_segmenter, find_clips, parse_settings
from vslot.config.settings import Settings
from vslot.evaluation import ClipScorer, Scores, summarise
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.scheduler import detect_keyframe_objects
from vslot.slots.dtst import DTST_WINDOW_KEYFRAMES
from vslot.training.masking import compute_slot_error
from vslot.video.selection import open_input

BASE_SETTINGS = "preset=paper masks_from=decoder"  # both papers score the decoder's masks
PROPAGATED, FULL_METHOD = "init=previous tracker=none", "init=dtst tracker=merger"
CLAIMS = {
    "1": {
        "Seeds": [f"init={init} iterations={n}" for init in ("grounded", "gaussian") for n in (1, 3)],
        "Identity": ["tracker=none", "tracker=hungarian"],
        "Saliency": [f"saliency={measure}" for measure in ("grounded", "norm", "pca")],
        "Alpha": [f"alpha={alpha}" for alpha in (0.5, 1.0, 1.5)],
        "Radius": [f"radius={radius}" for radius in (1, 2, 3)],
    },
    "2": {
        "DTST (refine), merger and next-slot prediction (init=dtst)": [
            PROPAGATED,
            f"{PROPAGATED} refine=true",
            "init=previous tracker=merger",
            "init=dtst tracker=none reseed_threshold=1",
            "init=previous tracker=merger refine=true",
            FULL_METHOD,
        ],
        "Merge threshold": [
            f"{FULL_METHOD} merge_threshold={t} reseed_threshold={t}" for t in (0.7, 0.8, 0.99)
        ],
    },
}
COLUMNS = {"1": ("mBO-V", "FG-ARI-V", "ARI-V"), "2": ("mBO-V", "mBHD", "CorLoc", "ids/frame")}


@cache
def compute_scores(data: Path, settings: Settings, boundaries: bool) -> Scores:
    segment, clips, id_counts = create_segmenter(settings), [], []
    for source, ground_truth in find_clips(data).values():
        scorer = ClipScorer(boundaries)
        for result in segment(open_input(source, settings)):
            id_counts.append(len(result.scores))
            mask = result.mask
            if (expected := ground_truth.get_mask(result.name, mask.shape)) is not None:
                scorer.add(mask, expected)
        clips.append(scorer.compute_scores())
    return summarise(clips) | {"ids/frame": np.mean(id_counts)}


@torch.inference_mode()
def compute_prediction_errors(clips: list[Path], settings: Settings) -> np.ndarray:
    """Return 1000 * (1 - cosine) to the next slots, for DTST, the last slots, and the window mean."""
    factory, errors = PipelineFactory(settings), []
    for clip in clips:
        features, keyframes = zip(*detect_keyframe_objects(open_input(clip, settings), factory), strict=True)
        dtst = factory.encoder.encode(features[0]).patch_sets[0].trained_dtst or factory.dtst
        slots = torch.tensor(
            np.stack([keyframe.unrefined_slots for keyframe in keyframes]), device=factory.extractor.device
        )
        slots, times = (
            torch.nn.functional.normalize(slots, dim=-1),
            np.array([[keyframe.time for keyframe in keyframes]]),
        )
        for t in range(1, len(keyframes)):
            history = slots[max(t - DTST_WINDOW_KEYFRAMES + 1, 0) : t]
            predictions = dtst.predict(slots[None, :t], times[:, : t + 1])[0], history[-1], history.mean(0)
            errors.append(
                [compute_slot_error(prediction, slots[t]).mean().item() for prediction in predictions]
            )
    return 1000 * np.mean(errors, 0)


def print_row(title: str, cells: Iterable[str | float | None]) -> None:
    texts = (f"{cell:.1f}" if isinstance(cell, float) else cell or "-" for cell in cells)
    click.echo(f"{title:72}" + "".join(f"{text:>10}" for text in texts))


@click.command(help=f"{__doc__}\n\nSETTINGS apply to every row, such as fps=1 or model=path/to/model.")
@click.argument("paper", metavar="PAPER", type=click.Choice(list(CLAIMS)))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("assignments", nargs=-1, metavar="[SETTINGS]...")
def main(paper: str, data: Path, assignments: tuple[str, ...]) -> None:
    def parse_row(row: str) -> Settings:
        return parse_settings([*BASE_SETTINGS.split(), *assignments, *row.split()])

    columns = COLUMNS[paper]
    for claim, rows in CLAIMS[paper].items():
        print_row(claim, columns)
        for row in rows:
            scores = compute_scores(data, parse_row(row), "mBHD" in columns)
            print_row(f"  {row}", (scores[column] for column in columns))
    if paper == "2":
        print_row("Error in the next slots", ["DTST", "copy", "mean"])
        clips = [source for source, _ in find_clips(data).values()]
        print_row(f"  {FULL_METHOD}", compute_prediction_errors(clips, parse_row(FULL_METHOD)))


if __name__ == "__main__":
    main()
