from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_text
from vslot.cli.edits import format_render_hint


@click.command(
    "review",
    cls=Command,
    params=[
        options.RUN_ARGUMENT,
        Option(
            "--port", type=int, default=0, metavar="N", help="The port on 127.0.0.1.  [default: a free one]"
        ),
        Option("--no-browser", "browser", flag_value=False, default=True, help="Only print the page's URL."),
        options.SOURCE,
    ],
    epilog=format_examples("vslot review run", "vslot review runs --port 8000 --no-browser"),
)
def command(run: Path, **arguments: Any) -> None:
    """Check and correct the tracks of a run, or of a directory of runs, in the browser."""
    vslot.review(run, **arguments)
    print_text(f"\n{format_render_hint(run)}")
