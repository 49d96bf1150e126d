"""The `grade` verb: grade candidates on a local page, or take grades from a table."""

from __future__ import annotations

import getpass
import webbrowser
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.faults import storage_faults
from lensfinder.io.files import Location
from lensfinder.storage.catalogs import to_astropy, without_nulls
from lensfinder.storage.crossmatch import PLACE
from lensfinder.storage.grades import LONGEST_NAME
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts

if TYPE_CHECKING:
    from astropy.table import Table


@storage_faults()
def grade(
    run: Location,
    *,
    grader: str | None = None,
    import_: Location | None = None,
    port: int = 0,
    browser: bool = False,
) -> Table:
    """Serve the grading page until interrupted, or add the grades of the table `import_`.

    Returns every standing grade with its place; `id` is empty where that matches no scored object.
    `grader` defaults to the login name, and `port` 0 takes a free one. `browser` opens the page.
    """
    run, grader = RunFolder.open(run), _login() if grader is None else grader.strip()
    if not 0 < len(grader) <= LONGEST_NAME:
        raise InputError(f"Give --grader a name of 1 to {LONGEST_NAME} characters.")
    if import_ is not None:
        from lensfinder.grading.importing import import_grades

        import_grades(run, import_, grader)
    else:
        _serve(run, grader, port, browser)
    return _standing(Verdicts.read(RunFolder.open(run)))


def _standing(verdicts: Verdicts) -> Table:
    acts = [(key, act) for key, by in verdicts.by_object.items() for act in by.values()]
    acts += [("", act) for act in verdicts.unmatched]
    rows = [
        act.model_dump(mode="json") | dict(act.place or {}) | {"id": key, "graded_id": act.id}
        for key, act in sorted(acts, key=lambda each: each[1].time.timestamp())
    ]
    texts = dict.fromkeys(["id", "grader", "grade", "time", "graded_id"], pa.string())
    return to_astropy(
        without_nulls(pa.Table.from_pylist(rows, pa.schema([*texts.items(), *PLACE])))
    )


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def _serve(run: RunFolder, grader: str, port: int, browser: bool) -> None:
    from lensfinder.grading.server import GradingServer
    from lensfinder.grading.session import Session

    with GradingServer(Session(run, grader), port) as server, suppress(KeyboardInterrupt):
        print(f"Grade at {server.url} and press Ctrl-C here when you are done.", flush=True)
        if browser:
            webbrowser.open(server.url)
        server.serve_forever()
