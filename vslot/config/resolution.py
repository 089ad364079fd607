"""The settings of each command, and the resolution of options to `Settings`. Imports no heavy library."""

import json
import os
from dataclasses import Field, asdict, fields
from pathlib import Path
from typing import Any

from vslot.config.fields import drop_unset
from vslot.config.settings import (
    BUILTIN_MODEL,
    NO_MODEL,
    PRESETS,
    Settings,
    format_points,
    get_timm_name,
    parse_crop,
)
from vslot.errors import VslotError
from vslot.storage.migrations import read_settings
from vslot.storage.model_card import MODEL_CARD_FILE, MODEL_WEIGHTS_FILE, ModelCard
from vslot.video.paths import validate_input_path, wrap_read_errors


def _select_fields(groups: tuple[str, ...], names: tuple[str, ...]) -> list[Field]:
    return [f for f in fields(Settings) if f.metadata["group"] in groups or f.name in names]


EXTRACT_OPTIONS = _select_fields(("input", "features"), ("preset", "model"))
SALIENCY_OPTIONS = _select_fields(
    ("input", "features"), ("preset", "model", "saliency", "slots", "alpha", "radius", "iterations")
)
TRACK_OPTIONS = _select_fields(("prompts", "tracking"), ("objects", "ignore_mask"))
SLOT_SETTINGS = ("saliency", "slots", "alpha", "radius", "iterations")
# Learned slots are less similar to each other than those of the paper preset.
LEARNED_MODEL_DEFAULTS: dict[str, Any] = {"reseed_threshold": Settings.reseed_threshold}
BUILTIN_MODEL_DEFAULTS = LEARNED_MODEL_DEFAULTS | {"size": 448}  # the size that they were trained at
TRAIN_OPTIONS = _select_fields(
    ("input",), ("backbone", "size", "key_rate", "precision", "device", "seed", *SLOT_SETTINGS)
)


def resolve_settings(config: str | os.PathLike[str] | None = None, **options: Any) -> Settings:
    """In increasing precedence: the preset, the run at `config`, the model, and options that are not None."""
    options = normalize_prompts(drop_unset(options))
    inherited = {} if config is None else _read_run_settings(Path(config), options.get("preset"))
    if options.get("crop") is not None:
        options["crop"] = ",".join(map(str, parse_crop(options["crop"])))
    for name in ("ignore_mask", "model"):
        path = options.get(name, inherited.get(name))
        is_keyword = name == "model" and path in (BUILTIN_MODEL, NO_MODEL)
        if isinstance(path, str | os.PathLike) and not is_keyword:
            # run.json is read from other working directories
            options[name] = str(validate_input_path(path).absolute())
    model = (inherited | options).get("model", BUILTIN_MODEL)
    if model == BUILTIN_MODEL:
        return _resolve_with_builtin_model(inherited | options, is_required="model" in options)
    if model == NO_MODEL:
        return Settings.resolve(**inherited | options | {"model": None})
    if not isinstance(model, str):
        return Settings.resolve(**inherited | options)
    if model == inherited.get("model"):  # the earlier run's settings already include those of its model
        options = inherited | options
    return _resolve_with_model(Path(model), options, inherited)


def normalize_prompts(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` with normalized prompts. Either kind of prompt replaces all earlier ones."""
    options = dict(options)
    point, prompts = format_points(options.pop("point", "")), options.pop("prompts", None)
    if isinstance(prompts, str | os.PathLike):
        prompts = str(validate_input_path(prompts).absolute())
    if point or prompts is not None:
        options |= {"point": point or None, "prompts": prompts}
    return options


def reject_prompts(settings: Settings, command_name: str) -> None:
    if settings.has_prompts:
        raise VslotError(
            f"{command_name} takes no prompts, since they refer to one clip; use segment for that clip"
        )


def _resolve_with_builtin_model(options: dict[str, Any], is_required: bool) -> Settings:
    """Return the settings without a model if they are not those that the built-in models were trained for."""
    settings = Settings.resolve(**BUILTIN_MODEL_DEFAULTS | options | {"model": BUILTIN_MODEL})
    is_default_backbone = get_timm_name(settings.backbone) == get_timm_name(Settings.backbone)
    if settings.preset == "paper" and settings.keys == "features" and is_default_backbone:
        return settings
    if is_required:
        raise VslotError(f"--model: {BUILTIN_MODEL} needs --preset paper, with its --backbone and --keys")
    return Settings.resolve(**options | {"model": None})


def _resolve_with_model(path: Path, options: dict[str, Any], inherited: dict[str, Any]) -> Settings:
    directory = path.parent if path.name in (MODEL_CARD_FILE, MODEL_WEIGHTS_FILE) else path
    card = ModelCard.open(directory)
    card.read_weights(directory)  # report corrupt weights once, not for each clip of a batch
    merged = LEARNED_MODEL_DEFAULTS | inherited | card.settings | options | {"model": str(directory)}
    is_full_frame = Settings.resolve(preset=merged.get("preset"), keys=merged.get("keys")).keys == "features"
    if card.architecture.dtst and is_full_frame and "init" not in options:
        merged["init"] = "dtst"
    settings = Settings.resolve(**merged)
    for name, normalize in (("backbone", get_timm_name), ("keys", str)):
        value = getattr(settings, name)
        if name in card.settings and normalize(card.settings[name]) != normalize(value):
            raise VslotError(f"{directory}: was trained for --{name} {card.settings[name]}, not {value}")
    return settings


def _read_run_settings(path: Path, preset: str | None) -> dict[str, Any]:
    file = path / "run.json" if path.is_dir() else path
    with wrap_read_errors(file):
        try:
            record = json.loads(file.read_bytes())
            # A run may have obsolete settings. In a user-written file, unknown keys are errors.
            values = read_settings(file.parent, record) if "format" in record else record["settings"]
            inherited = Settings.resolve(**values)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise VslotError(f"{file}: not a run.json with settings, or corrupt") from error
        except VslotError as error:
            raise VslotError(f"{file}: {error}") from error
    replaced = set() if "model" in values else {"model"}
    if preset not in (None, inherited.preset):  # a different preset replaces the values of the earlier one
        replaced |= {*PRESETS[inherited.preset], *PRESETS.get(str(preset), {})}
        if inherited.model == BUILTIN_MODEL:
            replaced |= {"model", *BUILTIN_MODEL_DEFAULTS}
        elif not inherited.model:
            replaced.add("model")
    return {name: value for name, value in asdict(inherited).items() if name not in replaced}
