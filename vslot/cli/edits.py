"""The track edit options of `edit`, `export`, `render` and `eval`."""

import shlex
from pathlib import Path

import click

from vslot.cli.command import Option
from vslot.cli.options import parse_id_list


def format_render_hint(run: Path) -> str:
    return f"To show the edits in the overlay and the report: vslot render {shlex.quote(str(run))}"


def _flatten_ids(
    ctx: click.Context, param: click.Parameter, lists: tuple[tuple[int, ...], ...]
) -> tuple[int, ...]:
    return sum(lists, ())


def _parse_label(text: str) -> dict[int | None, str]:
    ids, equals, name = text.partition("=")
    return dict.fromkeys(parse_id_list(ids), name) if equals else {None: text}


def _merge_labels(
    ctx: click.Context, param: click.Parameter, values: tuple[dict, ...]
) -> dict[int | None, str]:
    labels: dict[int | None, str] = {}
    for track_id, name in (pair for names in values for pair in names.items()):
        if labels.setdefault(track_id, name) != name:
            raise click.BadParameter(f"a track cannot be both {labels[track_id]!r} and {name!r}")
    return labels


def _create_edit_option(name: str, text: str, **attributes: object) -> Option:
    attributes = {"type": parse_id_list, "metavar": "LIST"} | attributes
    return Option(f"--{name}", multiple=True, help=text, group="edits", **attributes)


NO_EDITS = Option(
    "--no-edits", "edits", flag_value=False, default=True, help="Ignore the saved edits.", group="edits"
)
EDIT_OPTIONS = [
    _create_edit_option("swap", "From this frame on, swap the two ids.", type=str, metavar="A,B@FRAME"),
    _create_edit_option(
        "split", "From this frame on, give the track a new id.", type=str, metavar="ID@FRAME"
    ),
    _create_edit_option(
        "keep",
        "Keep only these tracks, such as 1,4,7.",
        callback=lambda *values: _flatten_ids(*values) or None,
    ),
    _create_edit_option("drop", "Drop these tracks.", callback=_flatten_ids),
    _create_edit_option("merge", "Merge these tracks under the first id. Repeat it for each group."),
    _create_edit_option(
        "label",
        "Name tracks, such as 1,4=dog, or all others without the ids. Repeat it for each name.",
        type=_parse_label,
        metavar="[LIST=]NAME",
        callback=_merge_labels,
    ),
]
