from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, format_examples, print_summary
from vslot.config.resolution import EXTRACT_OPTIONS
from vslot.progress import format_count


@click.command(
    "extract",
    cls=Command,
    params=[
        options.INPUT_ARGUMENT,
        options.create_output_option("DIR", "Also save the features here, as .npy files."),
        options.OVERWRITE,
        options.CONFIG,
        *options.create_field_options(EXTRACT_OPTIONS),
        options.NO_CACHE,
    ],
    epilog=format_examples(
        "vslot extract clip.mp4", "vslot extract clip.mp4 -o features --key-rate 0 --size 448"
    ),
)
def command(source: tuple[Path, ...], output: Path | None, **arguments: Any) -> None:
    """Fill the feature cache, and optionally save the features.

    It computes the keyframe features of INPUT that segment would use with the same options.
    """
    options.validate_before_import(source, arguments)
    written = vslot.extract(source, output, progress=True, **arguments)
    destination = written.path if output else f"the cache, {written.path}"
    print_summary(
        f"Extracted the features of {format_count(written.frames, 'keyframe')} to {destination}",
        written.warnings,
    )
