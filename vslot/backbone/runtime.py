"""Runs DINOv2-S in int8 on x86 with OpenVINO. The compiled model is cached on disk."""

import contextlib
import hashlib
import zlib
from pathlib import Path

import huggingface_hub
import numpy as np
import openvino as ov
import safetensors.numpy
import torch
from torch import Tensor

from vslot.backbone import quantization
from vslot.backbone.device import get_cpu_capabilities, has_vnni, select_fastest_dtype
from vslot.backbone.dinov2 import PatchEmbedder, Tokens, compute_class_attention
from vslot.backbone.weights import DINOV2_SMALL, REVISIONS, load_weights
from vslot.errors import VslotError
from vslot.io.staging import stage_file

ACTIVATION_RANGES_PATH = Path(__file__).with_name("ranges.safetensors")
CPU_DEVICE = torch.device("cpu")

# The first call initializes a table in OpenVINO, and concurrent first calls deadlock.
ov.Type.f32.to_dtype()


class Int8Backbone:
    """Has the interface of `Backbone`. Up to `thread_count` concurrent calls share `core_count` cores."""

    def __init__(self, thread_count: int, core_count: int) -> None:
        weights = load_weights(DINOV2_SMALL)
        ranges = {
            name: values.astype(np.float32)
            for name, values in safetensors.numpy.load_file(ACTIVATION_RANGES_PATH).items()
        }
        self.device, self.dtype, self._embed = (
            CPU_DEVICE,
            select_fastest_dtype(CPU_DEVICE),
            PatchEmbedder(weights, CPU_DEVICE),
        )
        self._scale = quantization.compute_logit_scale(
            ranges[f"blocks.{quantization.DEPTH - 1}.attn.qkv.out"]
        )
        options = {
            "NUM_STREAMS": str(thread_count),
            "INFERENCE_NUM_THREADS": core_count,
            "ENABLE_CPU_PINNING": False,  # other threads and processes need the cores too
            "ENABLE_HYPER_THREADING": True,
            "INFERENCE_PRECISION_HINT": "f32",  # bfloat16 is 10% faster, but inaccurate on textureless images
        }
        core = ov.Core()
        if compiled := _read_compiled():
            self._model = core.import_model(compiled, "CPU", options)
        else:
            arrays = {name: values.numpy() for name, values in weights.items()}
            self._model = core.compile_model(
                quantization.build_model(arrays, ranges, has_vnni()), "CPU", options
            )
            _write_compiled(self._model.export_model().getvalue())

    def __call__(self, images: Tensor) -> Tokens:
        results = zip(*(self._run_inference(tokens[None]) for tokens in self._embed(images)), strict=True)
        *outputs, queries, keys = (torch.cat(values) for values in results)
        return Tokens(
            [x.to(self.dtype) for x in outputs], compute_class_attention(queries, keys, self._scale)
        )

    def _run_inference(self, tokens: Tensor) -> list[Tensor]:
        request = self._model.create_infer_request()
        request.start_async([tokens.numpy()], share_inputs=True)  # runs on any idle stream
        request.wait()
        return [torch.from_numpy(output.data) for output in request.output_tensors]


def get_compiled_path() -> Path:
    """The name hashes every input of the compilation, because machines may share the directory."""
    dependencies = repr(
        (ov.__version__, REVISIONS[DINOV2_SMALL], sorted(get_cpu_capabilities().items()))
    ).encode()
    digest = hashlib.sha256(
        dependencies + Path(quantization.__file__).read_bytes() + ACTIVATION_RANGES_PATH.read_bytes()
    ).hexdigest()
    return huggingface_hub.cached_assets_path("vslot", "int8", DINOV2_SMALL) / f"{digest[:32]}.blob"


def _read_compiled() -> bytes | None:
    """Return None if the file is missing or corrupt. OpenVINO does not detect corrupt weights."""
    try:
        data = get_compiled_path().read_bytes()
    except OSError, ValueError:  # the hub client raises ValueError if the directory path is a file
        return None
    return data[4:] if data[:4] == _compute_crc(data[4:]) else None


def _write_compiled(data: bytes) -> None:
    """Errors are ignored: the next run recompiles the model, which takes a second."""
    with (
        contextlib.suppress(OSError, ValueError, VslotError),
        stage_file(get_compiled_path(), True) as temporary_path,
    ):
        temporary_path.write_bytes(_compute_crc(data) + data)


def _compute_crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
