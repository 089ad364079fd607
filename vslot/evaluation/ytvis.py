"""Ground-truth masks from a YouTube-VIS annotation file."""

from typing import Any

import numpy as np
from pycocotools import mask as coco

from vslot.errors import VslotError
from vslot.evaluation.overlap import VOID_ID
from vslot.exports.annotations import AnnotatedVideo, get_frame_key


class YtvisGroundTruth:
    """Has the interface of `GroundTruthMasks`. Objects are numbered from 1 in file order; crowds are void."""

    def __init__(self, video: AnnotatedVideo) -> None:
        self._video = video
        self.files = {key: f"{video.name}/{key or 0}" for key in video.frame_indices}

    def get_mask(self, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        """Where objects overlap, the later annotation takes precedence."""
        video = self._video
        if (index := video.frame_indices.get(get_frame_key(name))) is None:
            return None
        video.validate_shape(shape)
        ids = np.zeros(shape, np.uint16, order="F")  # the memory order of pycocotools
        try:
            for number, annotation in enumerate(video.annotations, 1):
                if segmentation := annotation["segmentations"][index]:
                    object_mask = _decode_segmentation(segmentation, *video.shape)
                    ids[object_mask] = VOID_ID if annotation.get("iscrowd") else number + (number >= VOID_ID)
        except Exception as error:  # pycocotools raises a bare Exception for unknown input
            raise VslotError(
                f"{video.file}: a mask of {video.name}, frame {name}, is missing or corrupt"
            ) from error
        return np.ascontiguousarray(ids)


def _decode_segmentation(segmentation: Any, height: int, width: int) -> np.ndarray:
    """Decode polygons, or compressed or uncompressed RLE."""
    if isinstance(segmentation, list):
        rle = coco.merge(coco.frPyObjects(segmentation, height, width))
    elif segmentation["size"] != [height, width]:
        raise ValueError("the RLE size differs from the video size")
    elif isinstance(segmentation["counts"], list):
        if sum(segmentation["counts"]) != height * width:
            raise ValueError("the runs do not fill the frame")
        rle = coco.frPyObjects(segmentation, height, width)
    else:
        rle = segmentation
    return coco.decode(rle).view(bool)
