import json
from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_summary
from vslot.cli.edits import EDIT_OPTIONS, NO_EDITS


@click.command(
    "eval",
    cls=Command,
    params=[
        options.RUN_ARGUMENT,
        click.Argument(["truth"], type=click.Path(exists=True, path_type=Path)),
        Option(
            "--radius",
            type=float,
            metavar="PIXELS",
            help="Maximum distance of a centroid from a ground-truth point. Default: from clip.json.",
        ),
        Option("--switches", is_flag=True, help="List each id switch. Needs ground-truth points or boxes."),
        Option("--json", "as_json", is_flag=True, help="Print JSON instead of a table."),
        *EDIT_OPTIONS,
        NO_EDITS,
    ],
    epilog=format_examples(
        "vslot eval run DAVIS/Annotations/480p/dog",
        "vslot eval runs DAVIS --json",
        "vslot eval runs valid.json",
        "vslot eval run points.csv --radius 20 --switches",
        "vslot eval run MOT17-02/gt/gt.txt",
    ),
)
def command(run: Path, truth: Path, as_json: bool, **arguments: Any) -> None:
    """Score runs against ground-truth masks, points or boxes.

    RUN is a run, a directory of PNG masks from any tool, or a directory of either. TRUTH has indexed PNGs in
    DAVIS layout, named like the run's masks, or is a YouTube-VIS file, a CSV with the columns frame, id, x
    and y (and w and h for boxes), or MOTChallenge's gt.txt.
    """
    from vslot.evaluation import format_table

    results = vslot.evaluate(run, truth, **arguments)
    print_summary(json.dumps(results, indent=2) if as_json else format_table(results), [])
