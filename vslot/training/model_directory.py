"""A model directory during training. The state needed to resume is in `unfinished`."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from vslot.errors import VslotError
from vslot.io.output_directory import OutputDirectory
from vslot.storage.model_card import MODEL_CARD_FILE, MODEL_WEIGHTS_FILE, TRAINING_STATE_DIRECTORY

RESUME_KEY_FILE, TRAINING_CHECKPOINT_FILE = (
    f"{TRAINING_STATE_DIRECTORY}/plan.json",
    f"{TRAINING_STATE_DIRECTORY}/checkpoint.safetensors",
)
EXCERPT_PATTERN, WARNING_PATTERN = (
    f"{TRAINING_STATE_DIRECTORY}/excerpt-*.safetensors",
    f"{TRAINING_STATE_DIRECTORY}/warning-*.txt",
)
LOSS_TABLE_FILE, LOSS_PLOT_FILE, SAMPLES_FILE = "losses.csv", "losses.png", "samples.png"
TRAINING_STATE_PATTERNS, MODEL_OUTPUT_FILES = (
    (RESUME_KEY_FILE, TRAINING_CHECKPOINT_FILE, EXCERPT_PATTERN, WARNING_PATTERN),
    (MODEL_CARD_FILE, MODEL_WEIGHTS_FILE, LOSS_TABLE_FILE, LOSS_PLOT_FILE, SAMPLES_FILE),
)


@dataclass(frozen=True)
class Trained:
    path: Path
    steps: int
    frames: int  # keyframes in the training set
    seconds: float
    losses: dict[str, float]  # means over the last steps
    warnings: list[str]

    def __fspath__(self) -> str:
        """A result is accepted as `model=`."""
        return str(self.path)


class ModelDirectory:
    """Any process may read and add files. Only the lock holder may do anything else."""

    def __init__(self, path: Path, rank: int) -> None:
        self.path, self.checkpoint = path, path / TRAINING_CHECKPOINT_FILE
        self._directory = OutputDirectory(path)
        self._temporary_file = self._directory.scratch / f"part-{rank}"

    def claim(self, resume_key: dict[str, Any], source: Path, overwrite: bool) -> None:
        """Keep the training state if it matches `resume_key`. A finished model stays until `publish`."""
        existing_files = self._directory.claim((*MODEL_OUTPUT_FILES, *TRAINING_STATE_PATTERNS), source)
        try:
            if RESUME_KEY_FILE in existing_files:
                self._validate_training_state(resume_key)
                return
            if MODEL_CARD_FILE in existing_files:
                raise VslotError(f"{self.path}: holds a trained model")
        except VslotError as error:
            if not overwrite:
                raise VslotError(f"{error}; use --overwrite to replace it") from error
        self.remove_training_state()
        self.write(RESUME_KEY_FILE, json.dumps(resume_key, indent=2).encode())

    def write(self, name: str, data: bytes) -> None:
        self._temporary_file.write_bytes(data)
        self._directory.commit_file(name, self._temporary_file)

    def list_excerpts(self) -> list[Path]:
        return sorted(self.path.glob(EXCERPT_PATTERN))

    def warn(self, warning: str) -> None:
        """One file per warning, so that it survives a kill and reaches rank 0 from any process."""
        text = os.fsencode(warning)
        self.write(WARNING_PATTERN.replace("*", hashlib.sha256(text).hexdigest()[:16]), text)

    def read_warnings(self) -> list[str]:
        return sorted(os.fsdecode(file.read_bytes()) for file in self.path.glob(WARNING_PATTERN))

    def publish(self, files: dict[str, bytes], card: bytes) -> None:
        """The model card is written last, and marks the model as complete."""
        self._directory.remove(MODEL_OUTPUT_FILES)
        for name, data in (files | {MODEL_CARD_FILE: card}).items():
            self.write(name, data)
        self.remove_training_state()

    def remove_training_state(self) -> None:
        # first, so that a kill cannot leave a partial state that looks resumable
        self._directory.remove([RESUME_KEY_FILE])
        self._directory.remove(TRAINING_STATE_PATTERNS)

    def _validate_training_state(self, resume_key: dict[str, Any]) -> None:
        try:
            stored_key = json.loads((self.path / RESUME_KEY_FILE).read_bytes())
            changed = [name for name in resume_key if stored_key.get(name) != resume_key[name]]
            for file in [*self.path.glob(TRAINING_CHECKPOINT_FILE), *self.list_excerpts()]:
                with safe_open(file, "np"):  # validates the header against the file size
                    pass
        except (SafetensorError, ValueError, AttributeError) as error:
            raise VslotError(f"{self.path / TRAINING_STATE_DIRECTORY}: is corrupt") from error
        if changed:
            raise VslotError(f"{self.path}: holds an unfinished training with other {', '.join(changed)}")
