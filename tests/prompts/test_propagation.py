"""Prompts on the real backbone."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

import vslot
from benchmarks.prompts import measure_clip
from tools.swarms import swarm
from vslot import VslotError
from vslot.backbone.extractor import FeatureExtractor
from vslot.evaluation import GroundTruthMasks
from vslot.pipeline import factory as factory_module
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.run_writer import RunWriter
from vslot.prompts.propagation.config import PropagationConfig
from vslot.video import open_clip

pytestmark = pytest.mark.usefixtures("shared_cache", "shared_networks")
DEMO = "assets/demo.mp4"
SMALL = {"size": 224, "device": "cpu"}
NO_TRACKS = SMALL | {"min_score": 1}  # no automatic track to select, so every prompt is propagated
CAR, DUCK, BEAR, BALL = 1, 2, 3, 5


@pytest.fixture(scope="module")
def frames():
    return [cv2.resize(f.rgb, (320, 180), interpolation=cv2.INTER_AREA) for f in open_clip(DEMO).frames()][
        :48
    ]


@pytest.fixture(scope="module")
def ground_truth():
    return np.load("assets/demo-masks.npz")["masks"][:48, ::2, ::2]


def find_interior_point(mask):
    y, x = np.unravel_index(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5).argmax(), mask.shape)
    return x, y


def compute_min_iou(predicted, expected):
    return ((predicted & expected).sum((1, 2)) / (predicted | expected).sum((1, 2))).min()


def write_table(path, *rows):
    path.write_text("frame,id,x,y\n" + "\n".join(",".join(map(str, row)) for row in rows))
    return path


def summarize_results(results):
    return [(r.index, r.scores, r.mask.tobytes()) for r in results]


def test_points_apply_in_both_directions(frames, ground_truth):
    point = [
        (*find_interior_point(ground_truth[22] == BALL), 22),
        find_interior_point(ground_truth[0] == BEAR),
        (*find_interior_point(ground_truth[47] == CAR), 47),
    ]
    masks = vslot.segment(frames, point=point, **SMALL).masks
    assert np.unique(masks).tolist() == [0, 1, 2, 3]
    for track, object_id in enumerate((BALL, BEAR, CAR), 1):
        assert compute_min_iou(masks == track, ground_truth == object_id) > 0.6


def test_the_backward_pass_does_not_depend_on_its_chunk_length(frames, ground_truth, monkeypatch):
    options = NO_TRACKS | {"point": (*find_interior_point(ground_truth[22] == BALL), 22)}
    expected = vslot.segment(frames[:24], **options).masks
    assert compute_min_iou(expected == 1, ground_truth[:24] == BALL) > 0.6
    monkeypatch.setattr(
        factory_module, "PropagationConfig", lambda: PropagationConfig(reverse_chunk_frame_count=7)
    )
    assert np.array_equal(vslot.segment(frames[:24], **options).masks, expected)


def test_a_point_gives_the_automatic_track(frames, ground_truth):
    automatic, (x, y) = vslot.segment(frames[:6], **SMALL).masks, find_interior_point(ground_truth[3] == CAR)
    masks = vslot.segment(frames[:6], point=(x, y, 3), **SMALL).masks
    assert np.array_equal(masks, automatic == automatic[3, y, x])


def test_boxes_and_masks_keep_their_ids_within_a_crop(frames, ground_truth, tmp_path):
    box = cv2.boundingRect((ground_truth[10] == CAR).view(np.uint8))
    (tmp_path / "p.csv").write_text("frame,id,left,top,width,height\n10,300,{},{},{},{}".format(*box))
    Image.fromarray((ground_truth[0] == CAR) * np.uint16(300)).save(tmp_path / "p.png")
    for name in ("p.csv", "p.png"):
        masks = vslot.segment(frames, prompts=tmp_path / name, crop="30,40,240,140", **SMALL).masks
        assert np.unique(masks).tolist() == [0, 300]
        assert compute_min_iou(masks == 300, ground_truth == CAR) > 0.7


def test_a_later_prompt_corrects_an_id_from_there(frames, ground_truth, tmp_path):
    rows = (
        (0, 4, *find_interior_point(ground_truth[0] == CAR)),
        (0, 9, *find_interior_point(ground_truth[0] == DUCK)),
    )
    later = (
        (20, 4, *find_interior_point(ground_truth[20] == BEAR)),
        (30, 0, *find_interior_point(ground_truth[30] == DUCK)),
    )
    masks = vslot.segment(frames, prompts=write_table(tmp_path / "p.csv", *rows, *later), **SMALL).masks
    assert compute_min_iou(masks[:15] == 4, ground_truth[:15] == CAR) > 0.7
    assert compute_min_iou(masks[20:] == 4, ground_truth[20:] == BEAR) > 0.6
    assert compute_min_iou(masks[:25] == 9, ground_truth[:25] == DUCK) > 0.6
    assert (masks[30:] == 9).sum() < 0.05 * (ground_truth[30:] == DUCK).sum()


def test_background_point_propagates_background_region(frames, ground_truth):
    masks = vslot.segment(frames, point=(270, 150), **SMALL).masks > 0
    assert masks.mean((1, 2)).min() > 0.01
    assert (masks & (ground_truth > 0)).sum() < 0.05 * masks.sum()


def draw_cars(frames, ground_truth, *placements):
    """Return a background frame with the demo's car at each (left edge, channel order) in `placements`."""
    left, top, width, height = cv2.boundingRect((ground_truth[0] == CAR).view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    image = cv2.resize(frames[0][110:, 170:], (320, 180))
    for x, colours in placements:
        np.copyto(
            image[60 : 60 + height, x : x + width],
            frames[0][box][..., colours],
            where=ground_truth[0][box][..., None] == CAR,
        )
    return image


def test_id_reappears_on_its_object_and_not_on_distractor(frames, ground_truth):
    red, blue, none = (
        draw_cars(frames, ground_truth, (100, [0, 1, 2])),
        draw_cars(frames, ground_truth, (100, [2, 1, 0])),
        draw_cars(frames, ground_truth),
    )
    masks = vslot.segment([red, none, blue, none, red], point=(145, 88), key_rate=0, **NO_TRACKS).masks
    assert masks.any((1, 2)).tolist() == [True, False, False, False, True]


def test_id_does_not_spread_to_identical_object(frames, ground_truth):
    video = [
        draw_cars(frames, ground_truth, (x, [0, 1, 2]), (200, [0, 1, 2]))
        for x in (10, 30, 50, 70, 90, 60, 30)
    ]
    masks = vslot.segment(video, point=(55, 88), key_rate=0, **NO_TRACKS).masks
    assert masks.sum((1, 2)).min() > 1500
    assert not masks[..., 200:].any()


def test_prompts_work_with_plain_features(frames, ground_truth):
    result = vslot.segment(
        frames, point=find_interior_point(ground_truth[0] == CAR), keys="features", **SMALL
    )
    assert compute_min_iou(result.masks == 1, ground_truth == CAR) > 0.5


def test_stream_propagates_forward_only_and_resumes_from_state(frames, ground_truth, caplog):
    point = [
        find_interior_point(ground_truth[0] == CAR),
        (*find_interior_point(ground_truth[30] == BALL), 30),
        (5, 5, 99),
    ]
    options = SMALL | {"point": point, "delay": 1}
    uninterrupted = list(vslot.stream(iter(frames), **options))
    masks = np.array([result.mask for result in uninterrupted])
    assert not (masks[:25] == 2).any()
    assert compute_min_iou(masks[30:] == 2, ground_truth[30:] == BALL) > 0.6
    assert "frame 99 is after the last frame that was read, 47" in caplog.text
    with vslot.Session(**options) as first:
        before = [result for frame in frames[:36] for result in first.push(frame)]
        state = first.state()
    second = vslot.Session(state=state, **options)
    after = [result for frame in frames[second.first_frame :] for result in second.push(frame)]
    assert before
    assert summarize_results(before + after + second.flush()) == summarize_results(uninterrupted)


def test_a_stream_rejects_a_prompt_on_a_skipped_frame(frames):
    with pytest.raises(VslotError, match="--point 9,9@3: frame 3 is corrupt, or skipped by --fps"):
        list(vslot.stream(iter(frames[:12]), point="9,9@3", fps=6, size=56, device="cpu"))


def interrupt_after(monkeypatch, windows):
    """Interrupt the next run after it has stored `windows` windows."""
    checkpoint = RunWriter.checkpoint

    def checkpoint_and_interrupt(writer, *args):
        checkpoint(writer, *args)
        if writer.run.windows == windows:
            monkeypatch.setattr(RunWriter, "checkpoint", checkpoint)
            raise KeyboardInterrupt

    monkeypatch.setattr(RunWriter, "checkpoint", checkpoint_and_interrupt)


def test_an_unfinished_run_rejects_different_prompts(frames, ground_truth, tmp_path, monkeypatch):
    rows = (
        (3, 1, *find_interior_point(ground_truth[3] == CAR)),
        (21, 2, *find_interior_point(ground_truth[21] == DUCK)),
    )
    options = SMALL | {"delay": 1, "overlay": False, "masks": False}
    interrupt_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        vslot.segment(frames, tmp_path / "run", prompts=write_table(tmp_path / "a.csv", *rows), **options)
    with pytest.raises(VslotError, match="unfinished run with other prompts"):
        vslot.segment(frames, tmp_path / "run", prompts=write_table(tmp_path / "a.csv", rows[0]), **options)
    run = vslot.segment(frames, tmp_path / "run", prompts=write_table(tmp_path / "b.csv", *rows), **options)
    assert [track.id for track in run.tracks] == [1, 2]


def test_a_run_keeps_its_prompts_and_no_path(tmp_path, contents):
    private_directory = tmp_path / "patient-smith"
    private_directory.mkdir()
    Image.fromarray(np.load("assets/demo-masks.npz")["masks"][4] == CAR).save(private_directory / "4.png")
    first = vslot.segment(
        DEMO, tmp_path / "first", prompts=private_directory, end=0.5, overlay=False, **SMALL
    )
    expected = summarize_results(first.masks())
    assert not [name for name, data in contents(first.path).items() if b"smith" in data or "smith" in name]
    assert json.loads((first.path / "run.json").read_text())["settings"]["prompts"] == "store/prompts"
    shutil.rmtree(private_directory)
    run = first.path.rename(tmp_path / "run")
    assert summarize_results(vslot.segment(DEMO, run, config=run, overwrite=True).masks()) == expected

    script = "import sys, vslot; vslot.track(*sys.argv[1:], overlay=False); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, run, tmp_path / "again"], check=True)
    assert summarize_results(vslot.Run.open(tmp_path / "again").masks()) == expected
    other = vslot.track(run, tmp_path / "other", point=(296, 90), overlay=False)
    assert other.settings.prompts is None
    assert not (other.path / "store/prompts").exists()


def test_track_runs_the_backbone_only_on_the_prompted_frame(frames, ground_truth, tmp_path, monkeypatch):
    run = vslot.segment(frames, tmp_path / "run", objects=1, overlay=False, size=210, device="cpu")
    compute, computed_images = FeatureExtractor._compute, []
    monkeypatch.setattr(
        FeatureExtractor, "_compute", lambda self, rgbs: computed_images.extend(rgbs) or compute(self, rgbs)
    )
    new = vslot.track(
        run, tmp_path / "new", source=frames, point=(*find_interior_point(ground_truth[17] == BEAR), 17)
    )
    assert len(computed_images) == 1
    assert not new.warnings
    assert compute_min_iou(np.array([result.mask for result in new.masks()]) == 1, ground_truth == BEAR) > 0.6


def test_sessions_sharing_a_factory_are_independent(frames, ground_truth):
    factory = PipelineFactory(
        vslot.Settings.resolve(point="{},{}".format(*find_interior_point(ground_truth[0] == CAR)), **SMALL)
    )
    clips = open_clip(frames[:6]), open_clip(frames[:12], start=0.25)
    alone = [
        summarize_results(vslot.Session(factory=PipelineFactory(factory.settings), clip=clip).results())
        for clip in clips
    ]
    together = zip(*(vslot.Session(factory=factory, clip=clip).results() for clip in clips), strict=True)
    assert [summarize_results(results) for results in zip(*together, strict=True)] == alone


def get_position(labeled_frames, animal, frame):
    return labeled_frames[frame].centres[animal].round().astype(int).tolist()


def match_animals(results, labeled_frames, track):
    """Return for each frame the index of the animal that has id `track`, or None."""
    animals = []
    for result, labeled_frame in zip(results, labeled_frames, strict=True):
        regions = result.runs.regions
        distances = [
            np.hypot(*(labeled_frame.centres - centre).T)
            for centre in regions.centroids[regions.ids == track]
        ]
        animals.append(int(distances[0].argmin()) if distances and distances[0].min() < 10 else None)
    return animals


def test_a_prompt_binds_to_a_blob_track(tmp_path):
    labeled_frames = list(swarm(4, 60, room=160))
    video, options = (
        [labeled_frame.rgb for labeled_frame in labeled_frames],
        {"size": 112, "device": "cpu", "delay": 2, "overlay": False},
    )
    rows = (
        (25, 7, *get_position(labeled_frames, 2, 25)),
        (0, 3, *get_position(labeled_frames, 0, 0)),
        (40, 3, *get_position(labeled_frames, 2, 40)),
    )
    options["prompts"] = write_table(tmp_path / "p.csv", *rows)
    run = vslot.segment(video, tmp_path / "run", **options)
    assert [track.id for track in run.tracks] == [3, 7]
    assert match_animals(run.masks(), labeled_frames, 7) == [2] * 40 + [0] * 20
    assert match_animals(run.masks(), labeled_frames, 3) == [0] * 40 + [2] * 20
    assert summarize_results(vslot.track(run, tmp_path / "again", source=video).masks()) == summarize_results(
        run.masks()
    )


def test_a_stream_selects_a_blob_track_from_its_prompt_on(caplog):
    labeled_frames = list(swarm(4, 40, room=160))
    x, y = get_position(labeled_frames, 1, 20)
    video = (labeled_frame.rgb for labeled_frame in labeled_frames)
    results = list(vslot.stream(video, point=[(x, y, 20), (x + 1, y, 20)], size=112, device="cpu"))
    assert match_animals(results, labeled_frames, 1) == [None] * 20 + [1] * 20
    assert caplog.messages[-1] == "id 2 has a prompt, but no track"


def test_the_benchmark_scores_each_object_under_its_own_id(frames, ground_truth, tmp_path):
    expected = ground_truth[:6] * (ground_truth[:6] <= DUCK)
    for name, images in (("frames", frames[:6]), ("truth", expected), ("swapped", expected)):
        (tmp_path / name).mkdir()
        for t, image in enumerate(images):
            swap = name == "swapped" and t > 0
            Image.fromarray((3 - image) % 3 if swap else image).save(tmp_path / f"{name}/{t:05d}.png")
    for kind in ("mask", "point", "box"):
        assert (
            measure_clip(kind, tmp_path / "frames", GroundTruthMasks(tmp_path / "truth"), ("size=224",)).min()
            > 70
        )
    assert (
        measure_clip("mask", tmp_path / "frames", GroundTruthMasks(tmp_path / "swapped"), ("size=224",)).max()
        < 5
    )
