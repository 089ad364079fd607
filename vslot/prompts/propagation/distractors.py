"""Removes a label from distractors: other objects with a similar appearance."""

import cv2
import numpy as np

from vslot.backbone.head import PATCH_MAP_SIZE
from vslot.prompts.propagation.frame_embedding import FrameEmbedding, encode_one_hot
from vslot.prompts.propagation.prompt_masks import select_touching_components
from vslot.slots.merger import l2_normalize


def suppress_distant_components(label_map: np.ndarray, warped_labels: np.ndarray, gap: int) -> None:
    """Remove the components that are far from a label's flow-warped mask, if that mask is still supported."""
    for label in np.unique(warped_labels[(warped_labels == label_map) & (warped_labels > 0)]):
        label_mask = label_map == label
        label_map[label_mask & ~select_touching_components(label_mask, warped_labels == label, gap)] = 0


def find_other_instances(mask: np.ndarray, weight: np.ndarray, embedding: FrameEmbedding) -> np.ndarray:
    """Return the components of `mask` whose instance embedding differs from that of the heaviest one."""
    count, components = cv2.connectedComponents(mask.view(np.uint8))
    head = embedding.features.head
    if head is None or count <= 2:
        return np.zeros_like(mask)
    y, x = np.nonzero(mask)
    rows, columns = embedding.grid
    flat_indices = (components[mask] * rows + y // PATCH_MAP_SIZE) * columns + x // PATCH_MAP_SIZE
    pixel_counts = (
        np.bincount(flat_indices, minlength=count * rows * columns).reshape(count, -1).astype(np.float32)
    )
    embeddings = l2_normalize(pixel_counts @ head.embeddings.reshape(rows * columns, -1).astype(np.float32))
    main = np.bincount(components[mask], weight[mask]).argmax()
    return mask & (embeddings @ embeddings[main] < embedding.config.min_same_instance_cosine)[components]


def suppress_distractors(
    label_map: np.ndarray, previous_labels: np.ndarray, embedding: FrameEmbedding, histograms: np.ndarray
) -> None:
    """Remove each reappearing label whose color histogram does not match that of its prompt."""
    if reappearing := [label for label in np.setdiff1d(label_map, previous_labels).tolist() if label]:
        one_hot = encode_one_hot(label_map, len(histograms), embedding.tokens.device)
        similarities = np.sqrt(embedding.compute_color_histograms(one_hot).cpu().numpy() * histograms).sum(1)
        for label in reappearing:
            if similarities[label] < embedding.config.min_histogram_similarity:
                label_map[label_map == label] = 0
