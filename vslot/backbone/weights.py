"""Loads weights from the local cache, or downloads them from the model hub."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants as hub_constants
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils import logging as hub_logging
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from vslot.errors import VslotError

HUB_WEIGHTS_FILE = "model.safetensors"
MAX_TIMEOUT_SECONDS = 86_400  # sockets overflow at 2**31 milliseconds
DINOV2_SMALL = "vit_small_patch14_dinov2"
# The object head was trained on the features of exactly these weights.
REVISIONS = {DINOV2_SMALL: "4610ca143709d58a633b6397a74412c2c3842454"}


def load_weights(name: str) -> dict[str, Tensor]:
    path = fetch_weights(name)
    with wrap_weight_errors(path):
        return load_file(path)


@contextmanager
def wrap_weight_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except SafetensorError as error:
        # Report the symlink's target: if only the link were deleted, the client would restore it.
        raise VslotError(
            f"{path.resolve()}: corrupt weights ({error}); delete this file to download it again"
        ) from error


def fetch_weights(name: str) -> Path:
    if not re.fullmatch("vit_(small|base|large|giant)_patch14(_reg4)?_dinov2", name):
        raise VslotError(f"--backbone: {name!r} is not small, base, large, giant or a timm DINOv2 name")
    return fetch_hub_file(f"timm/{name}.lvd142m", HUB_WEIGHTS_FILE, REVISIONS.get(name))


def fetch_hub_file(repo: str, filename: str, revision: str | None) -> Path:
    # `hf_hub_download` may send a request even for a cached file.
    cached = huggingface_hub.try_to_load_from_cache(repo, filename, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        with _configure_hub_client():
            return Path(huggingface_hub.hf_hub_download(repo, filename, revision=revision))
    except Exception as error:  # the client raises its own, its HTTP library's and the system's errors
        raise VslotError(
            f"{repo}: the weights are not on disk and could not be downloaded ({_describe_cause(error)}); "
            "correct that, or copy them into the Hugging Face cache"
        ) from error


@contextmanager
def _configure_hub_client() -> Iterator[None]:
    """Silence the retry log, and cap the timeouts from the environment, which override any argument."""
    log = hub_logging.get_logger()
    level = log.level
    timeouts = {
        name: getattr(hub_constants, name) for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
    }
    log.setLevel(logging.ERROR)
    for name, seconds in timeouts.items():
        setattr(hub_constants, name, min(seconds, MAX_TIMEOUT_SECONDS))
    try:
        yield
    finally:
        log.setLevel(level)
        for name, seconds in timeouts.items():
            setattr(hub_constants, name, seconds)


def _describe_cause(error: BaseException) -> str:
    """The client wraps every failed metadata request in an error that blames the connection."""
    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
