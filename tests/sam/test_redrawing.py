"""Redrawing with a fake network that segments by color, and once with the real one."""

import socket
import sys
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import vslot
from tests.prompts.runs import write_incomplete_run
from vslot import VslotError
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.redrawing import TrackRedrawer
from vslot.rle import RunLengthMask
from vslot.sam.composition import create_instances
from vslot.sam.config import SamConfig
from vslot.sam.prompting import BOTTOM_RIGHT, NEGATIVE, POSITIVE
from vslot.types import Result, Window
from vslot.video.selection import open_input

FRAME_COUNT = 12
COLORS = np.array([(110, 110, 110), (230, 30, 30), (30, 30, 230)], np.uint8)
EXPECTED = np.zeros((FRAME_COUNT, 128, 192), np.uint16)
for t, expected_mask in enumerate(EXPECTED):
    expected_mask[16:56, 16 + 4 * t : 56 + 4 * t], expected_mask[80:112, 140 - 2 * t : 172 - 2 * t] = 1, 2


class FakeNetwork:
    """An object is every pixel with the color at its prompt. That color is its memory."""

    size = 256

    def __init__(self, max_step_count=None):
        self.cache_key, self.counts, self.max_step_count = {}, Counter(), max_step_count

    def encode_image(self, rgb):
        self.counts["encoded"] += 1
        return {"rgb": np.ascontiguousarray(rgb[1::2, 1::2])}

    def segment_points(self, features, points, with_memory=True):
        positive = points[points[:, 2] == POSITIVE]
        x, y, _ = (positive[0] if len(positive) else points[points[:, 2] != NEGATIVE].mean(0)) * 128
        return self._segment_color(features, features["rgb"][int(y), int(x)])

    def segment_mask(self, features, mask):
        y, x = np.argwhere(mask).mean(0) / mask.shape
        return self.segment_points(features, np.array([[x, y, BOTTOM_RIGHT]]))

    def propagate_mask(self, features, memories, distance):
        if self.counts["steps"] == self.max_step_count:
            raise KeyboardInterrupt
        self.counts["steps"] += 1
        self.counts["memories"] = max(self.counts["memories"], len(memories))
        return self._segment_color(features, memories[-1][0])

    def _segment_color(self, features, color):
        is_object = np.abs(features["rgb"] - color.astype(int)).max(-1) < 60
        return np.where(is_object, 8, -8).astype(np.float32), (color, color)


def erode_masks(masks):
    return np.array([cv2.erode(mask, np.ones((7, 7))) for mask in masks])


def redraw_masks(masks, network=None, config=None, **options):
    """Return the redrawn `masks`, and the warnings."""
    factory, warnings = PipelineFactory(vslot.Settings.resolve(size=196, **{"key_rate": 12} | options)), []
    factory.sam_network, factory.sam_config = network or FakeNetwork(), config or SamConfig(chunk_keyframes=3)
    results = [
        Result(t, t / 24, "", RunLengthMask.encode(mask), dict.fromkeys(np.unique(mask)[1:].tolist(), 0.5))
        for t, mask in enumerate(masks)
    ]
    redrawer = TrackRedrawer(
        open_input(COLORS[EXPECTED], factory.settings), factory, lambda: [Window(results, [])]
    )
    return np.array([result.mask for result in redrawer.redraw_results({}, warnings.append, False)]), warnings


def compute_min_iou(predicted, expected):
    return ((predicted & expected).sum((1, 2)) / (predicted | expected).sum((1, 2))).min()


@pytest.mark.parametrize("max_segment_keyframes", [50, 3])
def test_tracks_are_redrawn_in_every_frame_and_beyond_their_ends(max_segment_keyframes):
    masks = erode_masks(EXPECTED)
    masks[:4] = masks[10:] = 0
    redrawn, _ = redraw_masks(masks, config=SamConfig(max_segment_keyframes=max_segment_keyframes))
    assert compute_min_iou(redrawn == 1, EXPECTED == 1) > 0.9
    assert compute_min_iou(redrawn == 2, EXPECTED == 2) > 0.9


def test_each_keyframe_is_encoded_once_and_the_memory_is_bounded():
    network = FakeNetwork()
    redraw_masks(np.where(np.arange(FRAME_COUNT)[:, None, None] < 5, 0, EXPECTED), network, key_rate=0)
    assert network.counts == {"encoded": FRAME_COUNT, "steps": 2 * (FRAME_COUNT - 1), "memories": 3}


@pytest.mark.parametrize("config", [SamConfig(min_size=1 / 7), SamConfig(max_concurrent_track_count=1)])
def test_a_track_that_is_too_small_or_one_too_many_stays_as_it_is(config):
    masks = erode_masks(EXPECTED)
    redrawn, (warning,) = redraw_masks(masks, config=config)
    assert np.array_equal(redrawn == 2, masks == 2)
    assert compute_min_iou(redrawn == 1, EXPECTED == 1) > 0.9
    assert "skipped 1 track, such as id 2" in warning


def test_a_track_stays_as_it_is_if_the_network_disagrees():
    masks = np.zeros_like(EXPECTED)
    masks[:, 90:110, 10:30] = 5  # on the background
    assert np.array_equal(redraw_masks(masks)[0], masks)


def test_a_part_that_repeats_a_larger_track_is_dropped():
    masks = EXPECTED.copy()
    masks[:, 40:56] = 7 * (masks[:, 40:56] == 1)
    assert np.unique(redraw_masks(masks)[0]).tolist() == [0, 1, 2]


def test_a_prompted_object_inside_a_more_confident_one_keeps_its_pixels():
    outer, inner = np.full((2, 16, 16), -8, np.float32)
    outer[2:14, 2:14], inner[6:10, 6:10] = 12, 3
    instances = create_instances({1: outer, 2: inner}, (16, 16), allows_nesting=True)
    assert np.array_equal(instances[2].mask > 127, inner > 0)
    assert np.array_equal(instances[1].mask > 127, (outer > 0) & (inner < 0))


def test_a_later_prompt_corrects_from_its_frame_on(tmp_path):
    (tmp_path / "prompts.csv").write_text("frame,id,x,y,left,top,width,height\n3,9,,,28,16,40,40\n7,9,140,96")
    redrawn, _ = redraw_masks(np.zeros_like(EXPECTED), prompts=str(tmp_path / "prompts.csv"), key_rate=0)
    assert compute_min_iou(redrawn == 9, np.concatenate([EXPECTED[:7] == 1, EXPECTED[7:] == 2])) > 0.9


def test_a_mask_prompt_is_propagated(tmp_path):
    Image.fromarray(np.uint16(4) * (EXPECTED[0] == 2)).save(tmp_path / "mask.png")
    redrawn, _ = redraw_masks(np.zeros_like(EXPECTED), prompts=str(tmp_path / "mask.png"))
    assert compute_min_iou(redrawn == 4, EXPECTED == 2) > 0.9


def test_an_interrupted_run_resumes_with_the_same_files(tmp_path, monkeypatch, contents):
    run = vslot.segment(
        COLORS[EXPECTED], tmp_path / "run", preset="paper", model="none", size=56, slots=2, overlay=False
    )

    def track_run(name, network):
        monkeypatch.setattr(PipelineFactory, "sam_network", network)
        vslot.track(run, tmp_path / name, source=COLORS[EXPECTED], propagator="sam2")
        return network.counts["steps"]

    step_count = track_run("expected", FakeNetwork())
    with pytest.raises(KeyboardInterrupt):
        track_run("resumed", FakeNetwork(max_step_count=step_count - 1))
    assert track_run("resumed", FakeNetwork()) < step_count / 2
    skipped = (".vslot", "run.json", "report.html")
    assert contents(tmp_path / "resumed", skipped) == contents(tmp_path / "expected", skipped)


def test_added_and_corrected_objects_are_redrawn_beside_the_other_tracks(fake_session, tmp_path, monkeypatch):
    run = write_incomplete_run(tmp_path)
    monkeypatch.setattr(PipelineFactory, "sam_network", FakeNetwork())
    (tmp_path / "box.csv").write_text("frame,id,left,top,width,height\n2,1,38,76,76,76\n1,3,200,124,74,74")
    new_run = vslot.track(run, tmp_path / "new", add=True, prompts=tmp_path / "box.csv", propagator="sam2")
    before, after = (np.array([result.mask for result in each.masks()]) for each in (run, new_run))
    assert np.array_equal(after[:2] == 1, before[:2] == 1)
    assert np.array_equal(after == 2, before == 2)
    assert after[:, 175, 70].tolist() == [1, 1, 0, 0, 0, 0]
    assert after[:, 160, 232].tolist() == [3] * 6
    assert PipelineFactory.sam_network.counts["steps"] > 0


def test_the_missing_extra_is_a_one_line_error(command, square_video, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "vslot.sam.network", raising=False)
    result = command(f"segment {square_video} -o run --propagator sam2")
    assert result.status == 1
    (line,) = result.err.splitlines()
    assert "needs the extra vslot[sam]" in line
    assert not (tmp_path / "run").exists()


def test_a_stream_rejects_sam2():
    with pytest.raises(VslotError, match="cannot stream"):
        vslot.Session(propagator="sam2")


def test_the_real_network_tracks_a_late_box_without_a_connection(
    command, square_video, square_frames, tmp_path, monkeypatch
):
    pytest.importorskip("transformers")
    factory = PipelineFactory(replace(vslot.Settings(), sam_size=128))
    _ = factory.sam_network, factory.extractor  # downloads the weights
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was attempted"))
    (tmp_path / "box.csv").write_text("frame,id,left,top,width,height\n2,3,16,20,24,24")
    options = "--prompts box.csv --propagator sam2 --sam-size 256 --size 112 --end 0.5 --no-overlay"
    assert command(f"segment {square_video} -o run {options}").err.startswith("SAM 2 will take about")
    masks = np.array([result.mask for result in vslot.Run.open("run").masks()])
    assert compute_min_iou(masks == 3, square_frames[:5, ..., 0] > 200) > 0.85
