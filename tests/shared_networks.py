"""Memoizes the real networks on the CPU, so that the tests of one process never repeat a computation.

Use the `shared_networks` fixture. It is not for tests of loading, of determinism or of memory use.
"""

import hashlib
import threading
from collections import OrderedDict
from copy import deepcopy

import numpy as np

from vslot.backbone.extractor import FeatureExtractor
from vslot.detection.foreground.runtime import TorchNetwork

MAX_OUTPUT_COUNT = 500  # of about 1 MB each

_backbones, _outputs, _lock = {}, OrderedDict(), threading.Lock()


def get_runtime_key(extractor):
    return extractor.device, extractor.dtype, extractor._use_int8, extractor._core_count


def compute_once(extractor, options, images, compute):
    if extractor.device.type != "cpu":
        return compute()
    digests = [(image.shape, hashlib.sha1(np.ascontiguousarray(image)).digest()) for image in images]
    key = get_runtime_key(extractor), options, *digests
    with _lock:
        output = _outputs.pop(key, None)
    if output is None:
        output = compute()
    with _lock:
        _outputs[key] = output
        if len(_outputs) > MAX_OUTPUT_COUNT:
            _outputs.popitem(last=False)
    return deepcopy(output)


def patch_networks(patch):
    load_backbone, compute_batch = FeatureExtractor.load_backbone, FeatureExtractor._compute_batch
    predict_foreground = TorchNetwork.__call__

    def load_shared_backbone(extractor, name):
        if extractor.device.type != "cpu" or name != "small":
            return load_backbone(extractor, name)
        if (key := get_runtime_key(extractor)) not in _backbones:
            _backbones[key] = load_backbone(extractor, name)
        return _backbones[key]

    def compute_shared_batch(extractor, images):
        options = extractor._settings.backbone, extractor._with_head, extractor._head_config
        return compute_once(extractor, options, images, lambda: compute_batch(extractor, images))

    def predict_shared_foreground(network, *images):
        return compute_once(network._extractor, None, images, lambda: predict_foreground(network, *images))

    patch.setattr(FeatureExtractor, "load_backbone", load_shared_backbone)
    patch.setattr(FeatureExtractor, "_compute_batch", compute_shared_batch)
    patch.setattr(TorchNetwork, "__call__", predict_shared_foreground)
