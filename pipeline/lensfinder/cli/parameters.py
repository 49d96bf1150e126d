"""Turn a command's declaration, and the function that prints its result, into a Typer command."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_args

import typer

from lensfinder.operations.declaration import (
    REQUIRED,
    Declared,
    options_of,
    takes_reading,
    with_parameters,
)
from lensfinder.options import Argument, Reading

READING = {
    name: Declared(get_args(annotation)[0], None, get_args(annotation)[1])
    for name, annotation in Reading.__annotations__.items()
}


def typer_command(
    function: Callable[..., Any], printer: Callable[..., None]
) -> Callable[..., None]:
    """`printer(call, ...)` gets the options that it names, and may declare some of its own."""
    own, extra = options_of(function), options_of(printer)
    types = {name: _parameter(name, each) for name, each in (own | extra).items()}
    if takes_reading(function):
        types |= {
            name: _parameter(name, each, "Reading the files") for name, each in READING.items()
        }
    _, *wanted = inspect.signature(printer).parameters

    def run(**given: Any) -> None:
        call = partial(function, **{name: given[name] for name in given.keys() - extra.keys()})
        printer(call, **{name: given[name] for name in wanted})

    return with_parameters(run, function, types)


def _parameter(name: str, declared: Declared, panel: str | None = None) -> tuple[Any, Any]:
    """Typer takes numbers, switches and choices as they are, and all else as text."""
    option, default = declared.option, REQUIRED if declared.option.required else declared.default
    kind = list[str] if option.repeats else declared.kind if declared.is_scalar() else str
    about: dict[str, Any] = {
        "help": option.help,
        "metavar": option.metavar,
        "hidden": not option.help,
    }
    if isinstance(option, Argument):
        return Annotated[kind, typer.Argument(**about)], default
    flag = name.rstrip("_").replace("_", "-")
    if kind is bool:
        about["metavar"] = ""
    flags = f"--{flag}/--no-{flag}" if kind is bool and default is not False else f"--{flag}"
    return Annotated[
        kind, typer.Option(flags, rich_help_panel=option.panel or panel, **about)
    ], default
