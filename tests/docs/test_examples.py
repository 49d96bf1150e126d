"""The manual's examples run, and those that cannot run name real commands and options."""

import functools
import importlib.util
import os
import re
import subprocess
import sys

import pytest
import typer
from astropy.table import Table

from lensfinder.cli import build_app
from tests.docs.pages import PAGES, ROOT, blocks, inline
from tests.services import run_to_end

COMMANDS = typer.main.get_command(build_app()).commands
# These are not installed with lensfinder, so only the files given to them are checked.
OTHER_PROGRAMS = {".", ".ci/run", "cd", "docker", "export", "kubectl", "mkdir", "openssl", "pip"}
SHOWN = [
    pytest.param(words, id=f"{page.name}:{block.line} {' '.join(words[:3])}")
    for page in PAGES
    for block in blocks(page)
    if block.language == "console"
    for words in block.commands()
]


def test_the_examples_run_and_the_tutorial_ends_in_a_table_and_a_mosaic(tmp_path):
    arguments = ["-m", "tests.docs.run_examples", "--keep", tmp_path]
    code = run_to_end(*arguments, log=tmp_path / "log", cwd=ROOT)
    output = (tmp_path / "log").read_text()
    assert code == 0, output[-5000:]
    assert "== README.md passed" in output
    catalog = Table.read(tmp_path / "tutorial/graded.fits")
    assert set(catalog["grade"]) == {"A", "N"}
    assert len(list(tmp_path.glob("tutorial/graded/*.png"))) == len(catalog)
    for folder in tmp_path / "tutorial", tmp_path / "notebook":
        table, cuts = (Table.read(folder / f"{name}.tex") for name in ("table", "cuts"))
        assert {"fails Z\\_B $>$ 0.2", "masked (stars.reg)", "known lens"} < set(cuts["Cut"])
        assert "Z\\_B" in table.colnames
        assert sum(name.startswith("MOCK J") for name in table["Name"][1:]) == cuts["Remaining"][-1]
        assert (folder / "mosaic.pdf").read_bytes().count(b"/Subtype /Image") == len(table) - 1
    assert "image/png" in (tmp_path / "notebook/shown.json").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_the_tests(page):
    for block in blocks(page):
        assert block.language in ("sh", "python", "console", "text", "toml"), block
        assert block.language != "console" or list(block.commands()), block


@pytest.mark.parametrize("words", SHOWN)
def test_a_command_that_is_only_shown_exists(words):
    for path in (word for word in words if re.match(r"(deploy|docs|\.ci)/(?!tls)", word)):
        assert (ROOT / path).exists()
    match words:
        case ["lensfinder", name, *arguments]:
            COMMANDS[name].make_context(name, arguments)
        case ["python", "deploy/slurm/search.py", _, *arguments]:
            COMMANDS["search"].make_context("search", arguments)
        case ["python", "-m", module, *arguments]:
            assert_module_takes(module, arguments)
        case [python, "-m", "venv", _]:
            assert python == f"python{(ROOT / '.python-version').read_text().strip()}"
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case ["dask", "cuda", *_] if not importlib.util.find_spec("dask_cuda"):
            pytest.skip("needs dask-cuda")
        case ["dask" | "prefect", *_]:
            assert_help_lists(words)
        case [program, *_]:
            assert program in OTHER_PROGRAMS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_and_options_in_the_text_exist(page):
    for words in (span.content.split() for span in inline(page, "code_inline")):
        match words:
            case ["python", "-m", module, *arguments]:
                assert_module_takes(module, arguments)
            case ["lensfinder", name, *arguments] if name.islower() and name[0] != "-":
                assert options_in(arguments) <= options_of(COMMANDS[name]), words
            case [name, *arguments] if name in COMMANDS:
                assert options_in(arguments) <= options_of(COMMANDS[name]), words
            case [option, *_] if option.startswith("--"):
                assert options_in(words) <= options_of(*COMMANDS.values()), words


def options_in(words):
    return {word for word in words if word.startswith("--")}


def options_of(*commands):
    parameters = [each for command in commands for each in command.params]
    return {"--help"}.union(*(each.opts + each.secondary_opts for each in parameters))


def assert_module_takes(module, arguments):
    """By its source, since importing each benchmark would take seconds."""
    path = ROOT / module.replace(".", "/")
    source = (path / "__main__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
    assert [option for option in options_in(arguments) if f'"{option}"' not in source] == []


def assert_help_lists(words):
    # The names of subcommands come before any option that takes a value.
    names = re.match(r"[a-z -]+?(?= --(?!no-prompt)| \S*[/:]|$)", " ".join(words))[0].split()
    listed = re.findall(r"--[\w-]+", help_of(*names))
    assert options_in(words[len(names) :]) <= set(listed)


@functools.cache
def help_of(*names):
    command = [sys.executable, "-m", *names, "--help"]
    environment = os.environ | {"COLUMNS": "300"}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout
