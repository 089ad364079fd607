"""Propagates prompts into a layer of masks that adds or corrects objects, and leaves other tracks alone."""

import secrets
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from vslot.editing.frame_edits import allocate_ids
from vslot.errors import VslotError
from vslot.pipeline.factory import PipelineFactory
from vslot.pipeline.prompting import propagate_prompts
from vslot.pipeline.redrawing import TrackRedrawer
from vslot.progress import FractionCallback
from vslot.prompts.parsing import Prompts
from vslot.prompts.resolution import ResolvedPrompts, resolve_clip_prompts
from vslot.rle import RunLengthMask
from vslot.storage.mask_layer import (
    LAYERS_DIRECTORY,
    FrameRanges,
    MaskLayer,
    MaskLayerReader,
    write_layer_masks,
)
from vslot.storage.mask_reader import RandomAccessMaskReader
from vslot.storage.run import Run
from vslot.types import VOID_ID, Result, Window
from vslot.video import SourceClip


@contextmanager
def create_layer_directory(parent: Path) -> Iterator[Path]:
    """Yield a new directory for a layer, and remove it if the block raises."""
    directory = parent / LAYERS_DIRECTORY / secrets.token_hex(8)
    directory.mkdir(parents=True)
    try:
        yield directory
    except BaseException:
        shutil.rmtree(directory)
        raise


class MaskEditor:
    """Ids are those that the edits of `run` produce. `ranges` are the frame ranges of its tracks."""

    def __init__(self, run: Run, masks: RandomAccessMaskReader, ranges: FrameRanges) -> None:
        self._run, self._masks, self._ranges = run, masks, ranges
        self._factory = PipelineFactory(replace(run.settings, point=None, prompts=None))

    def allocate_ids(self, count: int, reserved_ids: list[int]) -> list[int]:
        used_ids = [*reserved_ids, *self._ranges, *self._run.id_mapping.list_named_ids()]
        return allocate_ids(self._run, used_ids, count, "--add")

    def write_layer(
        self, directory: Path, clip: SourceClip, prompts: Prompts, report_progress: FractionCallback
    ) -> MaskLayer:
        """An existing id is corrected from its first prompt on. A new one is tracked in all of `clip`."""
        resolved = resolve_clip_prompts(prompts, clip, self._run.settings)
        starts = {resolved.ids[label - 1]: start for label, start in resolved.starts.items()}
        last_frame = int(clip.frame_indices[-1])
        replaced = {track: (start, last_frame) for track, start in starts.items() if track in self._ranges}
        if len(replaced) == len(starts):
            clip = clip.select_frames(clip.frame_indices >= min(starts.values()))
        resolved, keyframes = self._add_run_tracks(resolved, replaced), self._masks.read_keyframe_indices()
        with closing(propagate_prompts(clip, self._factory, resolved, keyframes, report_progress)) as results:
            ranges = write_layer_masks(directory, self._subtract_other_tracks(results, replaced))
        if missing_ids := starts.keys() - ranges.keys():
            raise VslotError(f"the prompts for id {min(missing_ids)} give no mask beside the other tracks")
        first_frame = int(clip.frame_indices[0])
        rows = [replace(row, frame=row.frame or first_frame) for row in (*prompts.points, *prompts.rows)]
        files = Prompts([], rows).serialize_files() | Prompts([], masks=prompts.masks).serialize_files()
        for name, data in files.items():
            file = directory / Path(name).relative_to("store")
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(data)
        return MaskLayer(directory, ranges, replaced)

    def redraw_layer(
        self,
        layer: MaskLayer,
        clip: SourceClip,
        factory: PipelineFactory,
        warn: Callable[[str], None],
        progress: bool,
    ) -> MaskLayer:
        """Redraw `layer` in place with SAM 2. `factory.prompts` are those that it was written from."""
        reader, starts = MaskLayerReader(layer), {n: first for n, (first, _) in layer.replaced_ranges.items()}
        if starts.keys() == layer.ranges.keys():
            clip = clip.select_frames(clip.frame_indices >= min(starts.values()))

        def read_windows() -> Iterator[Window]:
            for frame in map(
                int, self._masks.frame_indices[self._masks.frame_indices >= clip.frame_indices[0]]
            ):
                yield Window(
                    [reader.read_result(frame, clip.width) or self._read_result(frame).relabel({})], []
                )

        results = (
            result.relabel({track: track for track in result.scores if result.index >= starts.get(track, 0)})
            for result in TrackRedrawer(clip, factory, read_windows).redraw_results({}, warn, progress)
        )
        ranges = write_layer_masks(
            layer.directory, self._subtract_other_tracks(results, layer.replaced_ranges)
        )
        return replace(layer, ranges=ranges)

    def _read_result(self, frame: int) -> Result:
        position = int(self._masks.frame_indices.searchsorted(frame))
        return self._run.id_mapping.map_result(self._masks.read_result(position))

    def _add_run_tracks(self, prompts: ResolvedPrompts, replaced: FrameRanges) -> ResolvedPrompts:
        """A correction starts from its track's mask, and all other tracks compete under one more label."""
        labels, frames = {track: label for label, track in enumerate(prompts.ids, 1)}, {}
        for frame, frame_prompts in prompts.frames.items():
            result, other_label = self._read_result(frame), len(labels) + 1
            track_map = prompts.region.crop_mask(result.mask)
            other_ids = _list_other_ids(result, replaced)
            for seed in frame_prompts.seeds:
                if (
                    seed.label
                    and seed.is_point
                    and (track := track_map[seed.box[1], seed.box[0]]) in other_ids
                ):
                    raise VslotError(
                        f"frame {frame}: the point for id {prompts.ids[seed.label - 1]} is on track {track}, "
                        "which keeps its pixels; correct or drop that track first"
                    )
            known = dict.fromkeys(other_ids, other_label)
            known |= {track: labels[track] for track, (start, _) in replaced.items() if start == frame}
            label_map = prompts.region.crop_mask(result.relabel(known).mask)
            frames[frame] = frame_prompts.add_known_labels(label_map)
        starts = {label: prompts.starts[label] for track, label in labels.items() if track not in replaced}
        return ResolvedPrompts([*prompts.ids, VOID_ID], prompts.region, frames, starts)

    def _subtract_other_tracks(self, results: Iterator[Result], replaced: FrameRanges) -> Generator[Result]:
        for result in results:
            existing = self._read_result(result.index)
            others = existing.runs.select_ids(_list_other_ids(existing, replaced)).decode()
            mask = result.mask
            runs = RunLengthMask.encode(np.where((others > 0) | (mask == VOID_ID), 0, mask))
            yield replace(result, runs=runs, scores={n: result.scores[n] for n in runs.regions.ids.tolist()})


def _list_other_ids(result: Result, replaced: FrameRanges) -> tuple[int, ...]:
    """Return the ids in `result` whose masks are not replaced in its frame."""
    return tuple(
        track for track in result.scores if track not in replaced or result.index < replaced[track][0]
    )
