"""SAM 2.1 through transformers, as stateless steps on NumPy arrays.

A transformers session keeps every frame and output. So each step gets a new one, with only what it reads.
"""

import json
import time
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel
from transformers.utils import logging as transformers_logging

from vslot.backbone.device import select_device
from vslot.backbone.weights import HUB_WEIGHTS_FILE, fetch_hub_file, wrap_weight_errors
from vslot.resizing import resize_image

REPOSITORY, REVISION = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
PIXEL_MEAN, PIXEL_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
FEATURE_STRIDES = (4, 8, 16)

type ImageFeatures = dict[str, np.ndarray]  # float16 [patches, 1, channels], by stride
type Memory = tuple[np.ndarray, np.ndarray]  # of one object in one keyframe: spatial features and its pointer


class Sam2Network:
    """Masks are logits [size / 4, size / 4] over the entire image, which is stretched to a square."""

    def __init__(self, size: int, device_name: str) -> None:
        self.size, self._device = size, select_device(device_name)
        self.cache_key: dict[str, object] = {"sam2": REVISION, "device": self._device.type}
        self._model = _load_model(size).to(self._device)
        shape = torch.Size((1, 1, size // FEATURE_STRIDES[-1], size // FEATURE_STRIDES[-1]))
        self._image_positions, self._memory_positions = (
            module.position_encoding(shape, self._device, torch.float32).flatten(2).permute(2, 0, 1)
            for module in (self._model.vision_encoder.neck, self._model.memory_encoder)
        )

    @torch.inference_mode()
    def encode_image(self, rgb: np.ndarray) -> ImageFeatures:
        """`rgb` has `size` pixels a side. The result is float16, so that the cache does not change it."""
        pixels = self._to_tensor((rgb - PIXEL_MEAN) / PIXEL_STD).permute(2, 0, 1)[None]
        levels = self._model.get_image_features(pixels, return_dict=True).fpn_hidden_states
        return {
            str(stride): _to_float16(level) for stride, level in zip(FEATURE_STRIDES, levels, strict=True)
        }

    def segment_points(
        self, features: ImageFeatures, points: np.ndarray, with_memory: bool = True
    ) -> tuple[np.ndarray, Memory]:
        """`points` are those of a `SamPrompt`. Without `with_memory`, the memory is not usable."""
        session, tensor = self._create_session(features, 0), self._to_tensor(points)[None, None]
        inputs = {"point_coords": tensor[..., :2] * self.size - 0.5, "point_labels": tensor[..., 2].int()}
        session.add_point_inputs(0, 0, inputs)
        return self._run_step(session, 0, with_memory)

    def segment_mask(self, features: ImageFeatures, mask: np.ndarray) -> tuple[np.ndarray, Memory]:
        session = self._create_session(features, 0)
        coverage = resize_image(mask.astype(np.float32), (self.size, self.size))
        session.add_mask_inputs(0, 0, self._to_tensor(coverage >= min(0.5, coverage.max()))[None, None])
        return self._run_step(session, 0, True)

    def propagate_mask(
        self, features: ImageFeatures, memories: Sequence[Memory], distance: int
    ) -> tuple[np.ndarray, Memory]:
        """`memories` are of the prompt, which is `distance` keyframes away, and of the latest keyframes.

        The network is symmetric in time, so the same step serves both directions.
        """
        session = self._create_session(features, distance)
        for index, (spatial_features, pointer) in enumerate(memories):
            output = {
                "maskmem_features": self._to_tensor(spatial_features),
                "maskmem_pos_enc": self._memory_positions,
                "object_pointer": self._to_tensor(pointer),
            }
            frame_index = distance - len(memories) + index if index else 0
            session.store_output(0, frame_index, output_value=output, is_conditioning_frame=not index)
        return self._run_step(session, distance, True)

    def measure_seconds(self, memory_count: int) -> tuple[float, float]:
        """Return the time to encode one image, and to propagate one object into it."""
        start_time = time.perf_counter()
        features = self.encode_image(np.zeros((self.size, self.size, 3), np.uint8))
        encoder_seconds = time.perf_counter() - start_time
        _, memory = self.segment_points(features, np.array([[0.5, 0.5, 1]]))
        start_time = time.perf_counter()
        self.propagate_mask(features, [memory] * memory_count, memory_count)
        return encoder_seconds, time.perf_counter() - start_time

    def _create_session(self, features: ImageFeatures, frame_index: int) -> Sam2VideoInferenceSession:
        session = Sam2VideoInferenceSession(
            inference_device=self._device, inference_state_device=self._device, dtype=torch.float32
        )
        session.obj_id_to_idx(0)
        session.obj_with_new_inputs = [] if frame_index else [0]
        levels = [self._to_tensor(features[str(stride)]) for stride in FEATURE_STRIDES]
        session.cache.cache_vision_features(
            frame_index, {"vision_feats": levels, "vision_pos_embeds": [self._image_positions]}
        )
        return session

    def _run_step(
        self, session: Sam2VideoInferenceSession, frame_index: int, with_memory: bool
    ) -> tuple[np.ndarray, Memory]:
        # A frame selects the streaming mode, which needs no clip length. Its features are already cached.
        output = self._model(session, frame_index, frame=torch.empty(0), run_mem_encoder=with_memory)
        spatial_features, pointer = (
            _to_float16(session.get_output(0, frame_index, key, is_conditioning_frame=not frame_index))
            for key in ("maskmem_features" if with_memory else "object_pointer", "object_pointer")
        )
        return output.pred_masks[0, 0].cpu().numpy(), (spatial_features, pointer)

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)


def _to_float16(tensor: Tensor) -> np.ndarray:
    return tensor.half().contiguous().cpu().numpy()


def _load_model(size: int) -> Sam2VideoModel:
    """Load from the local snapshot, because transformers would query the hub for a repository name."""
    values = json.loads(fetch_hub_file(REPOSITORY, "config.json", REVISION).read_bytes())
    rope_theta = values.pop("memory_attention_rope_theta")  # a deprecated key, which prints a warning
    config = Sam2VideoConfig(**values, rope_parameters={"rope_type": "axial", "rope_theta": rope_theta})
    weights_path = fetch_hub_file(REPOSITORY, HUB_WEIGHTS_FILE, REVISION)
    config.image_size = config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in FEATURE_STRIDES]
    config.memory_attention_rope_feat_sizes = config.vision_config.backbone_feature_sizes[-1]
    has_progress_bar = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        with wrap_weight_errors(weights_path):
            return Sam2VideoModel.from_pretrained(
                weights_path.parent, config=config, use_safetensors=True, local_files_only=True
            )
    finally:
        if has_progress_bar:
            transformers_logging.enable_progress_bar()
