"""The `rank` verb: new thresholds and candidates from stored scores."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from lensfinder.execution.radii import fill_radii
from lensfinder.faults import storage_faults
from lensfinder.operations.report import report
from lensfinder.selection.selecting import select
from lensfinder.storage.catalogs import write_selection
from lensfinder.storage.files import Location
from lensfinder.storage.lock import locked
from lensfinder.storage.rankings import RankSettings, Selection
from lensfinder.storage.run import Run
from lensfinder.storage.run_outputs import REPORT, RESULT_FILES, run_inputs, run_outputs

if TYPE_CHECKING:
    from astropy.table import Table

    from lensfinder.execution.runners import Runner

__all__ = ["RankSettings", "rank", "rank_run"]


@storage_faults()
def rank(
    run: Run | Location,
    *,
    fpr: float | str | Sequence[float | str] | None = None,
    null: Run | Location | None = None,
    top: int | None = None,
    known: Location | None = None,
    match_arcsec: float = 2.0,
    overwrite: bool = False,
) -> Table:
    """Choose the candidates of a finished run again, and bring its report up to date.

    `fpr` is one false-positive rate or several; the catalog holds what passes the loosest. `null`
    is "survey", "simulated", a table of non-lenses or another run. `top` is an inspection budget.
    `known` is a table of known lenses, which are marked and left out of the null.
    `overwrite` replaces a catalog or a report that was edited.
    """
    settings = RankSettings.checked(
        fpr=fpr, null=null, top=top, known=known, match_arcsec=match_arcsec
    )
    run = Run.open(run)
    with locked(run.folder):
        inputs = chain([settings.known, settings.null], run_inputs(run))
        run_outputs(run.folder, overwrite).check(RESULT_FILES, inputs)
        candidates = rank_run(run, settings, overwrite=overwrite)
        if run.folder.exists(REPORT):
            report(run, overwrite=overwrite)
    return candidates


def rank_run(
    run: Run, settings: RankSettings, runner: Runner | None = None, *, overwrite: bool = False
) -> Table:
    """Write `candidates.csv` and `thresholds.json`. The caller holds the lock."""
    selection = select(run, settings)
    rows = fill_radii(run, selection.rows, runner)
    return write_selection(run, Selection(selection.ranking, rows), overwrite=overwrite)
