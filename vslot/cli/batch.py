import re
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import vslot
from vslot.cli import options
from vslot.cli.command import Command, Option, format_examples, print_summary, print_text
from vslot.config.settings import Settings
from vslot.progress import format_count

if TYPE_CHECKING:
    from vslot.batches.summary import ClipResult


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match:
        raise ValueError(f"{text!r} is not I/N, such as 2/8")
    return int(match[1]), int(match[2])


@click.command(
    "batch",
    cls=Command,
    params=[
        click.Argument(["directory"], metavar="DIR", type=options.PATH_TYPE),
        options.create_output_option("OUT", "The directory for the runs.", required=True),
        Option("--overwrite", is_flag=True, help="Replace runs whose source or settings differ."),
        options.CONFIG,
        Option(
            "--shard",
            type=parse_shard,
            default="1/1",
            metavar="I/N",
            help="Process every Nth clip from the Ith.",
        ),
        Option("--ray", metavar="ADDRESS", help="Distribute the clips over this Ray cluster."),
        options.NO_MASKS,
        options.NO_OVERLAY,
        options.NO_CACHE,
        # accepted only to explain the rejection
        *options.create_field_options(fields(Settings), hidden="prompts"),
    ],
    epilog=format_examples(
        "vslot batch DAVIS -o runs",
        "vslot batch recordings -o runs --objects 4 --crop 200,0,1080,1080 --no-masks",
        "vslot batch recordings -o runs --config trial/run.json --shard 2/8",
    ),
)
def command(directory: Path, output: Path, **arguments: Any) -> None:
    """Segment every video and frame directory below DIR.

    OUT mirrors DIR, with one run directory per clip, summary.csv and index.html. Repeating the command skips
    finished clips. A failed clip does not stop the others, but makes the exit status 1.
    """
    options.validate_before_import([directory], arguments)
    result = vslot.batch(directory, output, progress=True, on_clip=_print_result, **arguments)
    statuses = Counter(clip.status for clip in result.clips)
    status_counts = ", ".join(f"{statuses[status]} {status}" for status in ("done", "skipped", "failed"))
    clips = format_count(len(result.clips), "clip")
    print_summary(f"{clips}: {status_counts}.\nWrote summary.csv and index.html in {output}", result.warnings)
    if result.failed:
        raise click.ClickException(f"{len(result.failed)} of {clips} failed; see {output / 'summary.csv'}")


def _print_result(clip: ClipResult) -> None:
    message = clip.message.removeprefix(f"{clip.source}: ")
    line = f"{clip.status:<8}{clip.source}"
    print_text(f"{line}: {message}" if message else line, err=True)
