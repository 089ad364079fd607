import numpy as np
import pytest

pytest.importorskip("pybullet")

from tools.scenes import stills
from tools.scenes.render import render
from tools.scenes.stills import render_still
from tools.scenes.textures import FAMILIES, TRAINING_FAMILIES, VARIANT_COUNT


def test_still_is_determined_by_its_seed():
    first, again, other = (render_still(seed, 96, 56) for seed in (3, 3, 4))
    assert all(np.array_equal(a, b) for a, b in zip(first, again, strict=True))
    assert not np.array_equal(first[0], other[0])


@pytest.mark.filterwarnings("error")
def test_stills_range_from_empty_to_crowded_and_use_only_training_patterns(monkeypatch):
    families, counts = set(), []

    def spy(meshes, camera, light):
        families.update(
            FAMILIES[part.material.pattern // VARIANT_COUNT] for _, mesh in meshes for part in mesh
        )
        return render(meshes, camera, light)

    monkeypatch.setattr(stills, "render", spy)
    for seed in range(40):
        rgb, ids = render_still(seed, 96, 56)
        assert rgb.shape == (56, 96, 3)
        assert rgb.dtype == np.uint8
        assert ids.shape == (56, 96)
        assert ids.dtype == np.uint8
        assert set(np.unique(ids)) | {0} == set(range(ids.max() + 1))
        counts.append(ids.max())
    assert min(counts) == 0
    assert 10 <= max(counts) <= 15
    assert families == set(TRAINING_FAMILIES)


def test_crowded_stills_show_many_objects():
    assert np.mean([render_still(seed, 160, 90, is_crowded=True)[1].max() for seed in range(4)]) > 5
