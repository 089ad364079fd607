"""The edit options of a command: validated, and resolved into one `Edit` per run."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vslot.editing.edited_run import EditedRun
from vslot.editing.frame_edits import FrameEdits, parse_frame_edits, resolve_frame_edits
from vslot.errors import VslotError
from vslot.storage.edits_file import Edit
from vslot.storage.id_mapping import IdMapping
from vslot.storage.labels import validate_label
from vslot.storage.mask_layer import FrameRanges
from vslot.storage.run import Run

Labels = str | Mapping[int | None, str]  # one name for all tracks, or names by id with None as the default


@dataclass(frozen=True)
class Edits:
    """Swaps and splits apply first, then merges, after which any id of a group refers to the whole group."""

    keep: Collection[int] | None = None
    drop: Collection[int] = ()
    merge: Sequence[Sequence[int]] = ()  # each group takes its first id
    label: Labels = field(default_factory=dict)
    swap: FrameEdits = ()
    split: FrameEdits = ()

    def __post_init__(self) -> None:
        for group in self.merge:
            if not isinstance(group, Collection) or len(set(group)) < 2:
                raise VslotError(f"--merge: needs groups of two or more ids, such as 4,7, not {group}")
        for name in self._names.values():
            validate_label("--label", name)
        if conflicts := set(self.drop) & {*(self.keep or ()), *self._merge_targets}:
            raise VslotError(f"--drop: track {min(conflicts)} is also to be kept or merged")

    def apply(self, runs: Sequence[Run], origin: object) -> list[EditedRun]:
        """Apply these edits on top of each run's saved ones. `origin` names `runs` in messages."""
        ranges = [run.get_frame_ranges() for run in runs]
        edits = self.resolve(runs, ranges, origin, is_saved=False)
        return list(map(EditedRun.from_edit, runs, ranges, edits, strict=True))

    def resolve(
        self, runs: Sequence[Run], ranges: Sequence[FrameRanges], origin: object, is_saved: bool
    ) -> list[Edit]:
        """Return each run's edit, given its tracks' `ranges`. Raises VslotError for an id that no run has."""
        swaps, splits = parse_frame_edits("swap", self.swap, 2), parse_frame_edits("split", self.split, 1)
        if len(runs) > 1 and (swaps or splits):
            option = "--swap" if swaps else "--split"
            raise VslotError(f"{option}: corrects one clip, but {origin} holds {len(runs)}; pass one of them")
        edits, ids_by_run = [], []
        for run, run_ranges in zip(runs, ranges, strict=True):
            edits.append(resolve_frame_edits(run, run_ranges, swaps, splits, is_saved))
            ids_by_run.append(IdMapping(edits[-1:]).map_ranges(run_ranges).keys())
        present = {None, *(track for ids in ids_by_run for track in ids)}
        ids_by_option = {
            "keep": self.keep or (),
            "drop": self.drop,
            "merge": self._merge_targets,
            "label": self._names,
        }
        for option, ids in ids_by_option.items():
            if missing := [track for track in ids if track not in present]:
                raise VslotError(f"--{option}: {origin} has no track {', '.join(map(repr, missing))}")
        return list(map(self._add_track_edits, edits, ids_by_run, strict=True))

    def find_unused(self) -> list[str]:
        """Return a warning for each edit that another edit overrides."""
        warnings = []
        if self.keep is not None and self.drop:
            warnings.append("--drop has no effect with --keep, which leaves out all other tracks")
        for track in filter(None, self._names):
            kept = self.keep is None or self._get_merge_target(track) in map(
                self._get_merge_target, self.keep
            )
            if track in self.drop or not kept:
                warnings.append(f"--label has no effect on track {track}, which is left out")
        return warnings

    def _add_track_edits(self, edit: Edit, track_ids: Collection[int]) -> Edit:
        """Return `edit` with the merges, drops and labels that concern `track_ids`."""
        groups: dict[int, list[int]] = defaultdict(list)  # the other members, by target id
        for member in track_ids:
            if (target := self._get_merge_target(member)) != member:
                groups[target].append(member)
        ids = set(map(self._get_merge_target, track_ids))
        # --keep becomes a list of drops, so that a saved edit does not hide a track that is added later.
        kept = (
            ids - set(self.drop) if self.keep is None else ids & set(map(self._get_merge_target, self.keep))
        )
        names: dict[int, str] = {}
        for track, name in self._names.items():
            existing = name if track is None else names.setdefault(self._get_merge_target(track), name)
            if existing != name:
                raise VslotError(f"--label: a merged track cannot be both {existing!r} and {name!r}")
        return replace(
            edit,
            merges=[(target, *others) for target, others in groups.items()],
            drops=sorted(ids - kept),
            labels={track: name for track, name in names.items() if track in kept},
            default_label=self._names.get(None),
        )

    def _get_merge_target(self, track: int) -> int:
        return self._merge_targets.get(track, track)

    @cached_property
    def _merge_targets(self) -> dict[int, int]:
        """The final id of each merged track. Groups that share an id are united."""
        targets: dict[int, int] = {}
        for group in self.merge:
            group_targets = [targets.setdefault(track, track) for track in group]
            targets = {
                track: group_targets[0] if target in group_targets else target
                for track, target in targets.items()
            }
        return targets

    @property
    def _names(self) -> Mapping[int | None, str]:
        return {None: self.label} if isinstance(self.label, str) else self.label
