"""The full pipeline on the real backbone, on the demo clip with its ground-truth masks."""

from itertools import product
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from vslot.backbone.cache import FeatureCache
from vslot.config.settings import Settings
from vslot.evaluation import score_clip
from vslot.pipeline.factory import PipelineFactory, StoredRunFactory
from vslot.pipeline.session import Session
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("shared_networks")

DEMO = "assets/demo.mp4"


@pytest.fixture(scope="module")
def ground_truth():
    return np.load("assets/demo-masks.npz")["masks"]


@pytest.fixture(scope="module")
def frames():
    return np.stack([frame.rgb for frame in open_clip(DEMO).frames()])


def run_session(factory, clip, state=None):
    """Return the masks, and for each window its detections and the state after it."""
    session, predicted, windows = Session(factory=factory, clip=clip, state=state), [], []
    for window in session.windows():
        predicted += [result.mask for result in window.results]
        windows.append(SimpleNamespace(window=window, state=session.state()))
    return np.array(predicted), windows


def run_pipeline(source, cache=False, state=None, stored=None, **options):
    settings = Settings.resolve(**{"device": "cpu", "size": 336} | options)
    factory = PipelineFactory(settings, cache)
    if stored:
        factory = StoredRunFactory(settings, lambda: (each.window for each in stored))
    return run_session(factory, open_clip(source, fps=settings.fps), state)


def compute_masks(source, **options):
    return run_pipeline(source, **options)[0]


def score_masks(predicted, ground_truth):
    return score_clip(zip(predicted, ground_truth, strict=True), boundaries=False)


def test_default_preset_detects_and_tracks_the_demo_objects(ground_truth):
    scores = score_masks(compute_masks(DEMO, size=644), ground_truth)
    assert scores["proposals"] == 5
    assert scores["id switches"] == 0
    assert scores["J"] > 80
    assert scores["ARI-V"] > 85


def test_paper_preset_covers_the_frame_and_matching_improves_video_scores(frames, ground_truth):
    matched, checkpoints = run_pipeline(frames[:24:2], preset="paper")
    unmatched = compute_masks(frames[:24:2], preset="paper", tracker="none", stored=checkpoints)
    assert set(np.unique(matched)) == set(np.unique(unmatched)) == set(range(1, 8))
    a, b = score_masks(matched, ground_truth[:24:2]), score_masks(unmatched, ground_truth[:24:2])
    assert a["mBO-F"] == pytest.approx(b["mBO-F"], abs=0.5)
    assert a["mBO-V"] > b["mBO-V"] + 5


def test_merge_threshold_controls_the_object_count_on_plain_features(frames):
    counts = [
        len(np.unique(compute_masks(frames[:1], preset="paper", tracker="merger", merge_threshold=t)))
        for t in (0, 0.8, 1)
    ]
    assert counts[0] == 1 < counts[1] < counts[2] == 7


def test_cold_warm_corrupt_and_disabled_cache_give_equal_masks(frames, monkeypatch):
    cold = compute_masks(frames[:12], cache=True)
    assert cold.any()
    assert np.array_equal(compute_masks(frames[:12]), cold)
    FeatureCache().list_entries()[1][2].write_bytes(b"corrupt")
    assert np.array_equal(compute_masks(frames[:12], cache=True), cold)
    monkeypatch.setattr(
        "vslot.backbone.extractor.FeatureExtractor._compute_batch",
        lambda *_: pytest.fail("the backbone ran"),
    )
    assert np.array_equal(compute_masks(frames[:12], cache=True), cold)


def test_each_setting_that_changes_features_has_its_own_entries(frames):
    for count, options in enumerate([{}, {"size": 70}, {"keys": "features"}, {"source": frames[1:2]}], 1):
        compute_masks(**{"source": frames[:1], "size": 56, "cache": True} | options)
        assert FeatureCache().usage()[0] == count


@pytest.mark.parametrize(
    "options", [{}, {"init": "previous", "all_slots": True}, {"preset": "paper", "fps": 6}]
)
def test_resuming_from_checkpoint_gives_identical_masks(frames, shared_cache, monkeypatch, options):
    monkeypatch.setattr("vslot.pipeline.window_policy.WINDOW_KEYFRAMES", 1)
    expected, checkpoints = run_pipeline(frames, cache=True, **options)
    assert len(checkpoints) > 2
    assert expected.any()
    for checkpoint in checkpoints[:2]:
        for stored in (None, checkpoints):
            resumed = compute_masks(frames, cache=True, state=checkpoint.state, stored=stored, **options)
            assert 0 < len(resumed) < len(expected)
            assert np.array_equal(resumed, expected[-len(resumed) :])


def test_all_slots_keeps_the_objects_and_divides_the_background(frames, ground_truth):
    predicted = compute_masks(frames[:11], all_slots=True, size=448)
    assert predicted.min() == 1
    assert len(np.unique(predicted)) > 5
    assert score_masks(predicted, ground_truth[:11])["J"] > 70


def test_objects_and_merge_threshold_control_the_track_count(frames):
    counts = [
        len(np.unique(compute_masks(frames[:6], cache=True, **o))) - 1
        for o in ({"objects": 2}, {}, {"merge_threshold": 0.97})
    ]
    assert 2 == counts[0] < counts[1] < counts[2]


def test_blank_frames_have_no_objects_and_ids_persist_across_them(frames, ground_truth):
    video = frames[:30].copy()
    video[11:17] = 0
    predicted = compute_masks(video, size=448)
    visible_indices = [*range(11), *range(17, 30)]
    scores = score_masks(predicted[visible_indices], ground_truth[visible_indices])
    assert not predicted[11:17].any()
    assert scores["id switches"] == 0
    assert scores["J"] > 70


@pytest.mark.parametrize("level", [0, 128, 255])
def test_uniform_image_has_no_objects_even_with_vignette(level):
    flat = np.full((2, 180, 320, 3), level, np.uint8)
    vignetted = flat * cv2.circle(np.zeros((180, 320), np.uint8), (160, 90), 110, 1, -1)[..., None]
    assert not compute_masks(flat).any()
    assert not compute_masks(vignetted).any()


@pytest.mark.parametrize(
    ("background_color", "fill_color"), [(0, 255), (255, (30, 40, 230)), (110, (230, 30, 30))]
)
def test_textureless_shapes_on_uniform_background_are_objects(background_color, fill_color):
    ground_truth = np.zeros((3, 180, 320), np.uint8)
    for t, ids in enumerate(ground_truth):
        ids[30:80, 40 + 6 * t : 90 + 6 * t] = 1
        cv2.circle(ids, (240 - 6 * t, 120), 25, 2, -1)
    scores = score_masks(
        compute_masks(
            np.where(ground_truth[..., None], fill_color, np.full(3, background_color)).astype(np.uint8),
            size=644,
        ),
        ground_truth,
    )
    assert scores["proposals"] == 2
    assert scores["J"] > 90


def test_silhouettes_are_objects_and_their_arena_is_background():
    ground_truth = np.zeros((3, 240, 320), np.uint8)
    for t, ids in enumerate(ground_truth):
        cv2.ellipse(ids, ((110 + 2 * t, 90), (34, 14), 30), 1, -1)
        cv2.ellipse(ids, ((200, 160 - 2 * t), (34, 14), 100), 2, -1)
    arena = cv2.circle(np.full((240, 320), 90, np.uint8), (160, 120), 115, 200, -1)
    gray = np.where(ground_truth, 30, arena) + np.random.default_rng(0).integers(8, size=ground_truth.shape)
    scores = score_masks(
        compute_masks(gray.astype(np.uint8)[..., None].repeat(3, -1), size=644), ground_truth
    )
    assert scores["proposals"] == 2
    assert scores["J"] > 85


@pytest.mark.parametrize(("shape", "size"), [((16, 16), 112), ((8, 600), 112), ((40, 30), 28), ((1, 1), 28)])
@pytest.mark.parametrize("preset", ["balanced", "paper"])
def test_extreme_shapes_and_more_slots_than_patches(frames, shape, size, preset):
    predicted = compute_masks(
        np.stack([cv2.resize(f, shape[::-1]) for f in frames[:7]]), size=size, preset=preset
    )
    assert predicted.shape == (7, *shape)
    assert preset != "paper" or predicted.all()


@pytest.mark.parametrize(
    ("init", "tracker"), list(product(["previous", "gaussian"], ["merger", "hungarian"]))
)
def test_other_initializations_detect_the_objects(frames, ground_truth, shared_cache, init, tracker):
    predicted = compute_masks(frames[:6], cache=True, init=init, tracker=tracker, size=448)
    assert score_masks(predicted > 0, ground_truth[:6] > 0)["J"] > 70


def test_gaussian_slots_are_determined_by_the_seed(frames):
    a, repeated, b = (
        compute_masks(frames[:1], preset="paper", init="gaussian", seed=seed) for seed in (1, 1, 2)
    )
    assert np.array_equal(a, repeated)
    assert not np.array_equal(a, b)


def test_base_backbone_detects_the_objects(frames, ground_truth):
    predicted, checkpoints = run_pipeline(frames[:2], backbone="base", size=448)
    assert checkpoints[0].window.detections[0].appearance.shape[-1] == 768
    assert score_masks(predicted, ground_truth[:2])["J"] > 70


def test_batch_size_does_not_change_masks_and_halves_on_out_of_memory(frames, monkeypatch):
    factory = PipelineFactory(Settings.resolve(device="cpu", size=336), use_cache=False)
    factory.extractor.batch_size, compute = 16, factory.extractor._compute_batch

    def compute_with_limited_memory(images):
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return compute(images)

    monkeypatch.setattr(factory.extractor, "_compute_batch", compute_with_limited_memory)
    batched = run_session(factory, open_clip(frames[:41]))[0]
    assert factory.extractor.batch_size == 2
    assert score_masks(batched, compute_masks(frames[:41]))["J"] > 97


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("preset", ["balanced", "paper"])
def test_cuda_masks_match_cpu_masks(frames, preset):
    on_cuda, on_cpu = (compute_masks(frames[:24], preset=preset, device=device) for device in ("cuda", "cpu"))
    assert score_masks(on_cuda, on_cpu)["mBO-F"] > (95 if preset == "balanced" else 75)


def test_objects_that_enter_later_are_not_capped_by_the_slot_count(frames, ground_truth):
    clip = np.concatenate([np.zeros_like(frames[:20]), frames[:8]])
    assert (
        score_masks(compute_masks(clip, slots=2, key_rate=0, size=224)[20:], ground_truth[:8])["proposals"]
        > 2
    )
