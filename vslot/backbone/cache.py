"""A size-limited disk cache of named arrays per image. Does not import torch.

Processes share the cache without locks: entries are created by atomic rename, and a missing or corrupt entry
is recomputed.
"""

import contextlib
import hashlib
import json
import logging
import os
import uuid
from pathlib import Path

import numpy as np
import platformdirs
import safetensors
import safetensors.numpy

from vslot.checksum import compute_checksum
from vslot.errors import VslotError

DEFAULT_CAP_GB = 10.0
# A process rescans the directory after writing one quota, and leaves several quotas free, so that concurrent
# writers cannot exceed the cap together.
WRITE_QUOTA_FRACTION = 0.01
RESERVED_QUOTA_COUNT = 8
# Images can be reconstructed from features, so only the owner may read them.
PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE = 0o700, 0o600


class FeatureCache:
    def __init__(self) -> None:
        self.folder = Path(os.environ.get("VSLOT_CACHE") or platformdirs.user_cache_dir("vslot")).expanduser()
        cap = os.environ.get("VSLOT_CACHE_GB") or DEFAULT_CAP_GB
        try:
            self.cap = int(float(cap) * 1e9)
        except ValueError, OverflowError:
            raise VslotError(f"VSLOT_CACHE_GB: {cap!r} is not a number of gigabytes") from None
        # Restrict an existing cache. Its parent may be a user directory, so it keeps its mode.
        with contextlib.suppress(OSError):
            (self.folder / "features").chmod(PRIVATE_DIRECTORY_MODE)

    def list_entries(self) -> list[tuple[float, int, Path]]:
        """Return (access time, bytes, path), oldest first. The pattern matches only vslot's own files."""
        entries = []
        for path in self.folder.glob("features/" + "[0-9a-f]" * 32 + "/*.vslot*"):
            with contextlib.suppress(FileNotFoundError):
                stat = path.stat()
                entries.append((stat.st_mtime, stat.st_size, path))
        return sorted(entries)

    def usage(self) -> tuple[int, int]:
        """Return the entry count and the total size in bytes."""
        entries = self.list_entries()
        return len(entries), sum(size for _, size, _ in entries)

    def clear(self) -> None:
        for *_, path in self.list_entries():
            _remove_entry(path)

    def open_clip_cache(self, key: dict[str, object], keyframe_count: int) -> ClipCache:
        """Return the cache of one clip. `key` holds every parameter that affects its entries."""
        name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
        return ClipCache(self, self.folder / "features" / name, keyframe_count)


def _remove_entry(path: Path) -> None:
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # the directory is not empty
        path.parent.rmdir()


class ClipCache:
    def __init__(self, cache: FeatureCache, directory: Path, keyframe_count: int) -> None:
        self.cache, self.directory, self.keyframe_count = cache, directory, keyframe_count
        self._quota_bytes = 0
        self._is_full = False

    def _get_entry_path(self, name: str) -> Path:
        return self.directory / f"{name}.vslot"

    def get(self, name: str) -> dict[str, np.ndarray] | None:
        try:
            arrays = safetensors.numpy.load(self._get_entry_path(name).read_bytes())
            if arrays.pop("checksum") != compute_checksum(arrays):
                return None
        except OSError, KeyError, safetensors.SafetensorError:
            return None
        with contextlib.suppress(OSError):  # a read-only cache is still usable
            os.utime(self._get_entry_path(name))
        return arrays

    def put(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        """Store the entry if it fits. The cache is optional, so a write error only disables writing."""
        try:
            if not self._is_full:
                self._write_entry(name, arrays)
        except OSError as error:
            logging.getLogger("vslot").warning(
                "%s: features are not cached: %s", self.cache.folder, error.strerror
            )
            self._is_full = True

    def _write_entry(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        data = safetensors.numpy.save(arrays | {"checksum": np.array(compute_checksum(arrays))})
        if len(data) > self._quota_bytes:
            self._reserve_space(len(data))
        if self._is_full:
            return
        self._quota_bytes -= len(data)
        self.directory.parent.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
        self.directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        temporary_path = self._get_entry_path(name).with_suffix(f".vslot-{uuid.uuid4().hex}")
        try:
            temporary_path.touch(PRIVATE_FILE_MODE)
            temporary_path.write_bytes(data)
            temporary_path.replace(self._get_entry_path(name))
        finally:
            temporary_path.unlink(missing_ok=True)

    def _reserve_space(self, size: int) -> None:
        cap, entries = self.cache.cap, self.cache.list_entries()
        self._quota_bytes = max(size, int(cap * WRITE_QUOTA_FRACTION))
        excess = (
            sum(entry[1] for entry in entries)
            + self._quota_bytes
            - cap * (1 - RESERVED_QUOTA_COUNT * WRITE_QUOTA_FRACTION)
        )
        # A clip is read sequentially, so evicting its own entries would only cause misses. A clip that
        # exceeds the cap evicts nothing.
        if size * self.keyframe_count <= cap:
            for _, entry_size, path in entries:
                if excess > 0 and path.parent != self.directory:
                    _remove_entry(path)
                    excess -= entry_size
        self._is_full = excess > 0
