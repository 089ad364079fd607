"""Runs an example's shell line, or checks as much of it as a test can.

| Line | Rule |
|---|---|
| vslot | Run in this process. With --ray it needs a cluster, and is only parsed. So are review and sam2. |
| torchrun | Its own options are parsed, and its vslot command is run as one process. |
| make | A dry run, and the rule for each Python module that it would start. |
| python -m | The module's options are parsed. |
| pip, pytest | The extras and the paths must exist. |
| SYNTAX_ONLY | Nothing but `bash -n`, which every block gets. |
"""

import os
import re
import shlex
import subprocess
import tomllib
from importlib import import_module
from pathlib import PurePath

import click
from torch.distributed.run import parse_args as parse_torchrun

from tests.docs.pages import ROOT
from vslot.cli import cli

SYNTAX_ONLY = {"export", "hf", "ray", "sbatch", "source", "tar"}


def split_lines(block):
    subprocess.run(["bash", "-n"], input=block, text=True, check=True)
    split = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [[os.path.expandvars(word) for word in words] for words in split if words]


def check_line(words):
    while re.match(r"\w+=", words[0]) or words[0] == "srun":
        words = words[1:]
    program = PurePath(words[0]).name
    if program not in SYNTAX_ONLY:
        assert program in RULES, f"no rule for this line: {shlex.join(words)}"
        RULES[program](words[1:])


def parse_arguments(command, args):
    """Checks the names and the number of the options and arguments, but opens no file."""
    _, extra, _ = command.make_parser(click.Context(command)).parse_args(list(args))
    assert not extra, f"{command.name} does not take {extra}"


def dry_run(args):
    process = subprocess.run(["make", "-nB", *args], cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def _run_vslot(args):
    if "--ray" in args or "sam2" in args or args[0] == "review":
        parse_arguments(cli.commands[args[0]], args[1:])
    else:
        assert not cli.main(args, "vslot", standalone_mode=False)


def _run_torchrun(args):
    parsed = parse_torchrun(args)
    assert parsed.module
    assert parsed.training_script == "vslot"
    _run_vslot(parsed.training_script_args)


def _check_make(args):
    for words in split_lines(dry_run(args)):
        if words[1:2] == ["-m"]:
            _check_python(words[1:])


def _check_python(args):
    flag, name, *rest = args
    assert flag == "-m", f"no rule for python {flag}"
    if name != "venv":
        module = import_module(name)
        parse_arguments(
            (import_module(f"{name}.__main__") if hasattr(module, "__path__") else module).main, rest
        )


def _check_pip(args):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert args[0] == "install"
    for names in re.findall(r"\.\[(.*?)]", " ".join(args)):
        assert set(names.split(",")) <= set(extras)


def _check_pytest(args):
    assert all((ROOT / word).exists() for word in args if word.startswith("tests"))


RULES = {
    "vslot": _run_vslot,
    "torchrun": _run_torchrun,
    "make": _check_make,
    "python": _check_python,
    "python3": _check_python,
    "pip": _check_pip,
    "pytest": _check_pytest,
}
