"""Training hyperparameters. Does not import torch."""

from dataclasses import dataclass, fields, replace
from typing import Any

from vslot.config.fields import drop_unset, option, validate_fields
from vslot.config.resolution import LEARNED_MODEL_DEFAULTS, SLOT_SETTINGS, TRAIN_OPTIONS, resolve_settings
from vslot.config.settings import NO_MODEL, Settings
from vslot.errors import VslotError
from vslot.storage.model_card import MAX_LAYER_COUNT, MAX_LAYER_WIDTH, Architecture

DEFAULT_MINUTES = 10.0


def _get_paper_config(
    size: int, slots: int, width: int, alpha: float, radius: int, learning_rate: float
) -> dict[str, Any]:
    """Return a column of Grounded Correspondence's Table 8, without vslot's additions."""
    pipeline_options = {
        "backbone": "base",
        "size": size,
        "key_rate": 0.0,
        "slots": slots,
        "alpha": alpha,
        "radius": radius,
    }
    model = {"slot_width": width, "decoder_width": 1024, "decoder_layers": 3, "positions": size // 14}
    schedule = {
        "steps": 100_000,
        "batch": 8,
        "length": 4,
        "warm_up": 2500,
        "learning_rate": learning_rate,
        "contrast": 0.5,
    }
    return (
        pipeline_options
        | model
        | schedule
        | {"guide": 0.0, "shortcut": False, "noise": 0.0, "stride": 1, "disk": 500.0}
    )


CONFIGS: dict[str, dict[str, Any]] = {
    "cpu": {},
    "movi-d": _get_paper_config(336, 15, 128, 0.5, 1, 4e-4),
    "movi-e": _get_paper_config(336, 15, 128, 1.0, 1, 4e-4),
    "ytvis": _get_paper_config(518, 7, 64, 0.5, 2, 8e-4),
}
RECIPES: dict[str, dict[str, Any]] = {
    "correspondence": {},
    "dtst": {"length": 7, "batch": 3, "contrast": 0.0},
}


@dataclass(frozen=True)
class TrainingConfig:
    recipe: str = option("correspondence", "common", "Which paper to follow.", choices=tuple(RECIPES))
    config: str = option(
        "cpu", "common", "The others are the first paper's, for a GPU.", choices=tuple(CONFIGS)
    )
    minutes: float | None = option(
        None, "common", f"Total time budget. {DEFAULT_MINUTES:g} without --steps.", low=0.01, high=100_000
    )
    steps: int | None = option(
        None, "common", "Number of steps. 0 writes the initial weights.", low=0, high=10**7
    )
    disk: float = option(20.0, "common", "Maximum size of the stored training features, in GB.", low=1e-3)
    samples: bool = option(False, "common", "Write samples.png, which shows frames of the training clips.")

    batch: int = option(4, "optimiser", "Segments per step, over all processes.", low=1, high=1024)
    length: int = option(4, "optimiser", "Keyframes per segment.", low=2, high=32)
    stride: int = option(2, "optimiser", "Use every Nth row and column of patches.", low=1, high=4)
    learning_rate: float = option(
        8e-4, "optimiser", "Peak learning rate; it decays to half.", low=0, high=0.1
    )
    warm_up: int = option(50, "optimiser", "Number of warm-up steps.", low=1)
    clipping: float = option(0.05, "optimiser", "Maximum gradient norm.", low=1e-6)
    noise: float = option(
        0.3, "optimiser", "Strength of feature augmentation, against overfitting.", low=0, high=2
    )
    contrast: float = option(0.1, "optimiser", "Weight of the slot contrast loss.", low=0)
    guide: float = option(1.0, "optimiser", "Weight of pseudo-labels from the default preset.", low=0)

    slot_width: int = option(64, "model", "Slot dimension.", low=2, high=384)
    decoder_width: int = option(
        128, "model", "Width of the decoder's hidden layers.", low=1, high=MAX_LAYER_WIDTH
    )
    decoder_layers: int = option(2, "model", "Number of hidden decoder layers.", low=1, high=MAX_LAYER_COUNT)
    positions: int = option(8, "model", "Side of the decoder's grid of positions.", low=1, high=100)
    shortcut: bool = option(True, "model", "The decoder predicts a residual on the attention masks.")

    @classmethod
    def resolve(cls, **options: Any) -> tuple[TrainingConfig, dict[str, Any]]:
        """Resolve options over the named configuration over the recipe. Also return the pipeline options."""
        options = drop_unset(options)
        base = cls(**{name: options[name] for name in options.keys() & {"recipe", "config"}})
        options = RECIPES[base.recipe] | CONFIGS[base.config] | options
        training = cls(**{f.name: options.pop(f.name) for f in fields(cls) if f.name in options})
        if training.steps is None and training.minutes is None:
            training = replace(training, minutes=DEFAULT_MINUTES)
        return training, options

    def get_progress(self, step: int, seconds: float, setup_seconds: float) -> float:
        """Return the fraction of the budget used. `setup_seconds` of `seconds` preceded the first step."""
        by_steps = 0 if self.steps is None else step / self.steps if self.steps else 1
        # Train for at least a second, even if extraction used the whole budget.
        by_time = (seconds - setup_seconds) / max(60 * self.minutes - setup_seconds, 1) if self.minutes else 0
        return max(by_steps, by_time)

    def create_architecture(self, feature_width: int) -> Architecture:
        decoder = self.decoder_width, self.decoder_layers, self.positions, self.shortcut
        return Architecture(feature_width, self.slot_width, *decoder, self.recipe == "dtst")

    def __post_init__(self) -> None:
        validate_fields(self)


def resolve_training(**options: Any) -> tuple[TrainingConfig, Settings, dict[str, Any]]:
    """Return the training config, the pipeline settings, and the settings to store with the model."""
    config, pipeline_options = TrainingConfig.resolve(**options)
    if unknown := pipeline_options.keys() - {option.name for option in TRAIN_OPTIONS}:
        raise VslotError(f"unknown option for train: {', '.join(sorted(unknown))}")
    defaults = {"preset": "paper", "model": NO_MODEL, "key_rate": Settings.key_rate} | LEARNED_MODEL_DEFAULTS
    settings = resolve_settings(None, **defaults | pipeline_options)
    stored_names = {"backbone"} | (pipeline_options.keys() & {"size", *SLOT_SETTINGS})
    if not config.guide:  # such a model has no background class, so it can only partition the whole frame
        stored_names |= {"keys", "merge_threshold", *SLOT_SETTINGS}
    model_settings = {name: getattr(settings, name) for name in sorted(stored_names)}
    return (
        config,
        settings,
        model_settings if config.guide or config.shortcut else model_settings | {"masks_from": "decoder"},
    )
