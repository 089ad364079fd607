import os
import subprocess
import sys

import numpy as np
import pytest

from vslot import VslotError
from vslot.backbone.cache import FeatureCache


def create_entry(index):
    return {"features": np.full(5000, index, np.float16)}  # 10 KB


def fill_cache(name, count):
    cache = FeatureCache().open_clip_cache({"clip": name}, count)
    for index in range(count):
        cache.put(index, create_entry(index))
    return cache


def list_cached_indices(cache, count):
    return [index for index in range(count) if cache.get(index)]


def test_entries_are_found_by_key_and_frame():
    assert np.array_equal(fill_cache("a", 3).get(2)["features"], create_entry(2)["features"])
    assert FeatureCache().open_clip_cache({"clip": "b"}, 3).get(2) is None
    assert FeatureCache().usage()[0] == 3


@pytest.mark.parametrize("corrupt", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-9] + b"\1" + b[-8:]])
def test_corrupt_entry_is_a_miss_until_rewritten(corrupt):
    cache = fill_cache("a", 1)
    path = FeatureCache().list_entries()[0][2]
    path.write_bytes(corrupt(path.read_bytes()))
    assert cache.get(0) is None
    assert list_cached_indices(fill_cache("a", 1), 1) == [0]


def test_eviction_is_least_recently_used(monkeypatch):
    monkeypatch.setenv("VSLOT_CACHE_GB", "0.001")
    used, unused = fill_cache("used", 40), fill_cache("unused", 40)
    for *_, path in FeatureCache().list_entries():
        os.utime(path, (1, 1))
    list_cached_indices(used, 40)
    new = fill_cache("new", 40)
    assert len(list_cached_indices(used, 40)) == len(list_cached_indices(new, 40)) == 40
    assert len(list_cached_indices(unused, 40)) < 20
    assert FeatureCache().usage()[1] <= 1e6


def test_a_clip_larger_than_the_cap_evicts_nothing_and_keeps_its_start(monkeypatch):
    monkeypatch.setenv("VSLOT_CACHE_GB", "0.001")
    small, large = fill_cache("small", 40), fill_cache("large", 200)
    kept = list_cached_indices(large, 200)
    assert len(list_cached_indices(small, 40)) == 40
    assert 40 < len(kept) < 60
    assert kept == list(range(len(kept)))


def test_concurrent_processes_respect_the_cap_and_write_complete_entries(monkeypatch):
    monkeypatch.setenv("VSLOT_CACHE_GB", "0.001")
    writers = [subprocess.Popen([sys.executable, __file__, names]) for names in ("abc", "acb")]
    assert [writer.wait() for writer in writers] == [0, 0]
    caches = [FeatureCache().open_clip_cache({"clip": name}, 60) for name in "abc"]
    entries = [(n, arrays) for cache in caches for n in range(60) if (arrays := cache.get(n))]
    assert len(entries) > 60
    assert all((arrays["features"] == n).all() for n, arrays in entries)
    assert FeatureCache().usage()[1] <= 1e6


def test_clear_leaves_other_files(cache_directory):
    fill_cache("a", 2)
    (user_file := cache_directory / "features" / "notes.vslot").write_text("mine")
    FeatureCache().clear()
    assert list(user_file.parent.iterdir()) == [user_file]


def test_a_cache_that_cannot_be_written_warns_once(cache_directory, caplog):
    (cache_directory / "features").write_text("not a directory")
    assert list_cached_indices(fill_cache("a", 3), 3) == []
    assert len(caplog.records) == 1


def test_an_invalid_cap_error_names_the_variable(monkeypatch):
    monkeypatch.setenv("VSLOT_CACHE_GB", "lots")
    with pytest.raises(VslotError, match="VSLOT_CACHE_GB"):
        FeatureCache()


if __name__ == "__main__":
    for clip in sys.argv[1]:
        fill_cache(clip, 60)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_only_the_owner_can_read_the_cache(cache_directory, request):
    previous_umask = os.umask(0)
    request.addfinalizer(lambda: os.umask(previous_umask))
    cache_directory.chmod(0o755)
    fill_cache("a", 2)
    assert (
        sorted(path.stat().st_mode & 0o777 for path in cache_directory.rglob("*"))
        == [0o600] * 2 + [0o700] * 2
    )

    (cache_directory / "features").chmod(0o755)  # the mode that vslot 0.1 used
    assert list_cached_indices(FeatureCache().open_clip_cache({"clip": "a"}, 2), 2) == [0, 1]
    assert (cache_directory / "features").stat().st_mode & 0o777 == 0o700
    assert cache_directory.stat().st_mode & 0o777 == 0o755
