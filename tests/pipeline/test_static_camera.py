"""Small and many objects through the whole pipeline, with the real networks, on rendered videos."""

import numpy as np
import pytest
from PIL import Image

import vslot
from tests.blobs import compute_idf1
from tools.swarms import cells, swarm

pytestmark = pytest.mark.usefixtures("shared_networks")

OPTIONS = {"size": 168, "device": "cpu", "source_fps": 25}


def render(shots):
    shots = list(shots)
    return shots, [shot.rgb for shot in shots]


@pytest.fixture(scope="module")
def crowd():
    return render(swarm(36, 60, room=70))


def test_more_objects_than_slots_keep_their_ids_in_a_file(crowd):
    shots, frames = crowd
    assert compute_idf1(shots, vslot.segment(frames, **OPTIONS).masks) > 90


def test_a_stream_with_a_short_delay_finds_them_from_its_first_frame(crowd):
    shots, frames = crowd
    assert compute_idf1(shots, [x.mask for x in vslot.stream(iter(frames), delay=1, **OPTIONS)]) > 85


def test_a_run_stores_the_parent_of_each_daughter_cell(tmp_path):
    shots, frames = render(cells(12, 50))
    run = vslot.Run.open(vslot.segment(frames, tmp_path / "run", overlay=False, **OPTIONS))
    tracks = {track.id: track for track in run.tracks}
    assert compute_idf1(shots, [result.mask for result in run.masks()]) > 90
    assert len(run.parents) == 2 * 4
    assert {tracks[daughter].first - tracks[parent].last for daughter, parent in run.parents.items()} <= {
        1,
        2,
    }


def test_a_known_count_keeps_every_animal_and_a_higher_one_gives_a_warning(tmp_path):
    shots, frames = render(swarm(10, 40))
    run = vslot.segment(frames, tmp_path / "run", objects=10, overlay=False, **OPTIONS)
    assert [track.id for track in run.tracks] == list(range(1, 11))
    assert run.warnings == []
    assert compute_idf1(shots, [result.mask for result in run.masks()]) > 95
    retracked = vslot.track(run, tmp_path / "more", objects=1000, source=frames, overlay=False)
    assert retracked.tracks == run.tracks
    assert "only 10 of the 1000" in retracked.warnings[0]


@pytest.mark.parametrize("objects", [None, 6])
def test_a_stream_continues_after_a_cut(objects):
    (_, first), (shots, second) = render(swarm(6, 30)), render(swarm(6, 40, seed=1))
    frames = [*first, *(200 - rgb // 4 * 3 for rgb in second)]
    results = list(vslot.stream(iter(frames), objects=objects, **OPTIONS))
    assert compute_idf1(shots, [result.mask for result in results[30:]]) > 85
    assert len(results[20].scores.keys() & results[-1].scores.keys()) == (objects or 0)


def test_a_run_of_several_windows_has_the_masks_of_segmenting_in_memory(tmp_path):
    _, frames = render(swarm(6, 50))
    options = OPTIONS | {"objects": 4, "overlay": False, "size": 112, "delay": 3}
    run = vslot.segment(frames, tmp_path / "run", **options)
    assert run.windows > 2
    assert len(run.tracks) == 4
    assert np.array_equal([result.mask for result in run.masks()], vslot.segment(frames, **options).masks)


@pytest.mark.parametrize("result_count", [1, 15])  # before the first background, and at a held keyframe
def test_a_state_resumes_with_the_same_ids(result_count):
    _, frames = render(swarm(4, 30))
    options = OPTIONS | {"delay": 1, "size": 112}
    session, expected, state = vslot.Session(**options), [], None
    for rgb in frames:
        expected += session.push(rgb)
        state = state or (session.state() if len(expected) >= result_count else None)
    expected += session.flush()
    resumed = vslot.Session(state=state, **options)
    actual = [
        result for rgb in frames[resumed.first_frame :] for result in resumed.push(rgb)
    ] + resumed.flush()
    assert np.array_equal([x.mask for x in actual], [x.mask for x in expected[-len(actual) :]])


@pytest.mark.parametrize("kind", ["cells", "swimmers in a light that is switched"])
def test_an_arena_within_a_large_ignore_mask(tmp_path, kind):
    shots, frames = render(cells(9, 30) if kind == "cells" else swarm(6, 40))
    if kind == "cells":
        frames = [rgb + np.minimum(255 - rgb, 20) for rgb in frames]
    else:
        frames[20:] = [(0.75 * rgb).astype(np.uint8) for rgb in frames[20:]]
    padding = [(0, 40), (0, 450)]
    is_ignored = np.pad(np.zeros(frames[0].shape[:2], bool), padding, constant_values=True)
    Image.fromarray(is_ignored).save(tmp_path / "ignore.png")
    frames = [np.pad(rgb, [*padding, (0, 0)], constant_values=150) for rgb in frames]
    masks = vslot.segment(frames, ignore_mask=tmp_path / "ignore.png", **OPTIONS | {"size": 112}).masks
    assert compute_idf1(shots, masks) > 85
    assert not masks[:, is_ignored].any()
