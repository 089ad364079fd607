"""One training run: feature extraction, optimisation until the budget ends, and the outputs."""

import hashlib
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from vslot.backbone.device import is_out_of_memory, select_device
from vslot.batches.discovery import Discovery
from vslot.config.settings import Settings
from vslot.errors import VslotError
from vslot.io.output_directory import open_output_directory
from vslot.io.rgb_png import encode_rgb_png
from vslot.pipeline.factory import PipelineFactory
from vslot.progress import create_progress_bar
from vslot.storage.model_card import MODEL_WEIGHTS_FILE, ModelCard
from vslot.training.config import TrainingConfig
from vslot.training.data import TrainingSet
from vslot.training.excerpts import extract_excerpts
from vslot.training.model_directory import (
    LOSS_PLOT_FILE,
    LOSS_TABLE_FILE,
    SAMPLES_FILE,
    TRAINING_CHECKPOINT_FILE,
    ModelDirectory,
    Trained,
)
from vslot.training.objective import LOSS_NAMES
from vslot.training.plots import bin_losses, draw_loss_plot, draw_sample_masks, format_loss_table
from vslot.training.process_group import ProcessGroup, get_local_device, open_process_group
from vslot.training.torch_state import isolate_torch_state
from vslot.training.trainer import Trainer

CHECKPOINT_INTERVAL_SECONDS = 20
RESUMABLE_OPTIONS = {"minutes", "steps", "disk", "device"}  # may change when a training is resumed


def get_pseudo_label_settings(settings: Settings, config: TrainingConfig) -> Settings:
    """Pseudo-labels come from the default pipeline, regardless of the model's slot settings."""
    default = Settings()
    return replace(
        settings,
        keys=default.keys if config.guide else "features",  # without pseudo-labels, the head is not needed
        zoom=False,  # pseudo-labels have the resolution of patches
        slots=default.slots,
        radius=default.radius,
        tracker=default.tracker,
        merge_threshold=default.merge_threshold,
    )


@dataclass(frozen=True)
class TrainingRun:
    root: Path
    discovery: Discovery  # the clips below `root`
    output: Path
    config: TrainingConfig
    settings: Settings
    model_settings: dict[str, Any]  # stored with the model
    progress: bool

    def run(self, start_time: float, overwrite: bool, cache: bool) -> Trained | None:
        device = select_device(get_local_device(self.settings.device))
        settings = replace(self.settings, device=str(device))
        try:
            with isolate_torch_state(device), open_process_group(device) as group:
                return self._train(settings, group, start_time, overwrite, cache)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            advice = "try a smaller --batch, --length or --size, with --overwrite"
            raise VslotError(f"{device}: out of memory; {advice}") from error

    def _train(
        self, settings: Settings, group: ProcessGroup, start_time: float, overwrite: bool, cache: bool
    ) -> Trained | None:
        with ExitStack() as stack:
            directory = ModelDirectory(self.output, group.rank)
            if group.is_rank_zero:
                stack.enter_context(open_output_directory(self.output))
                directory.claim(self._get_resume_key(), self.root, overwrite)
            group.barrier()
            if not directory.checkpoint.exists():
                self._extract(
                    directory, PipelineFactory(get_pseudo_label_settings(settings, self.config), cache), group
                )
            group.barrier()
            files = directory.list_excerpts()
            if not files:
                cause = "".join(f": {warning}" for warning in directory.read_warnings()[:1])
                group.barrier()  # every process must have read the warnings
                if group.is_rank_zero:
                    directory.remove_training_state()
                raise VslotError(f"{self.root}: none of its clips can be read{cause}")
            trainer = Trainer(TrainingSet(files), self.config, settings, group)
            seconds = self._optimise(trainer, directory, start_time)
            return self._finish(trainer, directory, seconds) if group.is_rank_zero else None

    @property
    def _sources(self) -> dict[str, Path]:
        return {clip.source: self.root.absolute() / clip.source for clip in self.discovery.clips}

    def _get_resume_key(self) -> dict[str, Any]:
        """Return everything that must be unchanged for a training to resume."""
        options = {
            name: value
            for name, value in (asdict(self.settings) | asdict(self.config)).items()
            if name not in RESUMABLE_OPTIONS
        }
        # File sizes replace digests, since hashing every clip could take longer than the training.
        sizes = {name: path.stat().st_size if path.is_file() else 0 for name, path in self._sources.items()}
        if self.settings.ignore_mask:
            # its directory could name a patient
            options["ignore_mask"] = Path(self.settings.ignore_mask).name
        return options | {"clips": sizes, "vslot": version("vslot")}

    def _extract(self, directory: ModelDirectory, factory: PipelineFactory, group: ProcessGroup) -> None:
        show_progress = self.progress and group.is_rank_zero
        _ = factory.extractor  # missing weights must abort the training, not fail each clip
        extract_excerpts(
            self.root, list(self._sources.values()), directory, factory, self.config, group, show_progress
        )

    def _optimise(self, trainer: Trainer, directory: ModelDirectory, start_time: float) -> float:
        """Run steps until the budget ends, and return the total elapsed seconds."""
        group, show_progress = trainer.group, self.progress and trainer.group.is_rank_zero
        setup_seconds = time.monotonic() - start_time
        if directory.checkpoint.exists():
            # Not memory-mapped, because Windows cannot replace a mapped file.
            saved = load(directory.checkpoint.read_bytes())
            trainer.load_state_dict(saved)
            setup_seconds, elapsed = saved["seconds"].tolist()
            start_time -= elapsed
        group.barrier()  # rank 0 must not replace the checkpoint while another process reads it

        def measure_progress() -> tuple[float, float]:
            """Return the elapsed seconds and the fraction of the budget used."""
            seconds = time.monotonic() - start_time
            return seconds, group.broadcast(
                self.config.get_progress(len(trainer.losses), seconds, setup_seconds)
            )

        last_save_time = -np.inf
        elapsed, fraction = measure_progress()
        with create_progress_bar("Training", 100, show_progress, int(100 * fraction), unit="") as bar:
            while fraction < 1:
                if group.is_rank_zero and elapsed - last_save_time > CHECKPOINT_INTERVAL_SECONDS:
                    seconds = torch.tensor([setup_seconds, elapsed], dtype=torch.float64)
                    directory.write(
                        TRAINING_CHECKPOINT_FILE, save(trainer.state_dict() | {"seconds": seconds})
                    )
                    last_save_time = elapsed
                trainer.step(fraction)
                elapsed, fraction = measure_progress()
                bar.set_postfix_str(_format_status(trainer), refresh=False)
                bar.update(100 * min(fraction, 1) - bar.n)
        return elapsed

    def _finish(self, trainer: Trainer, directory: ModelDirectory, seconds: float) -> Trained:
        steps, frames, losses = len(trainer.losses), trainer.data.frames, trainer.get_recent_losses()
        warnings = self.discovery.warnings + directory.read_warnings()
        trained = Trained(self.output, steps, frames, round(seconds, 1), losses, warnings)
        record = asdict(self.config) | {"clips": len(self.discovery.clips), "processes": trainer.group.size}
        record |= {"steps": steps, "frames": frames, "seconds": trained.seconds, "losses": losses}
        weights = save({name: values.half() for name, values in trainer.model.state_dict().items()})
        digest = hashlib.sha256(weights).hexdigest()
        card = ModelCard(version("vslot"), self.model_settings, trainer.model.shape, digest, record)
        directory.publish(self._render_plots(trainer) | {MODEL_WEIGHTS_FILE: weights}, card.to_json())
        return trained

    def _render_plots(self, trainer: Trainer) -> dict[str, bytes]:
        init = "dtst" if trainer.model.dtst else "grounded"
        settings = replace(self.settings, model=str(self.output), init=init, **self.model_settings)
        files = {}
        if self.config.samples:
            files[SAMPLES_FILE] = encode_rgb_png(
                draw_sample_masks(trainer.model, trainer.data.files, settings)
            )
        if trainer.losses:
            rows = bin_losses(np.array(trainer.losses))
            files |= {
                LOSS_TABLE_FILE: format_loss_table(rows, LOSS_NAMES).encode(),
                LOSS_PLOT_FILE: encode_rgb_png(draw_loss_plot(rows, LOSS_NAMES)),
            }
        return files


def _format_status(trainer: Trainer) -> str:
    losses = (f"{name} {value:.3f}" for name, value in trainer.get_recent_losses().items())
    return ", ".join([f"step {len(trainer.losses)}", *losses])
