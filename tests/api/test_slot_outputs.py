"""The outputs that show slots: their overlay, their embeddings and their seeds."""

import json

import numpy as np
import pytest
from PIL import Image

import vslot
from vslot.visualization.palette import get_palette

pytestmark = pytest.mark.usefixtures("shared_cache", "shared_networks")
SMALL = {"preset": "paper", "size": 112, "slots": 3, "device": "cpu"}


@pytest.fixture
def run(square_video, tmp_path):
    return vslot.segment(square_video, tmp_path / "run", end=0.3, overlay=False, **SMALL)


def read_frames(directory):
    return np.array([Image.open(path) for path in sorted(directory.glob("*.png"))])


def read_masks(run):
    return np.array([result.mask for result in run.masks()])


def test_slots_are_drawn_before_merging(run, tmp_path):
    merged = vslot.track(run, tmp_path / "merged", tracker="merger", merge_threshold=0)
    assert len(merged.tracks) < len(run.tracks)
    vslot.render(merged, tmp_path / "frames", color_by="slot", opacity=1, labels=False)
    assert np.array_equal(read_frames(tmp_path / "frames"), get_palette()[read_masks(run)])


def test_a_slot_vector_is_that_of_the_tracks_slot(run, tmp_path):
    vslot.export(run, tmp_path / "vectors.npz", "embeddings")
    arrays, (window,) = np.load(tmp_path / "vectors.npz"), run.slots()
    rows = list(zip(arrays["frames"].tolist(), arrays["ids"].tolist(), strict=True))
    assert rows == [(result.index, track_id) for result in run.masks() for track_id in result.scores]
    expected = [window["slots"][frame][window["ids"][frame] == track_id][0] for frame, track_id in rows]
    np.testing.assert_allclose(arrays["slots"], expected, atol=1e-3)


def test_a_painted_object_has_a_feature_but_no_slot(run, square_video, tmp_path):
    mask = np.zeros((64, 96), np.uint8)
    mask[:13, :12] = 9  # the first patch, and a fifth of a pixel of the one below
    Image.fromarray(mask.astype(np.uint16)).save(run.path / "masks/00001.png")
    vslot.export(run.path, tmp_path / "vectors.npz", "embeddings", keep=[9])
    vslot.extract(square_video, tmp_path / "tokens", config=run)
    arrays, tokens = np.load(tmp_path / "vectors.npz"), np.load(tmp_path / "tokens/features/00001.npy")
    expected = np.average(tokens[:2, 0], axis=0, weights=[12.8, 0.2])
    np.testing.assert_allclose(arrays["features"], [expected], atol=1e-3)
    assert np.isnan(arrays["slots"]).all()


def test_the_saliency_index_has_settings_and_seeds_in_source_pixels(square_frames, tmp_path):
    vslot.saliency(square_frames[:2], tmp_path / "maps", attention=True, crop="16,8,80,50", **SMALL)
    index = json.loads((tmp_path / "maps/saliency.json").read_text())
    assert index["settings"]["slots"] == 3
    assert [(record["frame"], len(record["seeds"])) for record in index["frames"]] == [(0, 3), (1, 3)]
    row, column = divmod(int(np.load(tmp_path / "maps/maps/00001.npy").argmax()), 8)
    expected = {"x": 21 + 10 * column, "y": 13 + 10 * row, "row": row, "column": column}
    assert index["frames"][1]["seeds"][0] == expected
    assert Image.open(tmp_path / "maps/attention/00001.png").size == (2 * 56, 2 * 35)
