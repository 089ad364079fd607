"""Device and precision selection."""

import importlib.util
import logging
import os
import warnings

import torch

from vslot.errors import VslotError

# Only CUDA's allocator has an error type of its own. CUDA's libraries, MPS and the CPU raise a RuntimeError.
OUT_OF_MEMORY_MESSAGES = ("out of memory", "ALLOC_FAILED", "Invalid buffer size", "can't allocate memory")
# The instruction sets that oneDNN, which torch and OpenVINO use, allows under each ISA limit.
ISA_LIMITS = {
    "AVX2": (),
    "AVX2_VNNI": ("avx_vnni",),
    "AVX512_CORE": (),
    "AVX512_CORE_VNNI": ("avx512_vnni",),
}


def select_device(name: str) -> torch.device:
    """Return the device `name`. `auto` selects the first working device, and warns of each that fails."""
    # Torch's warning about an unusable GPU duplicates the error.
    with warnings.catch_warnings(action="ignore"):
        available = _list_devices() if name != "cpu" else ["cpu"]
        candidates = {"auto": available, "cuda": ["cuda:0"]}.get(name, [name])
        for device in candidates:
            if device not in available:
                raise VslotError(
                    f"--device: {device} is not available; this machine has {', '.join(available)}"
                )
            failure = _probe_device(device)
            if failure is None:
                return torch.device(device)
            if name == "auto":
                logging.getLogger("vslot").warning(
                    "Warning: skipping device %s, which failed: %s", device, failure
                )
    raise VslotError(f"--device: {device} cannot be used: {failure}")


def _list_devices() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, "mps", "cpu"] if torch.backends.mps.is_available() else [*gpus, "cpu"]


def _probe_device(device: str) -> str | None:
    """Return the error of a test computation, if any. Torch also lists GPUs that it cannot use."""
    try:
        torch.ones(1, device=device).add(1).item()
    except Exception as error:  # torch raises several unrelated types here
        return str(error).strip().partition("\n")[0]
    return None


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(
        message in str(error) for message in OUT_OF_MEMORY_MESSAGES
    )


def select_fastest_dtype(device: torch.device) -> torch.dtype:
    """Emulated half precision is much slower than float32, so a CPU needs native bfloat16."""
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if get_cpu_capabilities().get("avx512_bf16") else torch.float32


def get_cpu_capabilities() -> dict[str, object]:
    """Return the CPU's capabilities, without those that ONEDNN_MAX_CPU_ISA disables."""
    capabilities = dict(torch.cpu.get_capabilities())
    if (limit := os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()) in ISA_LIMITS:
        disabled = {"avx_vnni", "avx512_vnni", "avx512_bf16"}.difference(ISA_LIMITS[limit])
        capabilities |= dict.fromkeys(disabled, False) | {"limit": limit}
    return capabilities


def has_vnni() -> bool:
    return any(map(get_cpu_capabilities().get, ("avx_vnni", "avx512_vnni")))


def supports_int8(device: torch.device) -> bool:
    """Return whether OpenVINO is installed and faster than torch, which requires VNNI."""
    return device.type == "cpu" and has_vnni() and bool(importlib.util.find_spec("openvino"))
