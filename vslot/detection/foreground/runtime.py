"""Runs the foreground network on the feature extractor's device, with NumPy arrays in and out."""

import numpy as np
import torch

from vslot.backbone.extractor import FeatureExtractor
from vslot.detection.foreground.network import ForegroundNetwork


class TorchNetwork:
    def __init__(self, extractor: FeatureExtractor) -> None:
        self._extractor, self._network = extractor, ForegroundNetwork.load_pretrained().to(extractor.device)

    def __call__(self, *images: np.ndarray) -> np.ndarray:
        with self._extractor.inference_context():
            batch = (torch.from_numpy(image)[None].to(self._extractor.device) for image in images)
            return self._network.predict_channels(*batch)[0].cpu().numpy()
