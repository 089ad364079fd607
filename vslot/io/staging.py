"""Write outputs to a temporary location, and publish them only when complete."""

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from vslot.errors import VslotError
from vslot.io.output_directory import (
    PRIVATE_DIRECTORY,
    OutputDirectory,
    ensure_directory,
    open_output_directory,
)
from vslot.threads import open_worker

# Matches .mov, .h5 and .7z, but not the suffixes of "exp.2", "results.v2" and "day.control".
FILE_SUFFIX_PATTERN = re.compile(
    r"\.(?!v?\d+$)([a-z\d]{1,4}|jsonl|parquet|feather|safetensors)", re.IGNORECASE
)


def is_file_name(path: Path) -> bool:
    return not path.is_dir() and FILE_SUFFIX_PATTERN.fullmatch(path.suffix) is not None


def validate_directory_name(path: Path) -> None:
    if is_file_name(path) and not path.exists():
        raise VslotError(f"{path}: is named like a file, but this output is a directory; choose another name")


@contextmanager
def stage_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a unique temporary path. On success, its file replaces `path`."""

    def check_overwrite() -> None:
        if path.exists() and not overwrite:
            raise VslotError(f"{path}: exists; use --overwrite to replace it")

    check_overwrite()
    with (
        ensure_directory(path.parent),
        TemporaryDirectory(prefix=PRIVATE_DIRECTORY, dir=path.parent) as scratch,
    ):
        temporary_file = Path(scratch, "part" + path.suffix)
        yield temporary_file
        check_overwrite()  # another process may have created it since
        temporary_file.replace(path)


@contextmanager
def stage_directory(
    path: Path, patterns: Sequence[str], sources: Sequence[Path], overwrite: bool, warnings: list[str]
) -> Iterator[Path]:
    """Yield an empty directory. On success, its files replace those that match `patterns` in `path`."""
    validate_directory_name(path)
    # Replacing many files is not atomic, so a marker file exists until it is done.
    marker = path / f"INCOMPLETE-{zlib.crc32(os.fsencode(' '.join(patterns))):08x}.txt"
    with open_output_directory(path) as directory:
        warnings += directory.warnings
        if directory.claim(patterns, *sources) and not (overwrite or marker.exists()):
            raise VslotError(f"{path}: holds an earlier result; use --overwrite to replace it")
        staging_directory = directory.scratch / "stage"
        staging_directory.mkdir()
        yield staging_directory
        with open_worker(1) as submit:  # KeyboardInterrupt is not raised in a worker thread
            submit(_publish, staging_directory, directory, patterns, marker)


def _publish(
    staging_directory: Path, directory: OutputDirectory, patterns: Sequence[str], marker: Path
) -> None:
    marker.write_text("vslot was interrupted while writing this directory. Repeat the command.\n")
    directory.remove(patterns)
    directory.record_files(
        (file.relative_to(staging_directory).as_posix(), "")
        for file in staging_directory.rglob("*")
        if file.is_file()
    )
    _move_into(staging_directory, directory.path)
    marker.unlink()


def _move_into(source: Path, target: Path) -> None:
    """A new subdirectory is moved in one rename."""
    for entry in list(source.iterdir()):
        if entry.is_dir() and (target / entry.name).is_dir():
            _move_into(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)
