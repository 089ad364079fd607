"""Serializes a checkpoint as a JSON tree and arrays in one safetensors file, without pickle.

A node of the tree is a JSON scalar, or a list that starts with a type tag.
"""

import json
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import MISSING, Field, fields, is_dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from vslot.checkpoint_schema import CHECKPOINT_VERSION, CLASS_PATHS_BY_TAG
from vslot.checksum import compute_checksum
from vslot.errors import VslotError

type Factory = Callable[[], Any] | None

_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered_dict": OrderedDict, "counter": Counter}
_BUILTIN_TYPES = _COLLECTIONS | _MAPPINGS | {"deque": deque, "int": int, "float": float, "str": str}
_BUILTIN_TAGS = {builtin: tag for tag, builtin in _BUILTIN_TYPES.items()}
_TAGS_BY_CLASS_PATH = {path: tag for tag, path in CLASS_PATHS_BY_TAG.items()}
_USER_TAG_PREFIX = "user:"
_FIELD_DEFAULT_TAG = "field_default"  # a defaultdict factory, such as a lambda, that its field declares


class CheckpointVersionError(VslotError):
    """The checkpoint has an unsupported format version."""


def encode_checkpoint(state: object, user_module: str = "") -> bytes:
    """`state` may also hold the dataclasses of `user_module`, such as a user's tracker."""
    encoder = _TreeEncoder(user_module)
    tree = json.dumps(encoder.encode_value(state)).encode()
    arrays = encoder.arrays | {"outline": np.frombuffer(tree, np.uint8)}
    header = {"version": np.array(CHECKPOINT_VERSION), "checksum": np.array(compute_checksum(arrays))}
    return save(arrays | header)


def decode_checkpoint(data: bytes, user_module: str = "") -> Any:
    """Instantiates only the classes of the schema, and the dataclasses of `user_module`."""
    try:
        arrays = load(data)
        if "version" not in arrays and "outline" not in arrays:
            raise ValueError("not a checkpoint")
        version = int(arrays.pop("version", 1))  # version 1 did not store its number
        if version != CHECKPOINT_VERSION:
            raise CheckpointVersionError(
                f"state: checkpoint version {version} is not supported (expected {CHECKPOINT_VERSION})"
            )
        if arrays.pop("checksum") != compute_checksum(arrays):
            raise ValueError("checksum mismatch")
        return _TreeDecoder(arrays, user_module).decode_node(json.loads(arrays["outline"].tobytes()))
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise VslotError("state: the checkpoint is corrupt") from error


class _TreeEncoder:
    def __init__(self, user_module: str) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._names_by_id: dict[int, str] = {}  # an array with several references is stored once
        self._user_module = user_module

    def encode_value(self, value: Any, factory: Factory = None) -> Any:
        """`factory` creates the default of the field or the defaultdict that holds `value`."""
        tag = _BUILTIN_TAGS.get(type(value))
        if isinstance(value, np.ndarray | np.generic):
            name = self._names_by_id.setdefault(id(value), str(len(self.arrays)))
            self.arrays[name] = np.asarray(value, order="C")
            return ["array" if isinstance(value, np.ndarray) else "scalar", name]
        if isinstance(value, int | float | str | None):
            return value
        if tag in _COLLECTIONS:
            return [tag, [self.encode_value(item) for item in value]]
        if tag == "deque":
            return [tag, [self.encode_value(item) for item in value], value.maxlen]
        if tag in _MAPPINGS:
            return [tag, self._encode_items(value, None)]
        if isinstance(value, defaultdict):
            factory_tag = self._get_factory_tag(value.default_factory, factory)
            return ["defaultdict", self._encode_items(value, value.default_factory), factory_tag]
        if tag := self._get_class_tag(type(value)):
            nodes = [self.encode_value(getattr(value, f.name), _get_field_factory(f)) for f in fields(value)]
            return [tag, nodes]
        raise VslotError(f"state: a checkpoint cannot hold a value of type {_get_class_path(type(value))}")

    def _encode_items(self, mapping: dict, factory: Factory) -> list:
        return [[self.encode_value(key), self.encode_value(item, factory)] for key, item in mapping.items()]

    def _get_class_tag(self, cls: type) -> str | None:
        if tag := _TAGS_BY_CLASS_PATH.get(_get_class_path(cls)):
            return tag
        is_user_class = _find_user_class(self._user_module, cls.__name__) is cls
        return _USER_TAG_PREFIX + cls.__name__ if is_user_class else None

    def _get_factory_tag(self, item_factory: Factory, parent_factory: Factory) -> str | None:
        if item_factory is None:
            return None
        if isinstance(item_factory, type) and (
            tag := _BUILTIN_TAGS.get(item_factory) or self._get_class_tag(item_factory)
        ):
            return tag
        if parent_factory and isinstance(parent_factory(), defaultdict):
            return _FIELD_DEFAULT_TAG
        raise VslotError(
            f"state: a checkpoint cannot hold a defaultdict of {item_factory!r}, "
            "unless the default_factory of its dataclass field creates it"
        )


class _TreeDecoder:
    def __init__(self, arrays: dict[str, np.ndarray], user_module: str) -> None:
        self._arrays, self._user_module = arrays, user_module

    def decode_node(self, node: Any, factory: Any = None) -> Any:
        match node:
            case ["array", name]:
                return self._arrays[name]
            case ["scalar", name]:
                return self._arrays[name][()]
            case ["deque", items, max_length]:
                return deque(map(self.decode_node, items), max_length)
            case ["defaultdict", pairs, tag]:
                if tag == _FIELD_DEFAULT_TAG:
                    item_factory = factory().default_factory
                else:
                    item_factory = tag and self._resolve_tag(tag)
                return defaultdict(item_factory, self._decode_items(pairs, item_factory))
            case [tag, pairs] if tag in _MAPPINGS:
                return _MAPPINGS[tag](self._decode_items(pairs, None))
            case [tag, items] if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](map(self.decode_node, items))
            case [tag, nodes]:
                return self._decode_dataclass(self._resolve_tag(tag), nodes)
        return node

    def _decode_items(self, pairs: list, factory: Factory) -> dict:
        return {self.decode_node(key): self.decode_node(item, factory) for key, item in pairs}

    def _decode_dataclass(self, cls: Any, nodes: list) -> Any:
        values = {
            f.name: self.decode_node(node, _get_field_factory(f))
            for f, node in zip(fields(cls), nodes, strict=True)
        }
        instance = cls(**{f.name: values[f.name] for f in fields(cls) if f.init})
        for name, value in values.items():  # for init=False fields, and those that __post_init__ resets
            object.__setattr__(instance, name, value)
        return instance

    def _resolve_tag(self, tag: str) -> Any:
        if not tag.startswith(_USER_TAG_PREFIX):
            return _BUILTIN_TYPES.get(tag) or resolve_name(CLASS_PATHS_BY_TAG[tag])
        name = tag.removeprefix(_USER_TAG_PREFIX)
        if cls := _find_user_class(self._user_module, name):
            return cls
        raise VslotError(f"state: holds a {name}, which is not a dataclass of this session's tracker module")


def _find_user_class(module: str, name: str) -> type | None:
    if module.startswith("vslot."):  # vslot's own classes need a fixed tag
        return None
    cls = getattr(sys.modules.get(module), name, None)
    return cls if isinstance(cls, type) and is_dataclass(cls) and cls.__module__ == module else None


def _get_class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _get_field_factory(field: Field) -> Factory:
    return None if field.default_factory is MISSING else field.default_factory
