"""An output directory with an exclusive lock, atomic writes, and a manifest of the files written."""

import errno
import hashlib
import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from vslot.errors import VslotError

PRIVATE_DIRECTORY = ".vslot"
LOCK_UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


class OutputDirectory:
    """Use `open_output_directory` to write. Names and globs are relative, with forward slashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch = path / PRIVATE_DIRECTORY / "scratch"  # emptied before and after each use
        self.manifest = path / PRIVATE_DIRECTORY / "written"
        self.warnings: list[str] = []

    def claim(self, patterns: Sequence[str], *sources: str | Path | None) -> list[str]:
        """Return the files matching `patterns`.

        Raises VslotError if one is a source or not in the manifest.
        """
        matches, root = self._find_files(patterns), self.path.resolve()
        touched = {root, *(root / name for name in matches), *((root / name).parent for name in matches)}
        if any(Path(source).resolve() in touched for source in sources if source):
            raise VslotError(f"{self.path}: writing here would change the input; choose another directory")
        if foreign := set(matches) - self.list_written_files():
            raise VslotError(
                f"{self.path / min(foreign)}: vslot did not write this; move it or choose another directory"
            )
        return matches

    def write(self, name: str, data: bytes) -> None:
        temporary_file = self.scratch / "part"
        temporary_file.write_bytes(data)
        self.commit_file(name, temporary_file, _compute_digest(io.BytesIO(data)))

    def commit_file(self, name: str, file: Path, digest: str | None = None) -> None:
        """Move a complete `file` from the scratch directory to `name`."""
        self.record_files([(name, digest or compute_file_digest(file))])
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        file.replace(self.path / name)

    def record_files(self, files: Iterable[tuple[str, str]]) -> None:
        """Append (name, digest) pairs to the manifest.

        Call it before the move, so a kill leaves none unlisted.
        """
        with self.manifest.open("ab") as manifest:
            manifest.write(_encode_entries(files))

    def remove(self, patterns: Sequence[str]) -> None:
        """Delete the matching files of the manifest, and subdirectories that become empty."""
        digests, matches = self.read_digests(), set(self._find_files(patterns))
        removed = matches & digests.keys()
        for name in removed:
            (self.path / name).unlink()
        _remove_empty_directories(
            [self.path / parent for parent in {Path(name).parent for name in removed} - {Path()}]
        )
        # Also drop entries of files that the user deleted, so that a replacement counts as the user's.
        others = digests.keys() - removed
        anchored = [f"/{pattern}" for pattern in patterns]
        kept = {name for name in others if not any(map(PurePosixPath("/", name).match, anchored))}
        if len(kept) < len(digests):
            entries = _encode_entries((name, digest) for name in sorted(kept) for digest in digests[name])
            (self.scratch / "part").write_bytes(entries)
            (self.scratch / "part").replace(self.manifest)

    def list_written_files(self) -> set[str]:
        return set(self.read_digests())

    def read_digests(self) -> dict[str, list[str]]:
        """Return the digests written under each name, oldest first. An unrecorded digest is empty."""
        digests: dict[str, list[str]] = {}
        if self.manifest.exists():
            for entry in os.fsdecode(self.manifest.read_bytes()).split("\0")[1:]:
                name, _, digest = entry.partition("//")
                digests.setdefault(name, []).append(digest)
        return digests

    def is_user_modified(self, name: str) -> bool:
        """Return whether `name` exists and is known to differ from every version that vslot wrote."""
        if not (self.path / name).exists():
            return False
        digests = self.read_digests().get(name, [])
        if digests and not any(digests):
            return False
        return compute_file_digest(self.path / name) not in digests

    def _find_files(self, patterns: Sequence[str]) -> list[str]:
        return [
            file.relative_to(self.path).as_posix() for pattern in patterns for file in self.path.glob(pattern)
        ]


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return _compute_digest(file)


def _compute_digest(file: io.BufferedIOBase) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def open_output_directory(path: Path, timeout_seconds: float = 0) -> Iterator[OutputDirectory]:
    """Create and lock `path` within `timeout_seconds`. If nothing is written, it is removed again."""
    if path.exists() and not path.is_dir():
        raise VslotError(f"{path}: is a file, but the output is a directory")
    directory, private = OutputDirectory(path), path / PRIVATE_DIRECTORY
    lock = FileLock(private / "lock", timeout=timeout_seconds)
    with ensure_directory(private):
        try:
            lock.acquire()
        except Timeout:
            raise VslotError(f"{path}: another vslot process is writing to this directory") from None
        except OSError as error:
            if error.errno not in LOCK_UNSUPPORTED_ERRNOS:
                raise
            directory.warnings.append(
                "the output's file system has no locks; run one command at a time on it"
            )
            directory.scratch /= secrets.token_hex(4)  # the shards of a batch write here concurrently
        try:
            shutil.rmtree(directory.scratch, ignore_errors=True)
            directory.scratch.mkdir(parents=True)
            yield directory
        finally:
            shutil.rmtree(directory.scratch, ignore_errors=True)
            if lock.is_locked and not directory.manifest.exists():
                shutil.rmtree(private, ignore_errors=True)
            lock.release()


@contextmanager
def ensure_directory(path: Path) -> Iterator[None]:
    """Create `path`, remove the created directories if they stay empty, and convert OSError to VslotError."""
    display_path = path.parent if path.name == PRIVATE_DIRECTORY else path
    created = [directory for directory in (path, *path.parents) if not os.path.exists(directory)]
    try:
        path.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        # A full disk has no file name, and scratch paths are not useful in a message.
        has_file_name = error.filename and PRIVATE_DIRECTORY not in str(error.filename)
        raise VslotError(
            f"{error.filename if has_file_name else display_path}: {error.strerror or error}"
        ) from error
    finally:
        _remove_empty_directories(created)


def _encode_entries(files: Iterable[tuple[str, str]]) -> bytes:
    # The NUL comes first, so a truncated entry does not corrupt the next. No name contains "//".
    return b"".join(os.fsencode(f"\0{name}//{digest}") for name, digest in files)


def _remove_empty_directories(directories: list[Path]) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()
