from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, format_examples, print_summary
from vslot.config.resolution import TRAIN_OPTIONS
from vslot.progress import format_count
from vslot.training.config import TrainingConfig


@click.command(
    "train",
    cls=Command,
    params=[
        click.Argument(["directory"], metavar="DIR", type=options.PATH_TYPE),
        options.create_output_option("MODEL", "The directory to write.", required=True),
        options.OVERWRITE,
        *options.create_field_options(fields(TrainingConfig)),
        *options.create_field_options(TRAIN_OPTIONS, defaults=False),
        options.NO_CACHE,
    ],
    epilog=format_examples(
        "vslot train recordings -o model --minutes 30",
        "vslot train cases -o model --recipe dtst --fps 1",
        "torchrun --standalone --nproc-per-node 4 -m vslot train videos -o model --config ytvis",
    ),
)
def command(directory: Path, output: Path, **arguments: Any) -> None:
    """Train a slot model on unlabeled clips.

    It reads every video and frame directory below DIR. Repeating the command resumes an interrupted training.
    Pass the result to segment or batch with --model.
    """
    if trained := vslot.train(directory, output, progress=True, **arguments):
        summary = f"{format_count(trained.steps, 'step')} on {format_count(trained.frames, 'keyframe')}"
        losses = "".join(f"\n  {name} {value:.3f}" for name, value in trained.losses.items())
        print_summary(
            f"Trained {summary} ({trained.seconds:.0f} s).{losses}\nWrote {trained.path}", trained.warnings
        )
