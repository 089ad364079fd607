"""Locate a run's source, model and ignore mask. Imports no heavy library.

Parent directories can name a patient, so paths are stored only in the hidden directory. Other files have only
file names.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vslot.config.settings import BUILTIN_MODEL, Settings

LOCATIONS_FILE = ".vslot/places.json"
IGNORE_MASK_PATTERN = "store/ignore/*.png"
PROMPT_TABLE, PROMPT_MASK, PROMPT_DIRECTORY = "store/prompts.csv", "store/prompts.png", "store/prompts"
PROMPT_PATTERNS = (PROMPT_TABLE, PROMPT_MASK, f"{PROMPT_DIRECTORY}/*.png")


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as a dict, with file names instead of paths."""
    values = asdict(settings)
    if settings.prompts:
        values["prompts"] = get_prompts_copy_name(Path(settings.prompts))
    return values | {key: get_file_name(values[key]) for key in ("model", "ignore_mask") if values[key]}


def get_file_name(path: str | Path) -> str:
    return os.path.basename(os.path.abspath(path))  # also resolves "." and ".."


def get_ignore_mask_copy_name(ignore_mask: str) -> str:
    """Return the run-relative path of the copy of `ignore_mask`."""
    return IGNORE_MASK_PATTERN.replace("*", Path(ignore_mask).stem)


def get_prompts_copy_name(prompts: Path) -> str:
    """Return the run-relative path of the copy of `prompts`."""
    if prompts.is_dir():
        return PROMPT_DIRECTORY
    return PROMPT_MASK if prompts.suffix.lower() == ".png" else PROMPT_TABLE


def serialize_locations(run_directory: Path, source: Sequence[Path], model: str | None) -> bytes:
    locations = {
        "source": [_describe_location(path, run_directory) for path in source],
        "model": [_describe_location(Path(model), run_directory)] if model and model != BUILTIN_MODEL else [],
    }
    return json.dumps(locations, indent=2).encode() + b"\n"


def resolve_paths(run_directory: Path, key: str, names: Sequence[str]) -> list[Path]:
    """Return the current paths of the run's "source" or "model", or `names` if the hidden directory is
    missing.
    """
    with suppress(OSError, ValueError, KeyError, TypeError):
        locations = json.loads((run_directory / LOCATIONS_FILE).read_bytes())[key]
        if len(locations) == len(names):
            return [_resolve_location(location, run_directory) for location in locations]
    return [Path(name) for name in names]


def _describe_location(path: Path, run_directory: Path) -> dict[str, Any]:
    absolute = relative = os.path.abspath(path) if path.name in ("", "..") else str(path.absolute())
    with suppress(ValueError):  # Windows has no relative path between drives
        relative = os.path.relpath(
            Path(absolute).parent.resolve() / Path(absolute).name, run_directory.resolve()
        )
    return {"absolute": absolute, "relative": relative, "size": _get_size(path)}


def _resolve_location(location: dict[str, Any], run_directory: Path) -> Path:
    """Use the absolute path if only the run moved, and the relative path if both moved."""
    old, moved = (
        Path(location["absolute"]),
        Path(os.path.normpath(run_directory.resolve() / location["relative"])),
    )
    if _get_size(moved) is None or moved.resolve() == old.resolve():
        return old
    return old if _get_size(old) == location["size"] != _get_size(moved) else moved


def _get_size(path: Path) -> int | None:
    with suppress(OSError):
        return 0 if path.is_dir() else path.stat().st_size
    return None
