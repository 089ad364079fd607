"""YouTube-VIS results: a list of tracks, each with a mask or null for every frame of its video."""

import json
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

from vslot.errors import VslotError
from vslot.exports.annotations import AnnotatedVideo, get_frame_key
from vslot.exports.clips import ExportClip, build_category_ids
from vslot.exports.column_rle import encode_objects
from vslot.exports.streams import group_by_track, open_text, write_json_array


def write(clips: Sequence[ExportClip], path: Path) -> None:
    category_ids, separator = build_category_ids(clips), ""
    with open_text(path) as file:
        file.write("[")
        for number, clip in enumerate(clips, 1):
            video, scores = clip.video, {track.id: track.score for track in clip.edited.tracks}
            frame_count = len(video.frame_indices) if video else clip.edited.run.frames
            for track, masks in group_by_track(_encode_masks(clip)):
                header = {
                    "video_id": video.id if video else number,
                    "video_name": clip.name,
                    "track_id": track,
                    "category_id": _get_category_id(clip, video, track)
                    if video
                    else category_ids[clip.get_label(track)],
                    "label": clip.get_label(track),
                    "score": scores[track],
                }
                file.write(f'{separator}{json.dumps(header)[:-1]}, "segmentations": ')
                write_json_array(file, _pad_with_nulls(masks, frame_count), ", ")
                file.write("}")
                separator = ",\n"
        file.write("]\n")


def _encode_masks(clip: ExportClip) -> Iterator[tuple[int, int, str]]:
    """With an annotation file, only the frames that it lists are encoded."""
    video, run, matched_count = clip.video, clip.edited.run, 0
    if video:
        video.validate_shape((run.source.height, run.source.width))
    for number, result in enumerate(clip.edited.masks()):
        if (index := video.frame_indices.get(get_frame_key(result.name)) if video else number) is not None:
            matched_count += 1
            yield from ((track, index, json.dumps(rle)) for track, rle in encode_objects(result.runs).items())
    if video and not matched_count:
        raise VslotError(f"{run.path}: no frame is named like one of {video.name} in {video.file}")
    if video and matched_count < (total := len(video.frame_indices)):
        clip.warn(f"{total - matched_count} of {total} annotated frames are not in the run, and are empty")


def _get_category_id(clip: ExportClip, video: AnnotatedVideo, track: int) -> int:
    if (label := clip.edited.labels.get(track)) is None:
        return min(video.categories.values(), default=1)
    if label not in video.categories:
        raise VslotError(f"--label: {video.file} has no category {label!r}")
    return video.categories[label]


def _pad_with_nulls(masks: Iterator[tuple[int, str]], frame_count: int) -> Iterator[str]:
    next_index = 0
    for index, text in masks:
        yield from repeat("null", index - next_index)
        yield text
        next_index = index + 1
    yield from repeat("null", frame_count - next_index)
