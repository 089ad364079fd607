import cv2
import numpy as np

from vslot.backbone.border import correct_border_objectness, find_field_of_view


def draw_rgb(draw):
    return np.dstack([draw(np.zeros((90, 160), np.uint8))] * 3)


def test_vignette_and_letterbox_are_detected_despite_dark_regions():
    for rgb in (
        draw_rgb(lambda a: cv2.circle(a, (80, 45), 55, 99, -1)),
        draw_rgb(lambda a: cv2.rectangle(a, (0, 12), (159, 77), 99, -1)),
    ):
        expected = rgb[..., 0] > 0
        rgb[40:50, 70:90] = 0
        assert (find_field_of_view(rgb) == expected).mean() > 0.99


def test_objects_on_black_and_uniform_images_have_no_border():
    cross = draw_rgb(lambda a: cv2.drawMarker(a, (80, 45), 99, cv2.MARKER_CROSS, 70, 24))
    for rgb in (cross, draw_rgb(lambda a: cv2.circle(a, (80, 45), 15, 99, -1)), cross * 0, cross * 0 + 99):
        assert find_field_of_view(rgb) is None


def test_border_correction_keeps_only_salient_objects():
    rgb, logits = draw_rgb(lambda a: cv2.circle(a, (80, 45), 55, 99, -1)), np.ones((90, 160), np.float16)
    logits[40:50, 70:90] = 6
    assert np.array_equal(correct_border_objectness(logits, rgb) > 0, logits == 6)


def test_a_letterboxed_close_up_is_not_suppressed():
    rgb = draw_rgb(lambda a: cv2.rectangle(a, (55, 0), (105, 89), 99, -1))
    assert np.array_equal(correct_border_objectness(np.ones((90, 160), np.float16), rgb) > 0, rgb[..., 0] > 0)
