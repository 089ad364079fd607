import json
import shutil

import numpy as np
import pytest

import vslot
from tests.exports.runs import random_masks, store_run
from vslot import Run, VslotError
from vslot.config.resolution import resolve_settings

MASKS = random_masks(0)


def test_no_bit_flip_changes_results_silently(tmp_path):
    def read_run():
        run = Run.open(tmp_path)
        return [(r.index, r.time, r.name, r.scores, r.mask.tobytes()) for r in run.masks()], run.tracks

    store_run(tmp_path, MASKS)
    file, rng = tmp_path / "store/000001.safetensors", np.random.default_rng(0)
    original, expected, rejected_count = file.read_bytes(), read_run(), 0
    for position in rng.integers(0, len(original), 300):
        corrupt = bytearray(original)
        corrupt[position] ^= 1 << rng.integers(8)
        file.write_bytes(corrupt)
        try:
            assert read_run() == expected
        except VslotError as error:
            rejected_count += "000001.safetensors: this part of the run is missing or corrupt" in str(error)
    assert rejected_count > 280


@pytest.mark.parametrize("foreign_file", ["run/store/000000.safetensors", "other/store/000001.safetensors"])
def test_a_window_at_the_wrong_index_is_rejected(tmp_path, foreign_file):
    store_run(tmp_path / "run", MASKS)
    store_run(tmp_path / "other", random_masks(1))
    shutil.copy(tmp_path / foreign_file, tmp_path / "run/store/000001.safetensors")
    with pytest.raises(VslotError, match="corrupt"):
        vslot.export(tmp_path / "run", tmp_path / "out", "mot")


@pytest.mark.parametrize("change", [{"source": None}, {"frames": "6"}, {"format": 9}, {"settings": []}])
def test_one_invalid_record_does_not_stop_a_directory_export(tmp_path, change):
    for name in ("bad", "good"):
        store_run(tmp_path / "runs" / name, MASKS)
    file = tmp_path / "runs/bad/run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    written = vslot.export(tmp_path / "runs", tmp_path / "out", "npz")
    assert [warning[:23] for warning in written.warnings] == ["bad: skipped: run.json:"]
    assert np.array_equal(np.load(tmp_path / "out/good.npz")["masks"], MASKS)


def test_obsolete_settings_are_ignored(tmp_path):
    run = store_run(tmp_path, MASKS)
    record = json.loads(run.to_json())
    record["settings"] |= {"retired": 3, "tracker": "retired", "slots": 5}
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert Run.open(tmp_path).settings == resolve_settings(tmp_path) == vslot.Settings(slots=5)
