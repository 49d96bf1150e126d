"""The `grade` command: grade candidates on a local page, or take grades from a table."""

import getpass
import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from lensfinder.errors import InputError
from lensfinder.operations.declaration import command
from lensfinder.options import Location, Option, Overwrite, PsfFwhm, RunArgument

if TYPE_CHECKING:
    from astropy.table import Table

    from lensfinder.grading.session import Session
    from lensfinder.storage.campaigns import Drawn
    from lensfinder.storage.run_folder import RunFolder

log = logging.getLogger(__name__)


@command
def grade(
    run: RunArgument,
    *,
    grader: Annotated[
        str | None, Option("Who is grading. Default: your login name.", "NAME")
    ] = None,
    import_: Annotated[
        Location | None, Option("Add the grades in a table and stop.", "TABLE", in_memory="table")
    ] = None,
    sample: Annotated[
        int | None,
        Option(
            "Grade a blind sample of N from the whole ranking; 0 for the candidates, best first. "
            "Default: the run's latest sample, if it has one.",
            "N",
            ge=0,
            le=100_000,
        ),
    ] = None,
    planted: Annotated[
        int | None, Option("Hide K simulated lenses in the sample.", "K", ge=0, le=1000)
    ] = None,
    sheet: Annotated[
        Location | None,
        Option("Write what is to be graded and stop: a table, or an offline page (.html).", "FILE"),
    ] = None,
    psf_fwhm: PsfFwhm = None,
    port: Annotated[int, Option("The page's port on loopback; 0 takes a free one.")] = 0,
    browser: Annotated[bool, Option("Open the page.")] = False,
    overwrite: Overwrite = False,
) -> Table:
    """Grade candidates or a blind sample on a local page, write a sheet, or import grades.

    It serves the page until it is interrupted. Returns every standing grade with its place; `id`
    is empty where that matches no scored object.
    """
    from lensfinder.grading.importing import import_grades
    from lensfinder.grading.listing import standing_grades
    from lensfinder.grading.session import Session
    from lensfinder.grading.sheets import sheet_file, write_sheet
    from lensfinder.storage.grades import LONGEST_NAME
    from lensfinder.storage.run_folder import RunFolder
    from lensfinder.storage.verdicts import Verdicts

    run, grader = RunFolder.open(run), _login() if grader is None else grader.strip()
    if not 0 < len(grader) <= LONGEST_NAME:
        raise InputError(f"Give --grader a name of 1 to {LONGEST_NAME} characters.")
    if import_ is not None and (sample is not None or sheet is not None):
        raise InputError("--import adds grades and stops. Give --sample or --sheet separately.")
    if planted and not sample:
        raise InputError("--planted hides lenses in a sample. Give --sample N too.")
    if import_ is not None:
        import_grades(run, import_, grader)
    else:
        file = None if sheet is None else sheet_file(run, sheet, overwrite)
        session = Session(run, grader, _campaign(run, sample, planted, psf_fwhm))
        write_sheet(session, *file) if file else _serve(session, port, browser)
    return standing_grades(Verdicts.read(RunFolder.open(run)))


def _login() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:
        return ""


def _campaign(
    run: RunFolder, sample: int | None, planted: int | None, psf_fwhm: float | None
) -> Drawn | None:
    """The latest that fits the options and the present scores, or else a new one."""
    from lensfinder.grading.drawing import sample_rows, shuffled
    from lensfinder.storage.campaigns import read_campaigns, read_drawn, write_campaign
    from lensfinder.storage.rankings import read_selection

    selection, earlier = read_selection(run), read_campaigns(run)
    for each in reversed(earlier):
        current = each.scores_fingerprint == selection.ranking.scores_fingerprint
        if current and sample in (None, each.sample) and planted in (None, each.planted):
            log.info(
                "Going on with the sample of %d. --sample 0 shows the candidates.", each.sample
            )
            return read_drawn(run, each)
    if not sample or not selection.ranking.scored:
        return None
    stamps, tiles = None, list[str]()
    if planted:
        from lensfinder.simulation.planting import plant

        threshold = selection.ranking.thresholds[0].threshold
        stamps, tiles = plant(run, planted, threshold, seed=len(earlier), psf_fwhm=psf_fwhm)
    rows = sample_rows(run, selection, sample)
    drawn = shuffled(selection, rows, (sample, planted or 0), stamps, tiles)
    write_campaign(run, drawn)
    return drawn


def _serve(session: Session, port: int, browser: bool) -> None:
    import webbrowser

    from lensfinder.grading.server import GradingServer

    with GradingServer(session, port) as server, suppress(KeyboardInterrupt):
        print(f"Grade at {server.url} and press Ctrl-C here when you are done.", flush=True)
        if browser:
            webbrowser.open(server.url)
        server.serve_forever()
