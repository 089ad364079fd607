"""CVAT for video 1.1: a polygon track for each object."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from vslot.errors import VslotError
from vslot.exports.clips import ExportClip, build_category_ids
from vslot.exports.image_files import DEFAULT_IMAGE_SUFFIX
from vslot.exports.polygon import extract_polygons
from vslot.exports.streams import group_by_track, open_text

MAX_CVAT_VERTEX_COUNT = 30  # for manual editing; exceeded only if the IoU would be too low
HEADER_TEMPLATE = """<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta>
    <task>
      <mode>interpolation</mode>
      <labels>
{labels}      </labels>
      <original_size><width>{width}</width><height>{height}</height></original_size>
    </task>
  </meta>
"""
LABEL_TEMPLATE = "        <label><name>{}</name><type>any</type><attributes></attributes></label>\n"
POLYGON_TEMPLATE = (
    '    <polygon frame="{}" points="{}" outside="{:d}" occluded="0" keyframe="1" z_order="0"></polygon>\n'
)


def write(clip: ExportClip, path: Path) -> None:
    source, (cvat_indices, next_frames) = clip.edited.run.source, _get_cvat_indices(clip)
    labels = "".join(LABEL_TEMPLATE.format(escape(label)) for label in build_category_ids([clip]))
    with open_text(path) as file:
        file.write(HEADER_TEMPLATE.format(labels=labels, width=source.width, height=source.height))
        for track_id, shapes in group_by_track(_generate_shapes(clip, cvat_indices)):
            file.write(
                f'  <track id="{track_id}" label={quoteattr(clip.get_label(track_id))} source="auto">\n'
            )
            # CVAT interpolates between shapes, so an `outside` shape ends each visible interval.
            for (frame, points), (next_visible, _) in pairwise(chain(shapes, [(-1, "")])):
                file.write(POLYGON_TEMPLATE.format(frame, points, False))
                if next_frames[frame] not in (next_visible, None):
                    file.write(POLYGON_TEMPLATE.format(next_frames[frame], points, True))
            file.write("  </track>\n")
        file.write("</annotations>\n")


def _generate_shapes(clip: ExportClip, cvat_indices: list[int]) -> Iterator[tuple[int, int, str]]:
    for frame, result in zip(cvat_indices, clip.edited.masks(), strict=True):
        for track_id, vertices in extract_polygons(result, MAX_CVAT_VERTEX_COUNT):
            yield track_id, frame, ";".join(f"{x},{y}" for x, y in vertices.tolist())


def _get_cvat_indices(clip: ExportClip) -> tuple[list[int], dict[int, int | None]]:
    """Return CVAT's index for each frame of the run, and by that index the frame where its shapes end."""
    run = clip.edited.run
    indices = {result.name: result.index for result in run.read_stored_masks()}
    cvat_indices, files = list(indices.values()), _list_source_images(clip, indices)
    if files:
        # CVAT sorts image files lexicographically, with 10.jpg before 2.jpg.
        ranks = {stem: rank for rank, stem in enumerate(sorted(files, key=files.__getitem__))}
        lexicographic = [ranks[name] for name in indices]
        if lexicographic != cvat_indices:
            clip.warn("numbered for CVAT's default order of images, which is lexicographic and not by time")
            return lexicographic, {n: n + 1 if n + 1 < len(files) else None for n in lexicographic}
    # A run may end before its video, but CVAT rejects a frame beyond the end of the video.
    stops_early = run.settings.end is not None and cvat_indices[-1] + 1 < (
        len(files) or clip.count_source_frames()
    )
    return cvat_indices, dict(pairwise(cvat_indices)) | {
        cvat_indices[-1]: cvat_indices[-1] + 1 if stops_early else None
    }


def _list_source_images(clip: ExportClip, indices: dict[str, int]) -> dict[str, str]:
    """Return the source's image file names by stem, or {} if they cannot affect the order."""
    files, settings = clip.list_image_files(), clip.edited.run.settings
    if files != {}:
        return files or {}
    # The directory is missing. Zero-padded names sort the same either way, and a full run has every name.
    if len(set(map(len, indices))) == 1 and re.search(r"(?<!\d)0\d+\D*$", min(indices)):
        return {}
    if settings.end is None and settings.fps is None and max(indices.values()) + 1 == len(indices):
        return {name: name + DEFAULT_IMAGE_SUFFIX for name in indices}
    raise VslotError(
        f"{clip.edited.run.source.path}: the run's source is missing; pass its new path with --source"
    )
