"""Whole jobs in headless Chromium."""

from contextlib import ExitStack
from threading import Event

import pytest

import vslot
from tests.prompts.runs import write_incomplete_run
from vslot.pipeline.mask_edits import MaskEditor
from vslot.review_page.server import serve_review_page

LABEL = """<img src=x onerror="alert('a')">"""


@pytest.fixture
def open_page(browser):
    """Opens a tab on a server for `runs`, or with no arguments another tab on the same server."""
    errors, urls = [], []
    with ExitStack() as stack:

        def open_tab(*runs):
            if runs:
                urls.append(stack.enter_context(serve_review_page({run.path.name: run.path for run in runs})))
            page = browser.new_page(viewport={"width": 1100, "height": 700})
            stack.callback(page.close)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda sent: sent.url.startswith(urls[-1]) or errors.append(sent.url))
            page.goto(urls[-1])
            wait_until_loaded(page)
            return page

        yield open_tab
    assert not errors


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]")


def wait_until_loaded(page):
    page.wait_for_selector("#source-status:is([hidden], .error)", state="attached")
    wait_until_idle(page)


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    wait_until_idle(page)


def get_canvas_position(page, x, y):
    """Of a mask pixel, while the whole frame is shown."""
    box = page.locator("canvas").bounding_box()
    scale = min(box["width"] / 320, box["height"] / 240)
    return {"x": box["width"] / 2 + (x + 0.5 - 160) * scale, "y": box["height"] / 2 + (y + 0.5 - 120) * scale}


def click_pixel(page, x, y, **options):
    page.click("canvas", position=get_canvas_position(page, x, y), **options)
    wait_until_idle(page)


def read_pixel(page, x, y):
    script = "(canvas, {x, y}) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data].slice(0, 3)"
    return page.locator("canvas").evaluate(script, get_canvas_position(page, x, y))


def read_pointer(page, x, y):
    """Return the mask pixel that is now shown where (x, y) is in the whole frame."""
    page.hover("canvas", position=get_canvas_position(page, x, y))
    return [int(part.split()[1]) for part in page.inner_text("#pointer").split(",")]


def list_edits(run):
    return list(map(str, vslot.Run.open(run).edits))


def test_correct_an_id_switch_from_its_event(create_run, open_page):
    run = create_run()
    page = open_page(run)
    press_keys(page, "n")
    assert page.input_value("#frame") == "15"
    assert page.inner_text("#selection").startswith("Selected: 1, 2.")
    assert read_pointer(page, 160, 120) == pytest.approx([166, 108], abs=1)
    assert 110 < read_pointer(page, 60, 120)[0] < 140
    press_keys(page, "s", "c", "f", *["ArrowRight"] * 5)
    assert list_edits(run) == ["--swap 1,2@15"]
    red, green, _ = read_pixel(page, 185, 105)  # id 1 is red
    assert red > green + 50
    page.reload()
    wait_until_loaded(page)
    assert page.input_value("#frame") == "20"
    assert page.inner_text("#event-count").startswith("1 of")
    click_pixel(page, 185, 105)
    assert page.inner_text("#selection").startswith("Selected: 1.")
    press_keys(page, "z")
    assert list_edits(run) == []
    assert read_pixel(page, 185, 105) != [red, green, _]


def test_split_label_merge_and_drop(create_run, open_page):
    run = create_run()
    page = open_page(run)
    click_pixel(page, 25, 205)
    press_keys(page, "Shift+ArrowRight", "x", "l")
    page.keyboard.type(LABEL)
    press_keys(page, "Enter")
    assert vslot.Run.open(run).labels == {4: LABEL}
    assert page.locator("#tracks bdi").all_inner_texts() == ["", "", "", LABEL]
    assert page.locator("img").count() == 0
    page.click("#tracks .row >> nth=2")
    page.click("#tracks .row >> nth=3", modifiers=["Shift"])
    page.click("#merge")
    wait_until_idle(page)
    click_pixel(page, 105, 105)
    press_keys(page, "d")
    assert [list_edits(run)[index] for index in (0, 2, 3)] == [
        "--split 3@10  # new id 4",
        "--merge 3,4",
        "--drop 1",
    ]
    assert page.locator("#tracks b").all_inner_texts() == ["2", "3"]
    assert page.locator("#events .row").count() == 0


def test_step_play_zoom_pan_and_toggle_the_overlay(create_run, open_page):
    page = open_page(create_run())
    page.fill("#frame", "26")
    press_keys(page, "Enter", "ArrowLeft", "o")
    assert read_pixel(page, 5, 5) == pytest.approx([165] * 3, abs=2)
    assert read_pixel(page, 25, 205) == pytest.approx([250] * 3, abs=4)
    page.keyboard.press("Space")
    page.wait_for_selector("#time:text('00:02.90')")
    page.wait_for_selector("#play :text('Play')")
    assert read_pixel(page, 5, 5) == pytest.approx([185] * 3, abs=2)
    press_keys(page, "+", "+")
    assert read_pointer(page, 70, 120) == pytest.approx([120, 120], abs=1)
    page.mouse.down()
    read_pointer(page, 160, 120)
    page.mouse.up()
    assert read_pointer(page, 160, 120) == pytest.approx([120, 120], abs=1)


def test_an_outdated_tab_cannot_overwrite_an_edit(create_run, open_page):
    run = create_run()
    first, second = open_page(run), open_page()
    for page in (first, second):
        click_pixel(page, 25, 205)
    press_keys(first, "ArrowRight", "x")
    press_keys(second, "d")
    assert "Not saved" in second.inner_text("#status")
    assert list_edits(run) == ["--split 3@1  # new id 4"]
    assert second.locator("#tracks b").all_inner_texts() == ["1", "2", "3", "4"]


def test_a_directory_of_runs_whose_source_is_missing(create_run, open_page, tmp_path):
    runs = create_run("a"), create_run("<b>")
    (tmp_path / "clip.mp4").unlink()
    page = open_page(*runs)
    assert "--source" in page.inner_text("#source-status")
    with page.expect_navigation():
        page.keyboard.press("]")
    wait_until_loaded(page)
    assert page.inner_text("h1") == "<b>"
    click_pixel(page, 25, 205)
    press_keys(page, "d")
    assert list(map(list_edits, runs)) == [[], ["--drop 3"]]


def apply_prompts(page):
    press_keys(page, "Enter")
    page.wait_for_selector("#progress", state="hidden", timeout=300_000)
    wait_until_idle(page)


def read_ids(run, x, y):
    return [result.mask[y, x] for result in vslot.Run.open(run).masks()]


def test_add_an_object_correct_an_outline_and_undo(fake_session, open_page, tmp_path):
    run = write_incomplete_run(tmp_path)
    page = open_page(run)
    press_keys(page, "a")
    click_pixel(page, 300, 20)
    press_keys(page, "z")
    click_pixel(page, 240, 160)
    apply_prompts(page)
    assert page.inner_text("#status") == "Saved: --add # new id 3"
    assert read_ids(run, 240, 160) == [3] * 6

    press_keys(page, "ArrowRight", "ArrowRight")
    click_pixel(page, 70, 120)
    press_keys(page, "a")
    page.hover("canvas", position=get_canvas_position(page, 36, 76))
    page.mouse.down()
    page.hover("canvas", position=get_canvas_position(page, 116, 152))
    page.mouse.up()
    click_pixel(page, 70, 175, modifiers=["Shift"])
    apply_prompts(page)
    assert list_edits(run)[1] == "--add  # corrects 1 in frames 2 to 5"
    assert read_ids(run, 70, 175) == [1, 1, 0, 0, 0, 0]
    assert read_ids(run, 70, 120) == [1] * 6

    press_keys(page, "z", "z")
    assert read_ids(run, 70, 175) == [1] * 6
    assert list((run.path / "edits").iterdir()) == []


def test_a_job_survives_a_reload_and_can_be_canceled(create_run, open_page, monkeypatch):
    def report_until_canceled(editor, directory, clip, prompts, report_progress):
        while not Event().wait(0.05):
            report_progress(0.25)

    monkeypatch.setattr(MaskEditor, "write_layer", report_until_canceled)
    run = create_run()
    page = open_page(run)
    press_keys(page, "a")
    click_pixel(page, 300, 20)
    press_keys(page, "Enter")
    page.reload()
    page.wait_for_selector("#progress[value='0.25']")
    press_keys(page, "Escape")
    page.wait_for_selector("#status:text('Canceled')")
    assert list_edits(run) == []
    assert list((run.path / "edits").iterdir()) == []
