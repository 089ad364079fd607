from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, format_examples, print_run_summary
from vslot.config.settings import Settings


@click.command(
    "segment",
    cls=Command,
    params=[
        options.INPUT_ARGUMENT,
        options.create_output_option("RUN", "The directory to write.", required=True),
        options.OVERWRITE,
        options.CONFIG,
        options.NO_MASKS,
        options.NO_OVERLAY,
        options.NO_CACHE,
        *options.create_field_options(fields(Settings)),
    ],
    epilog=format_examples(
        "vslot segment clip.mp4 -o run",
        "vslot segment tank.mp4 -o run --objects 3 --preset fast",
        "vslot segment case.mp4 -o run --start 00:12:00 --end 00:15:30 --fps 1",
        "vslot segment part1.mp4 part2.mp4 part3.mp4 -o run",
        "vslot segment bees.mp4 -o run --point 340,260 --point 1135,410",
        "vslot segment frames/ -o run --preset paper",
    ),
)
def command(source: tuple[Path, ...], output: Path, **arguments: Any) -> None:
    """Segment and track objects; write masks, tracks and an overlay.

    INPUT is a video, a GIF, a directory of frames, a TIFF stack, a DICOM file or one image. Several inputs
    are the parts of one recording, read in the given order. Repeating the command resumes an interrupted run.
    The defaults shown are those of the balanced preset.
    """
    options.validate_before_import(source, arguments)
    print_run_summary(vslot.segment(source, output, progress=True, **arguments))
