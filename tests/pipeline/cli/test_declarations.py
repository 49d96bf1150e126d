import ast
import inspect
from importlib import import_module
from typing import Annotated, Literal, get_args

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import lensfinder
from lensfinder.cli import COMMANDS
from lensfinder.cli.parameters import typer_command
from lensfinder.errors import InputError
from lensfinder.operations.declaration import command, options_of
from lensfinder.options import Argument, Locations, Option
from lensfinder.training.settings import TrainSettings

NAMES = [name for names in COMMANDS.values() for name in names]


@command
def example(
    files: Annotated[Locations, Argument("Some files.", repeats=True)],
    *,
    count: Annotated[int, Option("How many.", ge=1)] = 3,
    kind: Annotated[Literal["a", "b"] | None, Option("Which.")] = None,
    screen: Annotated[bool, Option("On by default.")] = True,
    import_: Annotated[bool, Option("Off by default.")] = False,
    client: object = None,
):
    return dict(locals())


def run(line):
    def printer(call, count, loud: Annotated[bool, Option("Only for printing.")] = False):
        seen.update(call(), printed=(count, loud))

    seen, app = {}, typer.Typer()
    app.command()(typer_command(example, printer))
    return CliRunner().invoke(app, line).exit_code, seen


def test_the_command_line_gives_a_function_its_options():
    defaults = {"count": 3, "kind": None, "screen": True, "import_": False, "client": None}
    assert run("x") == (0, {"files": ["x"], **defaults, "printed": (3, False)})
    given = {"count": 2, "kind": "b", "screen": False, "import_": True, "client": None}
    line = "x y --count 2 --kind b --no-screen --import --loud"
    assert run(line) == (0, {"files": ["x", "y"], **given, "printed": (2, True)})
    assert [run(line) for line in ("", "x --kind c", "x --client 1")] == [(2, {})] * 3


@pytest.mark.parametrize(
    "wrong", [{"count": 0}, {"count": 1.5}, {"kind": "c"}, {"screen": "maybe"}]
)
def test_a_call_is_checked_against_the_declaration(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        example("x", **wrong)


def test_numpy_numbers_become_plain_ones():
    assert type(example("x", count=np.int64(2))["count"]) is int


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_is_an_option_that_the_command_uses(name):
    function = getattr(lensfinder, name)
    parameters = set(inspect.signature(function).parameters)
    assert parameters - options_of(function).keys() <= {
        "client",
        "observer",
        "reading",
        "return_rows",
    }
    nodes = list(ast.walk(ast.parse(inspect.getsource(function))))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    modules = {a.name: n.module for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names}
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.attr == "taken_from":
            record = getattr(import_module(modules[node.value.id]), node.value.id)
            used |= record.model_fields.keys()
    assert parameters <= used


@pytest.mark.parametrize("name", ["instrument", "radii", "recipe"])
def test_train_offers_every_choice_that_the_trainer_has(name):
    offered = options_of(lensfinder.train)[name].kind
    assert get_args(offered) == get_args(TrainSettings.model_fields[name].annotation)
