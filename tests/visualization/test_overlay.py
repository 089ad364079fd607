import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from vslot import VslotError
from vslot.visualization.overlay import draw_overlay
from vslot.visualization.palette import get_palette
from vslot.visualization.style import Style

BARE = Style(fill=False, outline=False, labels=False)
RGB = np.full((80, 120, 3), 100, np.uint8)
RGB.flags.writeable = False
MASK = np.zeros((80, 120), np.uint16)
MASK[10:60, 10:50], MASK[10:60, 50:110] = 1, 300


def get_changed_pixels(style):
    return (draw_overlay(RGB, MASK, style) != RGB).any(-1)


def test_forty_colors_are_far_apart():
    lab = cv2.cvtColor(get_palette()[None, 1:41].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    assert pdist(lab).min() > 20


def test_fill_blends_objects_only():
    expected = np.where(MASK[..., None] > 0, 0.75 * RGB + 0.25 * get_palette()[MASK], RGB)
    assert np.abs(draw_overlay(RGB, MASK, replace(BARE, fill=True, opacity=0.25)) - expected).max() <= 0.5


def test_outline_is_inside_each_object_including_at_contacts():
    image, edge = draw_overlay(RGB, MASK, replace(BARE, outline=True)), MASK > 0
    edge[12:58, 12:48] = edge[12:58, 52:108] = False
    assert np.array_equal(image, np.where(edge[..., None], get_palette()[MASK], RGB))


def test_box_of_a_selected_id():
    box = MASK == 300
    box[11:59, 51:109] = False
    assert np.array_equal(get_changed_pixels(replace(BARE, boxes=True, ids=(300,))), box)


def test_label_is_at_the_center_and_holds_text():
    style = replace(BARE, labels=True, ids=(300,))
    assert np.argwhere(get_changed_pixels(style)).mean(0) == pytest.approx((34.5, 79.5), abs=1.5)
    assert len(np.unique(draw_overlay(RGB, MASK, style)[get_changed_pixels(style)], axis=0)) > 1


@pytest.mark.parametrize(("side", "radius", "min_height"), [(960, 13, 12), (3712, 42, 35)])
def test_a_hundred_labels_occlude_neither_small_objects_nor_each_other(side, radius, min_height):
    rng, mask = np.random.default_rng(0), np.zeros((side, side), np.uint16)
    for track in range(1, 101):
        center = (np.array(divmod(track - 1, 10)) + rng.uniform(0.2, 0.8, 2)) * side / 10
        cv2.ellipse(mask, center.astype(int).tolist(), (radius, radius // 4), track * 7, 0, 360, track, -1)
    rgb = np.full((side, side, 3), 100, np.uint8)
    written = (draw_overlay(rgb, mask, replace(BARE, labels=True)) != rgb).any(-1)
    assert not written[mask > 0].any()
    boxes = cv2.connectedComponentsWithStats(written.view(np.uint8))[2][1:]
    assert len(boxes) >= 98
    assert boxes[:, 3].min() >= min_height
    outlined = (draw_overlay(rgb, mask, replace(BARE, outline=True)) != rgb).any(-1)
    assert outlined[mask > 0].mean() < 0.5


def test_a_label_avoids_a_small_object_on_a_large_one():
    mask = MASK.copy()
    mask[33:37, 78:82] = 2
    assert (draw_overlay(RGB, mask, replace(BARE, labels=True))[mask == 2] == 100).all()


def test_side_by_side():
    expected = np.hstack([RGB, draw_overlay(RGB, MASK)])
    assert np.array_equal(draw_overlay(RGB, MASK, Style(side_by_side=True)), expected)


@pytest.mark.parametrize("shape", [(1, 1), (16, 16), (3, 900), (40, 40)])
def test_any_size_and_an_object_in_the_corner(shape):
    rgb, mask = np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.uint16)
    assert not draw_overlay(rgb, mask, Style(boxes=True)).any()
    mask[-1, -1] = 65535
    assert draw_overlay(rgb, mask, Style(boxes=True))[-1, -1].tolist() == get_palette()[65535].tolist()


@pytest.mark.parametrize(
    "names", [("小鼠", "这个"), ("ねこ", "いぬ"), ("생쥐", "토끼"), ("αβ", "γδ"), ("юж", "щи")]
)
def test_names_in_other_scripts_are_not_question_marks(names):
    assert len({draw_overlay(RGB, MASK, names={300: name}).tobytes() for name in (*names, "??")}) == 3


def test_a_name_without_glyphs_is_rejected(monkeypatch):
    monkeypatch.setattr("vslot.visualization.fonts.SYSTEM_FONT_DIRECTORIES", ())
    with pytest.raises(VslotError, match="no installed font can render"):
        draw_overlay(RGB, MASK, names={300: "\U00014400"})


@pytest.mark.parametrize(
    ("label", "equivalent"),
    [
        ("a\u3000b", "a b"),
        ("a\u00a0b", "a b"),
        ("a\u202fb", "a b"),
        ("a\u200fb", "ab"),
        ("猫\u200c猫", "猫猫"),
    ],
)
def test_invisible_characters_draw_no_placeholder(label, equivalent):
    assert np.array_equal(*(draw_overlay(RGB, MASK, names={300: name}) for name in (label, equivalent)))


def test_without_the_fonts_extra_the_error_names_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "noto_cjk_sans_jp_regular", None)
    monkeypatch.setattr("vslot.visualization.fonts.SYSTEM_FONT_DIRECTORIES", ())
    monkeypatch.setattr("vslot.visualization.fonts.user_fonts_path", lambda: tmp_path)
    with pytest.raises(VslotError, match=r"vslot\[fonts\]"):
        draw_overlay(RGB, MASK, names={300: "蜜蜂"})
