"""Read the run.json of every released format, without modifying it. Imports no heavy library."""

from dataclasses import fields
from pathlib import Path, PureWindowsPath
from typing import Any

from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.storage import locations

RUN_FORMAT_VERSION = 3


def read_settings(run_directory: Path, record: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of `record` with resolved file paths. Obsolete settings are dropped."""
    if record["format"] not in range(1, RUN_FORMAT_VERSION + 1):
        raise VslotError(
            f"format {record['format']!r}, but this vslot reads formats up to {RUN_FORMAT_VERSION}"
        )
    settings = {}
    for setting in fields(Settings):
        value = record["settings"].get(setting.name, setting.default)
        if isinstance(value, bool) and setting.type not in (bool, bool | None):
            value = int(value)  # released versions accepted True as 1, and stored it
        if value in setting.metadata.get("choices", [value]):
            settings[setting.name] = value
    mask, model = settings["ignore_mask"], settings["model"]
    if mask:
        mask_copy = run_directory.absolute() / locations.get_ignore_mask_copy_name(mask)
        if record["format"] > 1 or mask_copy.exists():  # format 1 has a copy only if the user added it
            settings["ignore_mask"] = str(mask_copy)
    if settings["prompts"]:
        settings["prompts"] = str(run_directory.absolute() / settings["prompts"])
    if model and record["format"] > 1:
        settings["model"] = str(locations.resolve_paths(run_directory, "model", [model])[0])
    return settings


def migrate_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1, which stored one source path, also in warnings, and had no `stored` flag."""
    source, warnings = dict(record["source"]), record["warnings"]
    path = source.pop("path")
    if path is None:
        source |= {"names": [], "is_folder": False, "paths": []}
    else:
        name = PureWindowsPath(path).name  # splits at both kinds of slash
        is_directory = Path(path).is_dir() if Path(path).exists() else not Path(name).suffix
        source |= {"names": [name], "is_folder": is_directory, "paths": [Path(path)]}
        warnings = [_strip_directory(warning, name) for warning in warnings]
    return record | {"source": source, "warnings": warnings, "stored": record["complete"]}


def _strip_directory(warning: str, name: str) -> str:
    start = warning.find(f"{name}: ")
    return warning[max(start, 0) :]
