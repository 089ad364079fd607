from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_summary
from vslot.config.resolution import SALIENCY_OPTIONS
from vslot.progress import format_count


@click.command(
    "saliency",
    cls=Command,
    params=[
        options.INPUT_ARGUMENT,
        options.create_output_option("DIR", "The directory to write.", required=True),
        Option("--attention", is_flag=True, help="Also draw and save each slot's soft attention."),
        options.OVERWRITE,
        options.CONFIG,
        *options.create_field_options(SALIENCY_OPTIONS),
        options.NO_CACHE,
    ],
    epilog=format_examples(
        "vslot saliency clip.mp4 -o maps", "vslot saliency photo.jpg -o maps --slots 7 --alpha 1"
    ),
)
def command(source: tuple[Path, ...], output: Path, **arguments: Any) -> None:
    """Visualize slot initialization: heat maps, seeds and a PCA view.

    For each keyframe of INPUT, it writes a heat map with the numbered seeds, a PCA view of the features and
    the raw map. A video shows both views, and saliency.json lists the settings and the seeds.
    """
    options.validate_before_import(source, arguments)
    written = vslot.saliency(source, output, progress=True, **arguments)
    frames = format_count(written.frames, "keyframe")
    directories = "heat, pca, maps, attention" if arguments["attention"] else "heat, pca, maps"
    print_summary(
        f"Wrote {directories}, saliency.mp4 and saliency.json for {frames} in {written.path}",
        written.warnings,
    )
