from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_summary
from vslot.cli.edits import EDIT_OPTIONS, NO_EDITS
from vslot.progress import format_count
from vslot.visualization.style import Style


@click.command(
    "render",
    cls=Command,
    params=[
        options.RUN_ARGUMENT,
        options.create_output_option(
            "PATH", "An .mp4 or .gif file, or a directory for PNGs.  [default: RUN/overlay.mp4]"
        ),
        Option(
            "--compare",
            type=options.PATH_TYPE,
            metavar="RUN",
            help="Draw this second run of the same source on the right.",
        ),
        Option("--audio", is_flag=True, help="Copy the source's audio into an .mp4."),
        options.SOURCE,
        options.OVERWRITE,
        *options.create_field_options(fields(Style)),
        *EDIT_OPTIONS,
        NO_EDITS,
    ],
    epilog=format_examples(
        "vslot render run --no-fill --boxes --trails",
        "vslot render run -o compare.gif --side-by-side",
        "vslot render run -o slots.mp4 --color-by slot --compare other",
        "vslot render run -o frames --ids 1,4 --opacity 0.7",
        "vslot render run -o named.mp4 --merge 1,4 --label 1=dog --audio",
    ),
)
def command(run: Path, output: Path | None, **arguments: Any) -> None:
    """Render the overlay and report of a run, or of a directory of runs, again."""
    # Reject an invalid option before the slow imports.
    Style.resolve(**{field.name: arguments[field.name] for field in fields(Style)})
    written = vslot.render(run, output, progress=True, **arguments)
    summary = f"Wrote {format_count(written.frames, 'frame')} to {written.path}"
    print_summary("\n".join([*written.notes, summary]), written.warnings)
