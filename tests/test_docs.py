"""Runs the examples in the README and the docs, and checks their links and names."""

import re
import shlex
import shutil
from importlib.util import find_spec

import click
import pytest
from torch.distributed.run import get_args_parser

from tests.docs import fixtures, shell
from tests.docs.pages import PAGES, ROOT, Page
from vslot.cli import cli

pytestmark = pytest.mark.usefixtures("shared_networks")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path.name)
COMMAND = re.compile(rf"^\s*(\$ )?({'|'.join({*shell.RULES, *shell.SYNTAX_ONLY})}) \S", re.M)


def list_flags(command):
    options = [param for param in command.params if isinstance(param, click.Option) and not param.hidden]
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


@pytest.fixture(scope="module")
def fixture_directories(tmp_path_factory):
    inputs, results = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSLOT_CACHE", str(tmp_path_factory.mktemp("cache")))
        fixtures.limit_settings(patch)
        fixtures.create_inputs(inputs)
        fixtures.create_results(results, inputs)
    return inputs, results


@pytest.fixture
def run_blocks(fixture_directories, shared_cache, tmp_path, monkeypatch):
    """Return a function that runs a page's blocks in order, in one directory."""
    inputs, results = fixture_directories
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    fixtures.limit_settings(monkeypatch)

    def run(blocks):
        names = {}
        for language, block in blocks:
            fixtures.prepare_block(block, tmp_path, results)
            if language == "python":
                exec(block, names)
            elif language == "sh":
                for words in shell.split_lines(block):
                    print("$", shlex.join(words))  # shown if it fails
                    shell.check_line(words)
            else:
                assert language in ("mermaid", "json", "text"), f"no rule for a block of {language!r}"
                assert not COMMAND.search(block), "commands belong in a block of sh"

    return run


@each_page
def test_examples_work(page, run_blocks):
    try:
        run_blocks(page.blocks)
    except ModuleNotFoundError as error:
        if not error.name.startswith("pybullet"):
            raise
        pytest.skip("the rest of the page needs pybullet")


@pytest.mark.parametrize(
    ("language", "block", "cause"),
    [
        ("sh", "frobnicate clip.mp4", "no rule"),
        ("sh", "vslot segment clip.mp4 -o run --objects 0", "objects"),
        ("sh", "vslot export run --format csv -o a.csv --keep 99", "99"),
        ("sh", "vslot batch recordings -o runs --ray auto --quick", "quick"),
        ("sh", "make nothing", "nothing"),
        ("sh", 'make bench-speed ARGS="--quick"', "quick"),
        ("sh", "tar -xf 'open", "bash"),
        ("python", "import vslot; vslot.segment('clip.mp4', sise=3)", "sise"),
        ("text", "vslot cache", "belong in"),
        ("console", "ls", "no rule"),
    ],
)
def test_an_invalid_example_is_detected(run_blocks, language, block, cause):
    with pytest.raises(Exception, match=cause):
        run_blocks([(language, block)])


@each_page
def test_indented_blocks_contain_no_commands(page):
    assert not [line for line in page.prose.splitlines() if line.startswith("    ") and COMMAND.match(line)]


@each_page
def test_links_and_anchors_exist(page):
    for file, anchor in page.links:
        assert file.exists()
        assert not anchor or anchor in Page(file).anchors


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {file for file, _ in Page(ROOT / "README.md").links}


@each_page
def test_options_and_files_in_code_spans_exist(page):
    scripts = "".join(
        file.read_text() for file in (*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tools/**/*.py"))
    )
    known = set(re.findall(r"--[a-z][\w-]*", scripts + get_args_parser().format_help()))
    known = known.union(*map(list_flags, cli.commands.values()))
    for span in page.spans:
        first, *rest = span.split()
        named = set(re.findall(r"--[a-z][\w-]*", span)) - {"--help"}
        if first == "vslot" and rest and rest[0].islower():
            assert named <= list_flags(cli.commands[rest[0]]), span
        elif first.startswith("--"):
            assert named <= known, span
        elif first == "make" and rest:
            shell.dry_run(shlex.split(span)[1:])
        elif span.startswith("python -m "):
            assert find_spec(rest[1]), span
        elif re.fullmatch(r"[\w/]+(\.py|/[\w/]+\.py)", span):
            assert (ROOT / span).exists() or (ROOT / "vslot" / span).exists(), span


@pytest.mark.parametrize("name", cli.commands)
def test_help_explains_every_option_and_its_examples_parse(name, command):
    click_command, help_text = cli.commands[name], command(f"{name} --help").out
    assert list_flags(click_command) <= set(re.findall(r"--?[a-z][\w-]*", help_text))
    assert all(param.help for param in click_command.params if isinstance(param, click.Option))
    assert f"`vslot {name}" in Page(ROOT / "docs/commands.md").prose
    for line in help_text.split("Examples:\n")[1].splitlines():
        shell.parse_arguments(click_command, shlex.split(line.split(f"vslot {name}")[1]))
