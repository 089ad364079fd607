from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_summary
from vslot.cli.edits import EDIT_OPTIONS, NO_EDITS
from vslot.exports import FORMATS
from vslot.progress import format_count

FORMAT_TABLE = "\b\nFormats:\n" + "\n".join(
    f"  {name:12}{spec.file_suffix:7}{spec.help}" for name, spec in FORMATS.items()
)


@click.command(
    "export",
    cls=Command,
    params=[
        options.RUN_ARGUMENT,
        Option("--format", type=click.Choice(FORMATS), metavar="NAME", required=True, help="See below."),
        options.create_output_option(
            "PATH", "A file with the format's suffix, or a directory.", required=True
        ),
        Option(
            "--annotations", type=options.PATH_TYPE, help="A YouTube-VIS file with the video ids for ytvis."
        ),
        Option(
            "--classes", metavar="A,B,C", help="For yolo, coco, ytvis and cvat: the class list and its order."
        ),
        Option("--soft", is_flag=True, help="Feather the edges of mattes and cutouts."),
        Option("--every", type=int, default=1, metavar="N", help="For yolo: export only every Nth frame."),
        Option(
            "--zone",
            multiple=True,
            metavar="NAME=X,Y,X,Y,...",
            help="For summary: a polygon, or a box as LEFT,TOP,WIDTH,HEIGHT. Repeat it for each zone.",
        ),
        Option(
            "--pixels-per-unit",
            type=float,
            metavar="X",
            help="For summary: the scale of distances and speeds.",
        ),
        options.SOURCE,
        options.OVERWRITE,
        *EDIT_OPTIONS,
        NO_EDITS,
    ],
    epilog=f"{FORMAT_TABLE}\n\n"
    + format_examples(
        "vslot export runs --format davis -o results",
        "vslot export runs --format csv -o positions.csv",
        "vslot export runs --format summary -o summary.csv --zone left=0,0,320,480 --pixels-per-unit 12.5",
        "vslot export run --format yolo -o dataset --every 10 --swap 1,2@340 --label fish",
        "vslot export run --format cutout -o cut.mov --soft",
        "vslot export run --format cvat -o clip.xml --keep 1,4,7 --merge 4,7 --label 1=dog --label 4=ball",
    ),
)
def command(run: Path, output: Path, format: str, **arguments: Any) -> None:
    """Export the masks of a run, or of a directory of runs."""
    written = vslot.export(run, output, format, progress=True, **arguments)
    summary = f"Exported {format_count(written.frames, 'frame')} to {written.path}. {FORMATS[format].help}"
    print_summary("\n".join([*written.notes, summary]), written.warnings)
