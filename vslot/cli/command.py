"""Help pages with grouped options and examples, and the final summary."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from vslot.progress import format_count

if TYPE_CHECKING:
    from vslot.storage.run import Run

COMMON_GROUP = "common"
ADVANCED_GROUPS = ("features", "slots")  # presets set these, so they are listed last
NO_OBJECTS_WARNING = "no object was detected; segment --preset paper partitions the whole frame"


class Option(click.Option):
    def __init__(self, *names: str, group: str = COMMON_GROUP, **attributes: Any) -> None:
        super().__init__(names, **attributes)
        self.group = group


class Command(click.Command):
    """Lists the options by group, with the common ones first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list, {COMMON_GROUP: []})
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                groups[getattr(param, "group", COMMON_GROUP)].append(record)
        for group in sorted(groups, key=lambda group: group in ADVANCED_GROUPS):
            heading = "Options" if group == COMMON_GROUP else group.capitalize()
            with formatter.section(f"{heading} (advanced)" if group in ADVANCED_GROUPS else heading):
                formatter.write_dl(groups[group], col_max=22)


def format_examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)  # \b stops click from rewrapping


def print_text(text: str, err: bool = False) -> None:
    click.echo(text.encode(errors="replace").decode(), err=err)  # a file name need not be valid Unicode


def print_summary(summary: str, warnings: list[str]) -> None:
    for warning in warnings:
        print_text(f"Warning: {warning}", err=True)
    print_text(summary)


def print_run_summary(run: Run) -> None:
    from vslot.storage.corrections import MASK_DIRECTORY
    from vslot.storage.run import OVERLAY_FILE, REPORT_FILE, REVIEW_FILE, RUN_FILE, TRACKS_FILE

    files = [
        name
        for name in (MASK_DIRECTORY, OVERLAY_FILE, TRACKS_FILE, REVIEW_FILE, RUN_FILE, REPORT_FILE)
        if (run.path / name).exists()
    ]
    summary = f"Found {format_count(len(run.stored_tracks), 'track')} in {format_count(run.frames, 'frame')}"
    has_advice = run.stored_tracks or any("; try " in warning for warning in run.warnings)
    warnings = run.warnings if has_advice else [*run.warnings, NO_OBJECTS_WARNING]
    print_summary(
        f"{summary} ({run.timings['total']:.1f} s).\nWrote {', '.join(files)} in {run.path}", warnings
    )
