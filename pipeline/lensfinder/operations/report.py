"""The `report` verb: one HTML file to choose a threshold from, and its figures as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lensfinder.faults import storage_faults
from lensfinder.io.files import Location
from lensfinder.reports.writing import write_report
from lensfinder.storage.remembered import ReportSettings
from lensfinder.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from astropy.table import Table


@storage_faults()
def report(
    run: Location,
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
    given = ReportSettings.checked(prevalence=prevalence, gallery=gallery, clear=clear)

    return write_report(RunFolder.open(run), given, overwrite=overwrite)
