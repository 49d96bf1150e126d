"""The `rank` verb: new thresholds and candidates from stored scores."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from lensfinder.faults import storage_faults
from lensfinder.io.files import Location
from lensfinder.reports.writing import write_report
from lensfinder.selection.candidates import rank_run
from lensfinder.storage.grades import GradeLog
from lensfinder.storage.lock import locked
from lensfinder.storage.model_copies import copy_model
from lensfinder.storage.records import REPORT
from lensfinder.storage.remembered import RankSettings, recall, remember
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import RESULT_FILES, run_inputs, run_outputs

if TYPE_CHECKING:
    from astropy.table import Table


@storage_faults()
def rank(
    run: Location,
    *,
    fpr: float | str | Sequence[float | str] | None = None,
    null: Location | None = None,
    top: int | None = None,
    known: Location | None = None,
    match_arcsec: float | None = None,
    clear: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Table:
    """Choose the candidates of a finished run again, and bring its report up to date.

    `fpr` is one false-positive rate or several; the catalog holds what passes the loosest. `null`
    is "survey", "simulated", a table of non-lenses or another run. `top` is an inspection budget.
    `known` is a table of known lenses, which are marked and left out of the null.
    The run remembers these and `match_arcsec` until they are changed, or named in `clear`
    ("all" for all). `overwrite` replaces a catalog or a report that was edited.
    """
    given = RankSettings.checked(
        fpr=fpr, null=null, top=top, known=known, match_arcsec=match_arcsec, clear=clear
    )
    run = RunFolder.open(run)
    with locked(run.folder):
        settings = recall(run.folder, given)
        inputs = chain([settings.known, settings.null], run_inputs(run))
        run_outputs(run.folder, overwrite).check(RESULT_FILES, inputs)
        GradeLog(run).migrate()
        if bundle := run.find_bundle():
            copy_model(bundle, run.folder)
        candidates = rank_run(run, settings, overwrite=overwrite)
        remember(run.folder, settings)
        if run.folder.exists(REPORT):
            write_report(run, overwrite=overwrite)
    return candidates
