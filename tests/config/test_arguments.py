"""The types of settings and arguments."""

import json
from dataclasses import asdict, fields
from fractions import Fraction

import numpy as np
import pytest

import vslot
from tests.fakes import write_fake_run
from vslot import Settings, Style, VslotError
from vslot.config.resolution import resolve_settings
from vslot.training.config import TrainingConfig

pytestmark = pytest.mark.usefixtures("fake_session")

NUMBER_FIELDS = [
    (cls, field.name)
    for cls in (Settings, Style, TrainingConfig)
    for field in fields(cls)
    if field.type in (int, float, int | None, float | None)
]


@pytest.mark.parametrize("cls", [Settings, Style, TrainingConfig])
def test_numpy_scalars_become_builtin_values(cls):
    defaults = asdict(cls())
    converted = cls(**{name: np.array(value)[()] for name, value in defaults.items() if value is not None})
    assert repr(asdict(converted)) == repr(defaults)


@pytest.mark.parametrize("value", [True, np.True_, "3"])
def test_a_boolean_or_a_string_is_rejected_as_a_number(value):
    for cls, name in NUMBER_FIELDS:
        with pytest.raises(VslotError, match=f"--{name.replace('_', '-')}: .* is not (an integer|a number)$"):
            cls(**{name: value})


def test_numpy_settings_are_stored_as_json(square_frames, tmp_path):
    options = {
        "objects": np.int64(3),
        "fps": np.float32(12),
        "source_fps": Fraction(49, 2),
        "zoom": np.False_,
    }
    write_fake_run(square_frames, tmp_path / "run", options=options)
    stored = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert [stored[name] for name in options] == [3, 12.0, 24.5, False]
    assert resolve_settings(crop=np.array([0, 4, 64, 32])).crop == "0,4,64,32"


def test_a_run_that_stored_true_as_a_number_opens(square_frames, tmp_path):
    record = write_fake_run(square_frames, tmp_path / "run").path / "run.json"
    record.write_text(record.read_text().replace('"objects": null', '"objects": true'))
    assert repr(vslot.Run.open(tmp_path / "run").settings.objects) == "1"


def test_functions_take_numpy_arguments(square_video, tmp_path, contents):
    run = write_fake_run(square_video, tmp_path / "run")
    arguments = {"every": 2, "keep": [1, 2], "merge": [[2, 3]], "soft": False}
    vslot.export(run, tmp_path / "expected", "yolo", **arguments)
    vslot.export(run, tmp_path / "actual", "yolo", **{k: np.array(v)[()] for k, v in arguments.items()})
    skipped = (".vslot", "data.yaml")
    assert contents(tmp_path / "actual", skipped) == contents(tmp_path / "expected", skipped) != {}
    assert Style(ids=np.array([1, 2])) == Style(ids=(1, 2))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("segment", {"overwrite": "no"}, "--overwrite: 'no' is not True or False"),
        ("segment", {"objects": 2.5}, "--objects: 2.5 is not an integer"),
        ("track", {"overlay": "no"}, "--overlay: 'no' is not True or False"),
        ("batch", {"shard": (True, 2)}, "--shard: True is not an integer"),
        ("export", {"format": "yolo", "every": True}, "--every: True is not an integer"),
        ("render", {"keep": [True]}, "--keep: True is not an integer"),
        ("render", {"drop": 3}, "--drop: 3 is not a list"),
        ("evaluate", {"radius": True}, "--radius: True is not a number"),
    ],
)
def test_functions_reject_arguments_of_another_type(tmp_path, name, arguments, message):
    with pytest.raises(VslotError) as error:
        getattr(vslot, name)(tmp_path, tmp_path / "output", **arguments)
    assert str(error.value) == message
