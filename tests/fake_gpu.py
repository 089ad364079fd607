"""A fake GPU. It computes on the CPU, but enforces tensor placement as a real device does."""

from collections import Counter

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("mps"), torch.device("cpu")
SCALAR_READS = {"item", "tolist", "__bool__", "__int__", "__index__", "__float__"}
CROSS_DEVICE_FUNCTIONS = {"__getitem__", "__setitem__", "copy_"}  # these accept CPU and GPU tensors together
# Device construction, and moving a module's weights.
UNCHECKED = {"device", "_parse_to", "__set__", "_has_compatible_shallow_copy_type"}


def is_on_gpu(tensor):
    """The flag is on the storage, so that views and parameters inherit it."""
    return hasattr(tensor.untyped_storage(), "on_gpu")


def list_tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def is_device(value, devices=("cpu", "mps")):
    return isinstance(value, str | torch.device) and str(value) in devices


def is_gpu(value):
    return is_device(value, ["mps"])


class FakeGpu(TorchFunctionMode):
    """Enter it in every thread. `transfers` counts the "up" and "down" copies, and the scalar "reads"."""

    def __init__(self, transfers: Counter):
        super().__init__()
        self.transfers = transfers

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in UNCHECKED:
            return function(*args, **kwargs)
        inputs = list_tensors(args, kwargs)
        from_gpu = any(map(is_on_gpu, inputs))
        if function == Tensor.device.__get__ and from_gpu:
            return GPU
        assert not (from_gpu and name in ("numpy", "__array__")), "numpy was given a tensor on the GPU"

        named = [leaf for leaf in tree_leaves((args, kwargs)) if is_device(leaf)]
        to_gpu = is_gpu(named[0]) if named else from_gpu and name != "cpu"
        if name == "to" and len(inputs) == 2:
            from_gpu, to_gpu = map(is_on_gpu, inputs)
        elif name in CROSS_DEVICE_FUNCTIONS:
            to_gpu = is_on_gpu(args[0])
            assert to_gpu == from_gpu or name == "copy_", "a tensor on the CPU got an index on the GPU"
        elif from_gpu:
            cpu_shapes = [tuple(each.shape) for each in inputs if each.ndim and not is_on_gpu(each)]
            assert not cpu_shapes, (
                f"{name} got tensors on the CPU together with those on the GPU: {cpu_shapes}"
            )

        args, kwargs = tree_map(lambda leaf: CPU if is_gpu(leaf) else leaf, (args, kwargs))
        result = function(*args, **kwargs)
        if name in ("to", "cpu", "tensor", "as_tensor") and to_gpu != from_gpu:
            self.transfers["up" if to_gpu else "down"] += 1
            result = result.clone()
        self.transfers["reads"] += from_gpu and name in SCALAR_READS
        for tensor in list_tensors(result) if to_gpu else ():
            tensor.untyped_storage().on_gpu = True
        return result
