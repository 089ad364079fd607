from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_run_summary, print_text
from vslot.config.resolution import TRACK_OPTIONS


@click.command(
    "track",
    cls=Command,
    params=[
        options.RUN_ARGUMENT,
        options.create_output_option("NEW", "The run directory to write.", required=True),
        options.SOURCE,
        options.OVERWRITE,
        *options.create_field_options(TRACK_OPTIONS, defaults=False),
        Option(
            "--add",
            is_flag=True,
            help="Keep the tracks and edits of RUN. Points get unused ids, and an existing id is corrected.",
            group="prompts",
        ),
        options.NO_MASKS,
        Option(
            "--overlay/--no-overlay",
            default=None,
            help="Write overlay.mp4.  [default: only if RUN has one]",
            group="output",
        ),
    ],
    epilog=format_examples(
        "vslot track run -o parts --merge-threshold 0.8",
        "vslot track run -o three --objects 3",
        "vslot track run -o mine --point 320,180@12",
        "vslot track run -o more --add --point 320,180@12",
    ),
)
def command(run: Path, output: Path, **arguments: Any) -> None:
    """Track a run's stored slots again, without the backbone.

    Omitted options keep the values of RUN. --ignore-mask only gives the new path of the run's own mask.

    With --point or --prompts, the new run has only those objects, unless you give --add. The backbone may
    then run on frames that are not cached.
    """
    options.validate_before_import(arguments["source"] or (), arguments)
    new_run = vslot.track(run, output, progress=True, **arguments)
    print_run_summary(new_run)
    if arguments["add"]:
        for new_id in new_run.get_frame_ranges().keys() - vslot.Run.open(run).get_frame_ranges().keys():
            print_text(f"Added track {new_id}.")
    elif new_run.settings.has_prompts:
        print_text(f"It has only the prompted objects. --add would keep the tracks of {run}.")
