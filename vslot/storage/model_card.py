"""A trained model's directory: model.json, and the weights that it has the digest of. Needs no torch."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vslot.config.settings import BUILTIN_MODEL, Settings
from vslot.errors import VslotError
from vslot.io.serialization import RECORD_ERRORS, KeyTables, create_converter
from vslot.video.paths import wrap_read_errors

MODEL_FORMAT_VERSION = 1
MODEL_CARD_FILE, MODEL_WEIGHTS_FILE, TRAINING_STATE_DIRECTORY = (
    "model.json",
    "model.safetensors",
    "unfinished",
)
MAX_LAYER_WIDTH, MAX_LAYER_COUNT = 4096, 16
BUILTIN_MODELS_DIRECTORY = Path(__file__).parents[1] / "slots" / "models"  # `make slot-models` trains them


def get_model_directory(settings: Settings) -> Path:
    """The built-in model is that of the recipe that trains with the same kind of slot initialization."""
    assert settings.model
    if settings.model != BUILTIN_MODEL:
        return Path(settings.model)
    return BUILTIN_MODELS_DIRECTORY / ("dtst" if settings.propagates_slots else "correspondence")


@dataclass(frozen=True)
class Architecture:
    feature_width: int
    slot_width: int
    decoder_width: int
    decoder_layers: int
    positions: int  # side of the decoder's grid of learned positions
    shortcut: bool  # whether the decoder's alpha is a residual on Slot Attention's logits
    dtst: bool

    def __post_init__(self) -> None:
        widths = self.feature_width, self.slot_width, self.decoder_width, self.positions
        limits = [*((width, MAX_LAYER_WIDTH) for width in widths), (self.decoder_layers, MAX_LAYER_COUNT)]
        if not all(type(n) is int and 0 < n <= maximum for n, maximum in limits):
            raise VslotError("its architecture is out of range")


@dataclass(frozen=True)
class ModelCard:
    vslot: str  # the version that wrote it
    settings: dict[str, Any]  # the backbone, and other settings that override a preset
    architecture: Architecture
    sha256: str  # of the weights
    training: dict[str, Any]  # informational: how it was trained

    @classmethod
    def open(cls, directory: Path) -> ModelCard:
        file = directory / MODEL_CARD_FILE
        if not file.is_file():
            if (directory / TRAINING_STATE_DIRECTORY).is_dir():
                raise VslotError(f"{directory}: its training did not finish; repeat the command to resume it")
            raise VslotError(f"{directory}: not a model directory (it has no {MODEL_CARD_FILE})")
        with wrap_read_errors(file):
            text = file.read_bytes()
        try:
            record = json.loads(text)
            if (version := record.pop("format")) != MODEL_FORMAT_VERSION:
                raise VslotError(f"format {version!r}, but this vslot reads format {MODEL_FORMAT_VERSION}")
            card = _MODEL_CONVERTER.structure(record, cls)
            replace(Settings(model=str(directory)), **card.settings | {"backbone": card.settings["backbone"]})
        except VslotError as error:
            raise VslotError(f"{file}: {error}") from error
        except RECORD_ERRORS as error:
            raise VslotError(f"{file}: corrupt, or not written by vslot train") from error
        return card

    def to_json(self) -> bytes:
        return (
            json.dumps(
                {"format": MODEL_FORMAT_VERSION} | _MODEL_CONVERTER.unstructure(self), indent=2
            ).encode()
            + b"\n"
        )

    def read_weights(self, directory: Path) -> bytes:
        with wrap_read_errors(directory / MODEL_WEIGHTS_FILE):
            weights = (directory / MODEL_WEIGHTS_FILE).read_bytes()
        if hashlib.sha256(weights).hexdigest() != self.sha256:
            raise VslotError(
                f"{directory / MODEL_WEIGHTS_FILE}: corrupt, or not the weights of {MODEL_CARD_FILE}"
            )
        return weights


# Field name: key in model.json.
MODEL_KEYS: KeyTables = {
    ModelCard: {
        "vslot": "vslot",
        "settings": "settings",
        "architecture": "architecture",
        "sha256": "sha256",
        "training": "training",
    },
    Architecture: {
        "feature_width": "feature_width",
        "slot_width": "slot_width",
        "decoder_width": "decoder_width",
        "decoder_layers": "decoder_layers",
        "positions": "positions",
        "shortcut": "shortcut",
        "dtst": "dtst",
    },
}
_MODEL_CONVERTER = create_converter(MODEL_KEYS)
