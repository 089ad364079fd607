"""Shared options, and options generated from dataclass fields."""

import re
from collections.abc import Iterable
from dataclasses import Field
from pathlib import Path
from typing import Any

import click

from vslot.cli.command import Option
from vslot.config.resolution import resolve_settings
from vslot.config.settings import Settings
from vslot.video import validate_input_path

PATH_TYPE = click.Path(path_type=Path)
METAVARS = {
    "prompts": "PATH",
    "crop": "L,T,W,H",
    "ignore_mask": "IMAGE",
    "model": "MODEL",
    "memory": "SECONDS",
}
TIME_FIELDS = ("start", "end")


def parse_seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(:[0-5]?\d){0,2}(\.\d*)?|\.\d+", text):
        raise ValueError(f"{text!r} is neither seconds nor HH:MM:SS")
    return sum(float(part) * 60**exponent for exponent, part in enumerate(reversed(text.split(":"))))


def parse_id_list(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+(, ?\d+)*", text):
        raise ValueError(f"{text!r} is not a list of ids such as 1,4,7")
    return tuple(map(int, text.split(",")))


def create_field_options(
    fields: Iterable[Field], defaults: bool = True, hidden: str = ""
) -> list[click.Parameter]:
    """An omitted option is None, so that the preset or --config applies. The group `hidden` has no help."""
    options = [_create_field_option(field, defaults) for field in fields]
    for option in options:
        option.hidden = option.group == hidden
    return [*options]


def _create_field_option(field: Field, defaults: bool) -> Option:
    flag, text, group = field.name.replace("_", "-"), field.metadata["help"], field.metadata["group"]
    if defaults and field.default is not None and field.default is not False:
        text += f"  [default: {'on' if field.default is True else str(field.default).removesuffix('.0')}]"
    if field.type in (bool, bool | None):
        return Option(f"--{flag}/--no-{flag}", default=None, help=text, group=group)
    if field.name == "point":
        return Option(
            "--point",
            multiple=True,
            callback=_replace_empty_with_none,
            metavar="X,Y[@FRAME]",
            help=text,
            group=group,
        )
    value_type: Any
    if "choices" in field.metadata:
        value_type, metavar = click.Choice(field.metadata["choices"]), None
    elif field.name in TIME_FIELDS:
        value_type, metavar = parse_seconds, "TIME"
    else:
        parsers = {
            int: (int, "N"),
            float: (float, "X"),
            str: (str, "NAME"),
            tuple[int, ...]: (parse_id_list, "LIST"),
        }
        value_type, metavar = next(
            parser for base_type, parser in parsers.items() if field.type in (base_type, base_type | None)
        )
    return Option(
        f"--{flag}", type=value_type, metavar=METAVARS.get(field.name, metavar), help=text, group=group
    )


def _replace_empty_with_none(context: click.Context, option: click.Parameter, values: tuple) -> tuple | None:
    return values or None


def validate_before_import(paths: Iterable[Path], options: dict[str, Any]) -> None:
    """Reject an invalid setting or input path before the slow imports. The API validates them again."""
    names = options.keys() & {"config", *Settings.__dataclass_fields__}
    resolve_settings(**{name: options[name] for name in names})
    for path in paths:
        validate_input_path(path)


def create_output_option(metavar: str, text: str, required: bool = False) -> Option:
    return Option("-o", "--output", type=PATH_TYPE, metavar=metavar, help=text, required=required)


def _create_disable_flag(name: str, text: str) -> Option:
    return Option(f"--no-{name}", name, flag_value=False, default=True, help=text, group="output")


INPUT_ARGUMENT = click.Argument(["source"], metavar="INPUT...", type=PATH_TYPE, nargs=-1, required=True)
RUN_ARGUMENT = click.Argument(["run"], type=click.Path(exists=True, file_okay=False, path_type=Path))
SOURCE = Option(
    "--source",
    type=PATH_TYPE,
    multiple=True,
    callback=_replace_empty_with_none,
    help="The new path of the run's source, if it has moved. Repeat it for each part of a recording.",
)
CONFIG = Option("--config", type=PATH_TYPE, metavar="RUN", help="Reuse the settings of this run or run.json.")
OVERWRITE = Option("--overwrite", is_flag=True, help="Replace existing output.")
NO_CACHE = _create_disable_flag("cache", "Neither read nor write the feature cache.")
NO_MASKS = _create_disable_flag("masks", "Skip the PNG masks; the other commands do not need them.")
NO_OVERLAY = _create_disable_flag("overlay", "Skip overlay.mp4; render can draw it later.")
