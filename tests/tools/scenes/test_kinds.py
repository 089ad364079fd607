from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("pybullet")

from tools.scenes.kinds import KINDS, create_evaluation_scene
from tools.scenes.motion import FRAME_RATE
from tools.scenes.textures import FAMILIES, HELD_OUT_FAMILIES, VARIANT_COUNT

SIZE = 120, 68
STRIDE = 3


def compute_areas(scene, index):
    return np.bincount(scene.render_frame(index, *SIZE)[1].ravel(), minlength=len(scene.objects) + 1)[1:]


def get_visible_times(scene):
    """Return the times in seconds at which each object is visible."""
    indices = np.arange(0, len(scene), STRIDE)
    return [
        indices[is_visible] / FRAME_RATE
        for is_visible in np.array([compute_areas(scene, index) > 0 for index in indices]).T
    ]


def get_max_gap_seconds(seconds):
    return np.diff(seconds).max() - STRIDE / FRAME_RATE


@pytest.mark.parametrize("kind", KINDS)
def test_scene_is_deterministic_and_uses_held_out_patterns(kind):
    scenes = [create_evaluation_scene(kind, seed) for seed in (1, 1, 2)]
    first, repeated, other = (np.dstack(scene.render_frame(len(scene) - 1, *SIZE)) for scene in scenes)
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    parts = scenes[0].background + [
        part for moving_object in scenes[0].objects for part in moving_object.mesh
    ]
    assert {FAMILIES[part.material.pattern // VARIANT_COUNT] for part in parts} <= set(HELD_OUT_FAMILIES)


@pytest.mark.parametrize(
    ("kind", "min_count", "max_count"), [("few", 3, 5), ("many", 14, 20), ("small", 5, 8)]
)
@pytest.mark.parametrize("seed", range(2))
def test_objects_start_in_view_move_and_stay_above_ground(kind, min_count, max_count, seed):
    scene = create_evaluation_scene(kind, seed)
    assert min_count <= np.count_nonzero(compute_areas(scene, 0)) <= max_count
    assert np.ptp(scene.objects[0].positions[:, 2]) > 0.3
    assert (
        min(
            moving_object.get_posed_mesh(len(scene) - 1)[0].points[:, 2].min()
            for moving_object in scene.objects
        )
        > -0.05
    )


def test_small_objects_cover_under_half_a_percent_each():
    assert compute_areas(create_evaluation_scene("small", 0), 0).max() < 0.005 * np.prod(SIZE)


def test_twins_share_shape_and_material():
    assert len({id(moving_object.mesh) for moving_object in create_evaluation_scene("twins", 0).objects}) == 2


@pytest.mark.parametrize(("kind", "moves"), [("camera", True), ("few", False)])
def test_only_a_moving_camera_changes_the_view_of_still_objects(kind, moves):
    scene = create_evaluation_scene(kind, 0)
    frozen = [
        replace(a, positions=a.positions[[0] * len(scene)], rotations=a.rotations[[0] * len(scene)])
        for a in scene.objects
    ]
    first, last = (
        replace(scene, objects=frozen).render_frame(index, *SIZE)[1] for index in (0, len(scene) - 1)
    )
    assert np.array_equal(first, last) != moves


def test_exposure_changes_at_the_middle_frame():
    scene = create_evaluation_scene("exposure", 0)
    before, after = (scene.render_frame(index, *SIZE)[0].mean() for index in (23, 24))
    assert max(before / after, after / before) > 1.3


@pytest.mark.parametrize("seed", range(2))
def test_crossing_objects_partially_occlude_each_other(seed):
    scene = create_evaluation_scene("crossing", seed)
    hidden = []
    for index in range(0, len(scene), 2 * STRIDE):
        unoccluded_areas = [
            compute_areas(replace(scene, objects=[moving_object]), index)[0]
            for moving_object in scene.objects
        ]
        hidden.append((unoccluded_areas - compute_areas(scene, index)) / np.maximum(unoccluded_areas, 20))
    assert np.max(hidden) > 0.3


@pytest.mark.parametrize("seed", range(2))
def test_wall_occludes_objects_for_two_to_five_seconds(seed):
    *hidden, unoccluded = get_visible_times(create_evaluation_scene("occlusion", seed))
    assert all(2 <= get_max_gap_seconds(seconds) <= 5 for seconds in hidden)
    assert get_max_gap_seconds(unoccluded) == 0


@pytest.mark.parametrize("seed", range(2))
def test_objects_return_after_a_new_object_has_entered(seed):
    *returning_objects, late_object = get_visible_times(create_evaluation_scene("returning", seed))
    for seconds in returning_objects:
        exit_time = seconds[np.diff(seconds).argmax()]
        assert 2 <= get_max_gap_seconds(seconds) <= 5
        assert exit_time < late_object[0] < exit_time + get_max_gap_seconds(seconds)


def test_empty_scene_has_no_objects_for_four_seconds():
    assert all(4 <= seconds[0] < 5.5 for seconds in get_visible_times(create_evaluation_scene("empty", 0)))
