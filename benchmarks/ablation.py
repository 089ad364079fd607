"""Score the default preset with one component disabled at a time, on a directory in DAVIS layout."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.quality import create_segmenter, evaluate_clips, find_clips
from vslot.backbone.head import HeadConfig
from vslot.config.settings import Settings
from vslot.tracking.config import (
    AssociationConfig,
    CannotLinkConfig,
    OcclusionConfig,
    SlotReidentificationConfig,
    SlotTrackerConfig,
)

COLUMNS = ["J&F", "mBO-V", "FG-ARI-V", "ARI-V", "id switches", "same id after gap"]


@dataclass(frozen=True)
class Ablation:
    settings: dict[str, Any] = field(default_factory=dict)
    tracker_config: SlotTrackerConfig | None = None
    head_config: HeadConfig | None = None


def ablate_tracker(**fields: Any) -> Ablation:
    return Ablation(tracker_config=SlotTrackerConfig(**fields))


ABLATIONS = {
    "nothing": Ablation(),
    "object head": Ablation({"keys": "features", "merge_threshold": 0.7}),
    "class attention": Ablation(head_config=HeadConfig(class_attention_weight=0)),
    "edge head": Ablation(head_config=HeadConfig(use_edge_head=False)),
    "temporal smoothing": ablate_tracker(
        association=AssociationConfig(similarity_decay=0, assignment_decay=0, vote_decay=0)
    ),
    "cannot-link evidence": ablate_tracker(cannot_link=CannotLinkConfig(penalty_cosine=0, bonus_cosine=0)),
    "occlusion handling": ablate_tracker(occlusion=OcclusionConfig(occluded_area_fraction=np.inf)),
    "zoom": Ablation({"zoom": False}),
    "track score": Ablation({"min_score": 0.0}),
    "re-identification": ablate_tracker(reidentification=SlotReidentificationConfig(min_similarity=np.inf)),
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--without", type=click.Choice(list(ABLATIONS)), multiple=True, help="Only these. Default: all."
)
def main(data: Path, without: tuple[str, ...]) -> None:
    click.echo(f"{'without':22}" + "".join(f"  {column:>8}" for column in COLUMNS))
    for name in without or ABLATIONS:
        ablation = ABLATIONS[name]
        settings, output_directory = (
            Settings.resolve(**ablation.settings),
            Path("build/ablation") / data.resolve().name / name,
        )
        segment = create_segmenter(settings, ablation.tracker_config, ablation.head_config)
        scores = evaluate_clips(segment, find_clips(data), settings, output_directory)["overall"]
        cells = ["-" if scores[column] is None else f"{scores[column]:.1f}" for column in COLUMNS]
        click.echo(f"{name:22}" + "".join(f"  {cell:>8}" for cell in cells))


if __name__ == "__main__":
    main()
