"""Find a font that has the glyphs of a label."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from unicodedata import category

import cv2
import numpy as np
from platformdirs import user_fonts_path

from vslot.errors import VslotError

BUILTIN_FONT = "sans"  # OpenCV's font covers Latin, Cyrillic, Hebrew and Arabic
JOINERS = "\u200c\u200d"
SYSTEM_FONT_DIRECTORIES = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    os.path.expandvars("%WINDIR%/Fonts"),
)


def replace_invisible_characters(text: str) -> str:
    """Fonts lack glyphs for most spaces and format characters. ZWNJ and ZWJ stay, as they shape letters."""
    replacements = {"Zs": " ", "Cf": ""}
    return "".join(
        character if character in JOINERS else replacements.get(category(character), character)
        for character in text
    )


@cache
def find_font(text: str) -> str:
    """Return the name or path of the first font with every glyph of `text`, for `cv2.FontFace`."""
    characters = set(text) - set("? " + JOINERS)
    for name in _list_fonts():
        font = cv2.FontFace(name)
        # OpenCV draws a question mark for a missing glyph.
        missing_glyphs = {_render_glyph("?", font), _render_glyph("\U0010fffd", font)}
        if not any(_render_glyph(character, font) in missing_glyphs for character in characters):
            return name
    raise VslotError(
        f"--label: no installed font can render {text!r}; install one, such as Noto Sans, "
        "or the extra vslot[fonts] for Chinese, Japanese and Korean"
    )


def _list_fonts() -> Iterator[str]:
    yield BUILTIN_FONT
    with suppress(ImportError):  # the extra `fonts`
        from noto_cjk_sans_jp_regular import FONT_PATH

        yield str(FONT_PATH)
    for directory in (user_fonts_path(), *map(Path, SYSTEM_FONT_DIRECTORIES)):
        files = [file for file in directory.rglob("*") if file.suffix.lower() in (".ttf", ".otf", ".ttc")]
        yield from map(str, sorted(files, key=lambda file: len(file.name)))  # regular faces before variants


def _render_glyph(character: str, font: cv2.FontFace) -> bytes:
    image = np.zeros((48, 48), np.uint8)
    cv2.putText(image, character, (12, 32), [255], font, 20)
    return image.tobytes()
