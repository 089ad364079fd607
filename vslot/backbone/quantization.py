"""Builds the DINOv2-S blocks as an OpenVINO model with int8 matrix multiplications.

Activations are quantized to 8 bits over ranges calibrated on rendered scenes. The quantization parameters are
folded into the adjacent weights, so that OpenVINO can fuse the operations.
"""

from dataclasses import dataclass

import numpy as np
import openvino as ov
import openvino.opset15 as op

from vslot.backbone.dinov2 import ATTENTION_HEAD_WIDTH, NORM_EPSILON, OUTPUT_BLOCK_COUNT

DEPTH, MODEL_WIDTH = 12, 384
EPSILON = 1e-6

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Linear:
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, x: ov.Node) -> ov.Node:
        return op.add(op.matmul(x, self.weight, False, True), self.bias)

    def fold_affine(self, gain: np.ndarray, shift: np.ndarray | float = 0) -> Linear:
        """Return the layer with a per-output `gain` and `shift` folded in."""
        return Linear(self.weight * gain[:, None], self.bias * gain + shift)


@dataclass(frozen=True)
class Quantizer:
    """Per-channel quantization of a layer input: the value of level 0, the step size, and the mean."""

    low: np.ndarray
    step: np.ndarray
    mean: np.ndarray

    @classmethod
    def from_ranges(cls, layer: Linear, ranges: np.ndarray) -> Quantizer:
        """Balance the error between activations and weights, as in SmoothQuant (Xiao et al. 2023).

        A tight range for a wide channel would inflate its weights, and reduce the precision of all others.
        """
        low, mean, high = ranges
        required_range = high - low + EPSILON
        quantized_range = np.sqrt(required_range / (np.abs(layer.weight).max(0) + EPSILON))
        quantized_range *= (required_range / quantized_range).max()
        return cls(
            low - (quantized_range - required_range) * (mean - low) / required_range,
            quantized_range / 255,
            mean,
        )

    def quantize(self, x: ov.Node, gain: np.ndarray | float = 1, shift: np.ndarray | float = 0) -> ov.Node:
        """Quantize `gain * x + shift`."""
        return _fake_quantize(op.add(op.multiply(x, gain / self.step), (shift - self.low) / self.step))


def build_model(weights: Arrays, ranges: Arrays, has_vnni: bool) -> ov.Model:
    """Build a model from tokens [1, count, MODEL_WIDTH] to the final outputs, queries and keys."""
    tokens = x = op.parameter([1, -1, MODEL_WIDTH], np.float32)
    outputs = []
    for depth in range(DEPTH):
        block = Int8Block(_select_block(weights, depth), _select_block(ranges, depth), has_vnni)
        x, queries, keys = block.attend(x)
        # In the first block, quantization would erase the position signal of textureless patches.
        x = block.feed_forward(x) if depth else block.feed_forward_float(x)
        outputs.append(x)
    return ov.Model([*outputs[-OUTPUT_BLOCK_COUNT:], queries, keys], [tokens])


def compute_logit_scale(ranges: np.ndarray) -> float:
    """Return the factor from quantized query-key products to logits, given the qkv output `ranges`."""
    query_amplitude, key_amplitude, _ = _compute_amplitudes(ranges)
    return float((query_amplitude * key_amplitude).max()) / 127**2 / ATTENTION_HEAD_WIDTH**0.5


class Int8Block:
    def __init__(self, weights: Arrays, ranges: Arrays, has_vnni: bool) -> None:
        self._weights, self._ranges = weights, ranges
        # Without VNNI, pairs of products accumulate in 16 bits, which larger weights would overflow.
        self._max_weight_level = 127 if has_vnni else 63

    def attend(self, x: ov.Node) -> tuple[ov.Node, ov.Node, ov.Node]:
        """Return the tokens after attention, and the quantized queries and keys."""
        qkv, out = (
            self._get_linear("attn.qkv"),
            self._get_linear("attn.proj").fold_affine(self._weights["ls1.gamma"]),
        )
        quantizer = Quantizer.from_ranges(qkv, self._ranges["attn.qkv"])
        attended_quantizer = Quantizer.from_ranges(out, self._ranges["attn.proj"])
        normed = self._normalize_and_quantize(x, "norm1", quantizer)
        query, key, value = (
            Linear(qkv.weight[rows], qkv.bias[rows]) for rows in np.arange(3 * MODEL_WIDTH).reshape(3, -1)
        )

        # The product of the query and key step sizes must be equal in every channel.
        query_amplitude, key_amplitude, key_center = _compute_amplitudes(self._ranges["attn.qkv.out"])
        gain = 127 * np.sqrt(query_amplitude * key_amplitude / (query_amplitude * key_amplitude).max())
        query = query.fold_affine(gain / query_amplitude)
        key = key.fold_affine(gain / key_amplitude, -key_center * gain / key_amplitude)
        queries, keys = (
            _fake_quantize(self._apply_quantized(normed, quantizer, item), -128) for item in (query, key)
        )
        # Attention preserves scale and shift, so quantize the values for the next layer here.
        value = value.fold_affine(
            1 / attended_quantizer.step, -attended_quantizer.low / attended_quantizer.step
        )
        values = self._apply_quantized(normed, quantizer, value)

        products = op.matmul(_split_heads(queries), _split_heads(keys), False, True)
        attention = op.softmax(
            op.multiply(products, np.float32(compute_logit_scale(self._ranges["attn.qkv.out"]))), 3
        )
        attended = op.transpose(op.matmul(attention, _split_heads(values), False, False), [0, 2, 1, 3])
        attended = _fake_quantize(op.reshape(attended, [0, 0, MODEL_WIDTH], True))
        return x + self._apply_quantized(attended, attended_quantizer, out), queries, keys

    def feed_forward(self, x: ov.Node) -> ov.Node:
        first, second = (
            self._get_linear("mlp.fc1"),
            self._get_linear("mlp.fc2").fold_affine(self._weights["ls2.gamma"]),
        )
        quantizer = Quantizer.from_ranges(first, self._ranges["mlp.fc1"])
        hidden = op.gelu(
            self._apply_quantized(self._normalize_and_quantize(x, "norm2", quantizer), quantizer, first),
            "erf",
        )
        quantizer = Quantizer.from_ranges(second, self._ranges["mlp.fc2"])
        return x + self._apply_quantized(quantizer.quantize(hidden), quantizer, second)

    def feed_forward_float(self, x: ov.Node) -> ov.Node:
        first, second = (
            self._get_linear("mlp.fc1"),
            self._get_linear("mlp.fc2").fold_affine(self._weights["ls2.gamma"]),
        )
        normed = op.add(
            op.multiply(_standardize(x), self._weights["norm2.weight"]), self._weights["norm2.bias"]
        )
        return x + second(op.gelu(first(normed), "erf"))

    def _get_linear(self, name: str) -> Linear:
        return Linear(self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _normalize_and_quantize(self, x: ov.Node, name: str, quantizer: Quantizer) -> ov.Node:
        return quantizer.quantize(
            _standardize(x), self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        )

    def _apply_quantized(self, levels: ov.Node, quantizer: Quantizer, layer: Linear) -> ov.Node:
        """Apply `layer` to an input that `quantizer` has quantized to `levels`."""
        weight = layer.weight * quantizer.step
        scale = np.abs(weight).max(1, keepdims=True).clip(min=1e-20) / self._max_weight_level
        integer_weight = np.rint(weight / scale)
        # Bias correction: the output is exact for the mean input, regardless of weight rounding.
        bias = (
            layer.bias
            + layer.weight @ quantizer.mean
            - (integer_weight * scale) @ ((quantizer.mean - quantizer.low) / quantizer.step)
        )
        dequantized = op.multiply(op.convert(op.constant(integer_weight.astype(np.int8)), np.float32), scale)
        return op.add(op.matmul(levels, dequantized, False, True), bias)


def _select_block(arrays: Arrays, depth: int) -> Arrays:
    prefix = f"blocks.{depth}."
    return {name.removeprefix(prefix): item for name, item in arrays.items() if name.startswith(prefix)}


def _compute_amplitudes(ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the query amplitude, the key amplitude, and the key center, to which softmax is invariant."""
    (query_low, key_low, _), _, (query_high, key_high, _) = ranges.reshape(3, 3, MODEL_WIDTH)
    return (
        np.maximum(-query_low, query_high) + EPSILON,
        (key_high - key_low) / 2 + EPSILON,
        (key_high + key_low) / 2,
    )


def _standardize(x: ov.Node) -> ov.Node:
    return op.mvn(x, [2], True, NORM_EPSILON, "inside_sqrt")


def _fake_quantize(x: ov.Node, min_level: int = 0) -> ov.Node:
    low, high = np.float32(min_level), np.float32(min_level + 255)
    return op.fake_quantize(x, low, high, low, high, 256)


def _split_heads(x: ov.Node) -> ov.Node:
    return op.transpose(
        op.reshape(x, [0, 0, MODEL_WIDTH // ATTENTION_HEAD_WIDTH, ATTENTION_HEAD_WIDTH], True), [0, 2, 1, 3]
    )
