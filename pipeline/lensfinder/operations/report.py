"""The `report` verb: one HTML file to choose a threshold from, and its figures as JSON."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import numpy as np

from lensfinder.errors import InputError
from lensfinder.faults import storage_faults
from lensfinder.reports.completeness import write_completeness
from lensfinder.reports.figures import figures
from lensfinder.storage.files import Location
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.run import Run
from lensfinder.storage.run_outputs import (
    COMPLETENESS_PLOT,
    COMPLETENESS_TABLE,
    FIGURES,
    REPORT,
    REPORT_FILES,
    run_outputs,
)

if TYPE_CHECKING:
    from astropy.table import Table

LARGEST_GALLERY = 1000


@storage_faults()
def report(
    run: Run | Location, *, prevalence: float = 1e-3, gallery: int = 24, overwrite: bool = False
) -> Table:
    """Write `report.html` and `report.json` into the run, and return the table of thresholds.

    `prevalence` is the share of objects taken to be lenses, for the expected purity. `gallery` is
    the number of candidates pictured. `overwrite` replaces a report that was edited.
    """
    from astropy.table import Table

    from lensfinder.reports.page import render

    if not 0 < prevalence < 1:
        raise InputError(f"--prevalence is {prevalence}; expected a share between 0 and 1.")
    if not 0 <= gallery <= LARGEST_GALLERY:
        raise InputError(
            f"--gallery is {gallery}; expected 0 to {LARGEST_GALLERY}. "
            "For more pictures, use `lensfinder export --cutouts`."
        )
    run = Run.open(run)
    selection, outputs = read_selection(run), run_outputs(run.folder, overwrite)
    outputs.check(REPORT_FILES)
    numbers = figures(run, selection, prevalence)
    page = render(run, numbers, selection.rows, gallery)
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
