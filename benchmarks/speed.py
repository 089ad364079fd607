"""Time whole vslot commands with a cold cache, and optionally those of another commit beside them.

DATA holds field/, clips/, davis-dev/ and train/, as docs/speed.md describes.
"""

import os
import shlex
import subprocess
import sys
import tarfile
import time
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click

CASES = ("animals", "long", "moving", "demo", "batch")
ANIMAL_CLIPS = (
    "flies-three",
    "mice-pair",
    "mouse-tracktor",
    "spiders",
    "zebrafish-fasttrack",
    "zebrafish-ten",
)
DEMO = Path("assets/demo.mp4").absolute()


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.cpu_seconds:7.1f} CPU s {self.peak_megabytes:5.0f} MB"


def select_names(names: str | None, choices: Collection[str]) -> list[str]:
    """Return the comma-separated `names`, or all `choices` without any."""
    selected = names.split(",") if names else list(choices)
    if unknown := [name for name in selected if name not in choices]:
        raise click.UsageError(f"{', '.join(unknown)}: not one of {', '.join(choices)}")
    return selected


def extract_commit(commit: str, directory: Path) -> Path:
    archive = directory / "commit.tar"
    if subprocess.run(["git", "archive", "-o", archive, commit, "vslot"]).returncode:
        raise click.ClickException(f"--compare: {commit} cannot be extracted")
    with tarfile.open(archive) as files:
        files.extractall(directory / "commit", filter="data")
    return directory / "commit"


def time_command(checkout: Path, source: Path, command: str, options: list[str]) -> Usage:
    """Run `command` from the package in `checkout`, with an empty cache and output directory."""
    with TemporaryDirectory() as temporary:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "vslot", command, source, "-o", f"{temporary}/output", *options],
            cwd=checkout,
            env=os.environ | {"VSLOT_CACHE": f"{temporary}/cache"},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
    if status:
        raise click.ClickException(f"vslot {command} {source} failed in {checkout}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Usage(seconds, usage.ru_utime + usage.ru_stime, megabytes)


def write_long_clip(source: Path, path: Path, frame_count: int) -> Path:
    from benchmarks.footage import write_looped_clip

    return write_looped_clip(source, path, frame_count)


def list_sources(case: str, data: Path, directory: Path, frame_count: int) -> dict[str, Path]:
    animals = {name: data / "field" / name / "video.mp4" for name in ANIMAL_CLIPS}
    match case:
        case "animals":
            return animals
        case "long":
            with ProcessPoolExecutor(1) as pool:  # the timed processes would inherit this one's peak memory
                future = pool.submit(
                    write_long_clip, animals["flies-three"], directory / "long.mp4", frame_count
                )
            return {f"flies-three, {frame_count} frames": future.result()}
        case "moving":
            return {
                "bedroom": data / "clips/bedroom.mp4",
                "bmx-trees": data / "davis-dev/JPEGImages/bmx-trees",
            }
        case "demo":
            return {"demo.mp4": DEMO}
    return {"train": data / "train"}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(resolve_path=True, path_type=Path))
@click.option("--cases", metavar="A,B", help=f"Some of {', '.join(CASES)}. Default: all.")
@click.option("--compare", metavar="COMMIT", help="Also time this commit, and print the speedup over it.")
@click.option("--options", default="--precision float32", show_default=True, help="For both sides.")
@click.option("--frames", "frame_count", default=5000, show_default=True, help="Of the case `long`.")
def main(data: Path, cases: str | None, compare: str | None, options: str, frame_count: int) -> None:
    def print_row(name: str, usages: list[Usage]) -> None:
        speedups = [f"{usages[0].seconds / usages[-1].seconds:.2f}x"] if compare else []
        click.echo(" | ".join([f"{name:28}", *map(str, usages), *speedups]))

    selected = select_names(cases, CASES)
    with TemporaryDirectory() as temporary:
        checkouts = [*([extract_commit(compare, Path(temporary))] if compare else []), Path.cwd()]
        for checkout in checkouts:  # compiles the bytecode and the int8 backbone, which later runs reuse
            time_command(checkout, DEMO, "segment", [*shlex.split(options), "--end=0.1", "--size=56"])
        click.echo(
            f"{os.cpu_count()} cores, {options}: " + (f"{compare} | " if compare else "") + "this checkout"
        )
        for case in selected:
            command, rows = "batch" if case == "batch" else "segment", []
            for name, source in list_sources(case, data, Path(temporary), frame_count).items():
                rows.append([time_command(each, source, command, shlex.split(options)) for each in checkouts])
                print_row(f"  {name}", rows[-1])
            print_row(case, [sum_usages(column) for column in zip(*rows, strict=True)])


def sum_usages(usages: Collection[Usage]) -> Usage:
    return Usage(
        sum(usage.seconds for usage in usages),
        sum(usage.cpu_seconds for usage in usages),
        max(usage.peak_megabytes for usage in usages),
    )


if __name__ == "__main__":
    main()
