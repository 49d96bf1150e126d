"""The `lensfinder` program: a Typer command for each function in `operations`."""

import atexit
import gc
import logging
import signal
import sys
from typing import Annotated

import typer

import lensfinder
from lensfinder.cli import printing
from lensfinder.cli.parameters import typer_command
from lensfinder.errors import LensfinderError
from lensfinder.execution.memory import reuse_freed_memory
from lensfinder.faults import storage_faults

YOUNG_OBJECTS = 200_000
COMMANDS = {
    "Find lenses": ("demo", "inspect", "search", "score", "status"),
    "Use a run": ("rank", "fit", "export", "report", "completeness", "grade"),
    "Data and models": ("models", "simulate", "train", "evaluate", "adapt", "reproduce"),
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lensfinder {version('lensfinder')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find strong gravitational lenses in sky surveys.

    Exit codes: 0 done, 1 failed, 2 bad input or settings, 3 finished with failed tiles.
    """


def build_app() -> typer.Typer:
    # Tracebacks that show local variables would show credentials too.
    app = typer.Typer(
        callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for panel, names in COMMANDS.items():
        for name in names:
            function = getattr(lensfinder, name)
            summary = function.__doc__ and function.__doc__.partition("\n\n")[0]
            command = typer_command(function, getattr(printing, name))
            app.command(name, help=summary, rich_help_panel=panel)(command)
    return app


def _own_the_process() -> None:
    # Searching the libraries for garbage, as they load and again at the end, takes a second.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    reuse_freed_memory()


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        _own_the_process()
    log, handler = logging.getLogger("lensfinder"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    # A batch system ends a job with SIGTERM; stop the workers and release the run as for Ctrl-C.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with storage_faults():
            build_app()(arguments, prog_name="lensfinder")
    except LensfinderError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)
