"""The checkpoint format."""

import json
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field, is_dataclass, make_dataclass
from pkgutil import resolve_name

import numpy as np
import pytest
from safetensors.numpy import load, save

import vslot
from vslot import VslotError
from vslot.checkpoint import decode_checkpoint, encode_checkpoint
from vslot.checkpoint_schema import CHECKPOINT_VERSION, CLASS_PATHS_BY_TAG
from vslot.tracking.trackers import TrackIds


@dataclass
class Observation:
    count: int = 0


@dataclass
class HistoryTracker:
    histories: dict = field(default_factory=lambda: defaultdict(lambda: deque(maxlen=2)))
    votes: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(lambda: 0.5)))
    observations: dict = field(default_factory=lambda: defaultdict(Observation))
    frame_count: int = field(default=0, init=False)


@pytest.mark.parametrize(
    "value",
    [
        {
            3: [np.float32(0.1), (1, None, "x", True)],
            "a": {2.5},
            (1, 2): np.arange(6).reshape(2, 3).T,
            4: np.inf,
        },
        deque([1, (2, 3)], maxlen=2),
        defaultdict(list, {1: [2]}),
        defaultdict(None, {1: 2}),
        Counter("aab"),
        OrderedDict(b=1, a=frozenset({2})),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_keep_their_types(value):
    assert repr(decode_checkpoint(encode_checkpoint(value))) == repr(value)


def test_a_user_dataclass_keeps_its_factories_and_non_init_fields():
    tracker = HistoryTracker()
    tracker.histories[1].extend([1, 2])
    tracker.votes[1][2] += 1
    tracker.frame_count = 7
    restored = decode_checkpoint(encode_checkpoint(tracker, __name__), __name__)
    assert restored == tracker
    restored.histories[1].append(3)
    assert list(restored.histories[1]) == [2, 3]
    assert restored.histories[5].maxlen == 2
    assert restored.votes[1][9] == restored.votes[8][9] == 0.5
    assert restored.observations[4] == Observation()


@pytest.mark.parametrize(
    ("value", "cause"),
    [(range(3), "builtins:range"), (Observation(), "Observation"), (defaultdict(lambda: 1), "defaultdict")],
)
def test_an_unsupported_value_is_rejected_when_encoding(value, cause):
    with pytest.raises(VslotError, match=f"cannot hold .*{cause}"):
        encode_checkpoint([value])


def test_every_tag_resolves_to_its_own_dataclass():
    assert len(set(CLASS_PATHS_BY_TAG.values())) == len(CLASS_PATHS_BY_TAG)
    for path in CLASS_PATHS_BY_TAG.values():
        cls = resolve_name(path)
        assert is_dataclass(cls)
        assert f"{cls.__module__}:{cls.__qualname__}" == path


def test_a_checkpoint_loads_after_its_module_class_and_fields_are_renamed(monkeypatch):
    data = encode_checkpoint(TrackIds(np.array([[4]]), {4: 0.5}))
    assert json.loads(load(data)["outline"].tobytes())[0] == "tracker_output"
    renamed_class = make_dataclass("Renamed", ["labels", "confidences", "own_confidences"])
    monkeypatch.setattr(np, "Renamed", renamed_class, raising=False)
    monkeypatch.setitem(CLASS_PATHS_BY_TAG, "tracker_output", "numpy:Renamed")
    restored = decode_checkpoint(data)
    assert restored.labels.tolist() == [[4]]
    assert restored.confidences == {4: 0.5}


@pytest.mark.parametrize("version", [1, CHECKPOINT_VERSION + 1])
def test_a_session_rejects_another_version_and_names_both(version):
    arrays = load(vslot.Session().state()) | {"version": np.array(version)}
    if version == 1:
        del arrays["version"], arrays["checksum"]
    with pytest.raises(VslotError) as error:
        vslot.Session(state=save(arrays))
    assert str(error.value) == (
        f"state: checkpoint version {version} is not supported (expected {CHECKPOINT_VERSION})"
    )


def test_a_changed_array_is_detected():
    data = encode_checkpoint(np.full(8, 7, np.uint8))
    with pytest.raises(VslotError, match="corrupt"):
        decode_checkpoint(data.replace(bytes([7] * 8), bytes(8)))
