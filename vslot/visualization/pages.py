"""Render the HTML templates."""

import base64
import os
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from vslot.progress import format_count


def format_time(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02d}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


_TEMPLATES = Environment(
    loader=PackageLoader("vslot.visualization"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    format_time=format_time,
    format_count=format_count,
    data_uri=lambda jpeg: "data:image/jpeg;base64," + base64.b64encode(jpeg).decode(),
    quote_path=lambda path: quote(os.fsencode(path)),
)


def render_template(template: str, **values: Any) -> bytes:
    # A file name need not be valid Unicode.
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")
