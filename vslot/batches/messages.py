"""Redact paths in messages for shared files, since a directory name could identify a patient."""

import os
import re
from pathlib import Path

from vslot.config.settings import Settings


def redact_paths(message: str, settings: Settings, *directories: Path) -> str:
    """Make paths relative to `directories`, and reduce the model and the ignore mask to their names."""
    setting_paths = [Path(path) for path in (settings.model, settings.ignore_mask) if path]
    replacements = {os.path.join(os.path.expanduser("~"), ""): os.path.join("~", "")}
    for path in (*setting_paths, *directories):
        for variant in {str(path.absolute()), str(path.resolve())}:
            replacements[variant] = path.resolve().name
            if path in directories:
                replacements[os.path.join(variant, "")] = ""
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])({pattern})", lambda match: replacements[match[0]], message)
