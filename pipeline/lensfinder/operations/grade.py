"""The `grade` command: grade candidates on a local page, or take grades from a table."""

from __future__ import annotations

import getpass
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from lensfinder.errors import InputError
from lensfinder.operations.declaration import command
from lensfinder.options import Location, Option, RunArgument

if TYPE_CHECKING:
    from astropy.table import Table

    from lensfinder.storage.run_folder import RunFolder


@command
def grade(
    run: RunArgument,
    *,
    grader: Annotated[
        str | None, Option("Who is grading. Default: your login name.", "NAME")
    ] = None,
    import_: Annotated[
        Location | None, Option("Add the grades in a table and stop.", "TABLE")
    ] = None,
    port: Annotated[int, Option("The page's port on loopback; 0 takes a free one.")] = 0,
    browser: Annotated[bool, Option("Open the page.")] = False,
) -> Table:
    """Grade candidates from the keyboard on a local page, or import grades.

    It serves the page until it is interrupted. Returns every standing grade with its place; `id`
    is empty where that matches no scored object.
    """
    from lensfinder.grading.importing import import_grades
    from lensfinder.grading.listing import standing_grades
    from lensfinder.storage.grades import LONGEST_NAME
    from lensfinder.storage.run_folder import RunFolder
    from lensfinder.storage.verdicts import Verdicts

    run, grader = RunFolder.open(run), _login() if grader is None else grader.strip()
    if not 0 < len(grader) <= LONGEST_NAME:
        raise InputError(f"Give --grader a name of 1 to {LONGEST_NAME} characters.")
    if import_ is not None:
        import_grades(run, import_, grader)
    else:
        _serve(run, grader, port, browser)
    return standing_grades(Verdicts.read(RunFolder.open(run)))


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def _serve(run: RunFolder, grader: str, port: int, browser: bool) -> None:
    import webbrowser

    from lensfinder.grading.server import GradingServer
    from lensfinder.grading.session import Session

    with GradingServer(Session(run, grader), port) as server, suppress(KeyboardInterrupt):
        print(f"Grade at {server.url} and press Ctrl-C here when you are done.", flush=True)
        if browser:
            webbrowser.open(server.url)
        server.serve_forever()
