"""Extracts the backbone features of images, using the feature cache where possible."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vslot.backbone import head
from vslot.backbone.border import correct_border_objectness
from vslot.backbone.cache import ClipCache, FeatureCache
from vslot.backbone.device import is_out_of_memory, select_device, select_fastest_dtype, supports_int8
from vslot.backbone.dinov2 import Backbone, Tokens
from vslot.backbone.thread_count import get_thread_count, use_thread_count
from vslot.backbone.weights import DINOV2_SMALL, fetch_weights
from vslot.config.settings import Settings, get_timm_name
from vslot.errors import VslotError
from vslot.resizing import halve_image
from vslot.types import PATCH_SIZE, HeadMaps

CACHE_VERSION = 4  # increment when the arrays for the same image change
GPU_BATCH_SIZE = 16  # on a CPU, a batch size of 1 is fastest
MAX_EXTRACTOR_THREADS = 4  # each holds a batch in memory; additional cores are divided among them
# The keys are part of the cache format.
HEAD_FIELDS_BY_KEY = {
    "objectness": "objectness",
    "pixels": "pixel_objectness",
    "keys": "embeddings",
    "attention": "attention",
}

type Network = Callable[[Tensor], Tokens]


class BackboneOutput(NamedTuple):
    tokens: np.ndarray
    head: HeadMaps | None


class FeatureExtractor:
    """A thread-safe feature extractor.

    On a CPU, one image per thread is faster than intra-op parallelism, whose threads stall while the decoder
    occupies a core.
    """

    def __init__(
        self, settings: Settings, with_head: bool, head_config: head.HeadConfig | None = None
    ) -> None:
        self._settings, self._with_head = settings, with_head
        self._head_config = head_config or head.HeadConfig()
        self._core_count = get_thread_count()
        self.device = select_device(settings.device)
        self.dtype = torch.float32 if settings.precision == "float32" else select_fastest_dtype(self.device)
        self._use_int8 = settings.precision != "float32" and supports_int8(self.device)
        self.batch_size = 1 if self.device.type == "cpu" else GPU_BATCH_SIZE
        self.thread_count = min(self._core_count, MAX_EXTRACTOR_THREADS)
        self._lock = threading.Lock()
        # Serialize GPU access: MPS is not thread-safe, and concurrent batches would add up in memory.
        self._device_lock: AbstractContextManager = (
            nullcontext() if self.batch_size == 1 else threading.Lock()
        )
        # Download now, because Ctrl-C cannot interrupt a download in a worker thread.
        for name in (settings.backbone, head.HEAD_BACKBONE) if with_head else (settings.backbone,):
            fetch_weights(get_timm_name(name))

    @contextmanager
    def inference_context(self, core_count: int = 1) -> Iterator[None]:
        """Lock the device, enter inference mode, and set the calling thread's torch thread count."""
        try:
            with use_thread_count(core_count), self._device_lock, torch.inference_mode():
                yield
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise VslotError(f"{self.device}: out of memory; try a smaller --size") from None
            raise

    def open_cache(self, digest: str, keyframe_count: int) -> ClipCache:
        """Open the cache of the clip with `digest`, which will have about `keyframe_count` entries."""
        key: dict[str, object] = {
            "version": CACHE_VERSION,
            "clip": digest,
            "backbone": get_timm_name(self._settings.backbone),
            "precision": [self.device.type, str(self.dtype), self._use_int8],
            "head": hashlib.sha256(head.HEAD_WEIGHTS_PATH.read_bytes()).hexdigest()
            if self._with_head
            else None,
        }
        if self._head_config != head.HeadConfig():
            key["head_config"] = asdict(self._head_config)
        return FeatureCache().open_clip_cache(key, keyframe_count)

    def __call__(self, images: list[np.ndarray], cache: ClipCache | None = None) -> list[BackboneOutput]:
        """`images` are RGB and of equal size, with sides that are multiples of the patch size."""
        if cache is None:
            return self._compute(images)
        names = [_get_entry_name(image) for image in images]
        cached = {name: cache.get(name) for name in names}
        outputs = {name: _from_entry(entry) for name, entry in cached.items() if entry}
        missing = {name: image for name, image in zip(names, images, strict=True) if name not in outputs}
        for name, output in zip(missing, self._compute(list(missing.values())), strict=True):
            outputs[name] = output
            with self._lock:
                cache.put(name, _to_entry(output))
        return [outputs[name] for name in names]

    def load_backbone(self, name: str) -> Network:
        """Load backbone `name` with the fastest runtime that the settings and the device allow."""
        if self._use_int8 and get_timm_name(name) == DINOV2_SMALL:
            from vslot.backbone.runtime import Int8Backbone

            return Int8Backbone(self.thread_count, self._core_count)
        return Backbone(name, self.device, self.dtype)

    @cached_property
    def _networks(self) -> tuple[Network, Network, head.ObjectHead]:
        """The selected backbone, the backbone that the head was trained on, and the head."""
        selected = head_backbone = self.load_backbone(self._settings.backbone)
        if self._with_head and get_timm_name(self._settings.backbone) != head.HEAD_BACKBONE:
            head_backbone = self.load_backbone(head.HEAD_BACKBONE)
        return selected, head_backbone, head.ObjectHead.load_pretrained().to(self.device, self.dtype)

    def _compute(self, images: list[np.ndarray]) -> list[BackboneOutput]:
        """Compute in batches, and halve the batch size after an out-of-memory error."""
        outputs: list[BackboneOutput] = []
        while batch := images[len(outputs) : len(outputs) + self.batch_size]:
            with self.inference_context(self._core_count // self.thread_count):
                try:
                    outputs += self._compute_batch(batch)
                except RuntimeError as error:
                    if len(batch) == 1 or not is_out_of_memory(error):
                        raise
                    self.batch_size = len(batch) // 2
        return outputs

    def _compute_batch(self, images: list[np.ndarray]) -> list[BackboneOutput]:
        with self._lock:
            selected, head_backbone, object_head = self._networks
        batch = self._to_device(images)
        rows, columns = batch.shape[1] // PATCH_SIZE, batch.shape[2] // PATCH_SIZE
        output = selected(batch)
        tokens = _to_numpy(output.outputs[-1][:, -rows * columns :].unflatten(1, (rows, columns)))
        if not self._with_head:
            return [BackboneOutput(arrays, None) for arrays in tokens]
        half_size_images = [halve_image(image) for image in images]
        maps = object_head(
            output if head_backbone is selected else head_backbone(batch),
            self._to_device(half_size_images),
            self._head_config,
        )
        heads = [HeadMaps(*arrays) for arrays in zip(*map(_to_numpy, maps), strict=True)]
        return [
            BackboneOutput(
                arrays,
                replace(
                    head_maps,
                    pixel_objectness=correct_border_objectness(head_maps.pixel_objectness, half_size_image),
                ),
            )
            for arrays, head_maps, half_size_image in zip(tokens, heads, half_size_images, strict=True)
        ]

    def _to_device(self, images: list[np.ndarray]) -> Tensor:
        batch = torch.from_numpy(np.stack(images))
        if self.device.type == "cuda":
            return batch.pin_memory().to(self.device, non_blocking=True)
        return batch.to(self.device)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    """Convert to float16 as the cache does, so that cold and warm runs get identical features."""
    return tensor.half().contiguous().cpu().numpy()


def _get_entry_name(image: np.ndarray) -> str:
    """Name the entry by content hash, so that every frame and crop has its own entry."""
    return f"{image.shape[1]}-{hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:32]}"


def _to_entry(output: BackboneOutput) -> dict[str, np.ndarray]:
    return {"tokens": output.tokens} | (
        {key: getattr(output.head, field) for key, field in HEAD_FIELDS_BY_KEY.items()} if output.head else {}
    )


def _from_entry(entry: dict[str, np.ndarray]) -> BackboneOutput:
    maps = (
        HeadMaps(**{field: entry[key] for key, field in HEAD_FIELDS_BY_KEY.items()})
        if "keys" in entry
        else None
    )
    return BackboneOutput(entry["tokens"], maps)
