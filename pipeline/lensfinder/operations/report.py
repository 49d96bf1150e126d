"""The `report` verb: one HTML file to choose a threshold from, and its figures as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lensfinder.faults import storage_faults
from lensfinder.reports.completeness import write_completeness
from lensfinder.reports.figures import figures
from lensfinder.storage.files import Location
from lensfinder.storage.options import ReportSettings
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.remembered import recall, remember
from lensfinder.storage.run import Run
from lensfinder.storage.run_outputs import (
    COMPLETENESS_PLOT,
    COMPLETENESS_TABLE,
    FIGURES,
    REPORT,
    REPORT_FILES,
    run_outputs,
)
from lensfinder.storage.verdicts import Verdicts

if TYPE_CHECKING:
    from astropy.table import Table


@storage_faults()
def report(
    run: Run | Location,
    *,
    prevalence: float | None = None,
    gallery: int | None = None,
    clear: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Table:
    """Write `report.html` and `report.json` into the run, and return the table of thresholds.

    `prevalence` is the share of objects taken to be lenses, for the expected purity: at first
    0.001. `gallery` is the number of candidates pictured: at first 24. The run remembers both until
    they are changed, or named in `clear`. `overwrite` replaces a report that was edited.
    """
    from astropy.table import Table

    from lensfinder.reports.page import render

    given = ReportSettings.checked(prevalence=prevalence, gallery=gallery, clear=clear)
    run = Run.open(run)
    settings = recall(run.folder, given)
    selection, outputs = read_selection(run), run_outputs(run.folder, overwrite)
    outputs.check(REPORT_FILES)
    verdicts = Verdicts.read(run)
    numbers = figures(run, selection, verdicts, settings)
    page = render(run, numbers, selection.rows, verdicts.with_systems(selection.pieces))
    remember(run.folder, settings)
    outputs.write(FIGURES, json.dumps(numbers, indent=1, allow_nan=False) + "\n")
    outputs.write(REPORT, page)
    if numbers["completeness"]:
        write_completeness(run, outputs)
    else:
        for outdated in (COMPLETENESS_PLOT, COMPLETENESS_TABLE):
            outputs.remove(outdated)
    rows = [
        {key: np.nan if value is None else value for key, value in row.items()}
        for row in numbers["thresholds"]
    ]
    return Table(rows, meta=numbers["provenance"])
