from pathlib import Path
from typing import Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_summary
from vslot.cli.edits import EDIT_OPTIONS, format_render_hint
from vslot.progress import format_count


@click.command(
    "edit",
    cls=Command,
    params=[
        options.RUN_ARGUMENT,
        Option("--list", "should_list", is_flag=True, help="Print the saved edits."),
        Option("--undo", is_flag=True, help="Remove the last saved edit."),
        *EDIT_OPTIONS,
    ],
    epilog=format_examples(
        "vslot edit run --swap 1,2@340",
        "vslot edit run --merge 4,7 --label 4=ball",
        "vslot edit runs --label fish",
        "vslot edit run --undo --list",
    ),
)
def command(run: Path, should_list: bool, **arguments: Any) -> None:
    """Save an edit of the tracks in a run, or in a directory of runs.

    export, render and eval then apply it. Ids are those that the earlier edits produce.
    """
    saved = vslot.edit(run, **arguments)
    lines, is_changed = list(saved.notes), any(arguments.values())
    if should_list or not is_changed:
        for name, edits in saved.edits.items():
            prefix = f"{name}: " if len(saved.edits) > 1 else ""
            lines += [f"{prefix}{number}. {edit}" for number, edit in enumerate(edits, 1)]
    lines.append(f"{run} has {format_count(sum(map(len, saved.edits.values())), 'saved edit')}.")
    if is_changed:
        lines.append(format_render_hint(run))
    print_summary("\n".join(lines), saved.warnings)
