"""`python -m tools.scenes OUT --seed S` renders the evaluation videos."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from tools.scenes.davis import write_clips
from tools.scenes.kinds import KINDS, create_evaluation_scene
from vslot.errors import VslotError

WIDTH, HEIGHT = 480, 272


def render_frames(kind: str, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    yield from create_evaluation_scene(kind, seed).render_frames(WIDTH, HEIGHT)


@click.command()
@click.argument("output_directory", metavar="OUT", type=click.Path(file_okay=False, path_type=Path))
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Seed of the first set.")
@click.option(
    "--count",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Number of sets, with consecutive seeds.",
)
@click.option(
    "--kind", "kinds", type=click.Choice(list(KINDS)), multiple=True, help="Only this kind; repeatable."
)
def main(output_directory: Path, seed: int, count: int, kinds: tuple[str, ...]) -> None:
    """Render videos with exact masks to OUT, in DAVIS layout. A set is one clip of each kind."""
    clips = {
        f"{kind}-{n}": render_frames(kind, n) for n in range(seed, seed + count) for kind in kinds or KINDS
    }
    try:
        write_clips(output_directory, clips)
    except VslotError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote {len(clips)} clips to {output_directory}")


if __name__ == "__main__":
    main()
