"""Read a YouTube-VIS annotation file: its ids for `export`, and its masks for `eval`."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from vslot.errors import VslotError


@dataclass(frozen=True)
class AnnotatedVideo:
    file: Path
    name: str  # the directory of its frames
    id: int
    shape: tuple[int, int]  # height, width
    frame_indices: dict[str, int]  # index into the per-frame lists, by frame key
    annotations: list[dict[str, Any]]
    categories: dict[str, int]  # category ids by name

    def validate_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            sizes = f"{self.shape[1]}x{self.shape[0]}, but the frames are {shape[1]}x{shape[0]}"
            raise VslotError(f"{self.file}: {self.name} is {sizes}")


def get_frame_key(stem: str) -> str:
    """Strip leading zeros, so that 7.png and 00007.png are the same frame."""
    return stem.lstrip("0") if stem.isdecimal() else stem


def read_annotated_videos(file: Path) -> dict[str, AnnotatedVideo]:
    """Return the videos by name. In a test set, they have no annotations."""
    videos: dict[str, AnnotatedVideo] = {}
    try:
        data, annotations = json.loads(file.read_bytes()), defaultdict(list)
        for annotation in data.get("annotations") or ():
            annotations[annotation["video_id"]].append(annotation)
        categories = {category["name"]: category["id"] for category in data.get("categories") or ()}
        for video in data["videos"]:
            frames = [PurePosixPath(name.replace("\\", "/")) for name in video["file_names"]]
            name, video_id = frames[0].parent.as_posix(), video["id"]
            indices = {get_frame_key(frame.stem): index for index, frame in enumerate(frames)}
            if name in videos or len(indices) < len(frames):
                raise VslotError(f"{file}: video {video_id} repeats the name of a video or of a frame")
            shape = int(video["height"]), int(video["width"])
            videos[name] = AnnotatedVideo(
                file, name, video_id, shape, indices, annotations[video_id], categories
            )
    except OSError as error:
        raise VslotError(f"{file}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = (
            f"it lacks {error}"
            if isinstance(error, KeyError)
            else "it is not a JSON object that lists videos"
        )
        raise VslotError(f"{file}: not a YouTube-VIS annotation file; {cause}") from error
    return videos
