"""Segmentation and tracking metrics against ground truth. Does not import torch."""

from vslot.evaluation.ground_truth_masks import GroundTruthMasks, find_ground_truth_masks
from vslot.evaluation.identity import compute_identity_ratio
from vslot.evaluation.runs import evaluate
from vslot.evaluation.scores import ClipScorer, Scores, score_clip, summarise
from vslot.evaluation.table import format_table

__all__ = [
    "ClipScorer",
    "GroundTruthMasks",
    "Scores",
    "compute_identity_ratio",
    "evaluate",
    "find_ground_truth_masks",
    "format_table",
    "score_clip",
    "summarise",
]
