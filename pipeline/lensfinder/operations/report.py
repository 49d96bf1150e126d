"""The `report` command: one HTML file to choose a threshold from, and its figures as JSON."""

from typing import TYPE_CHECKING, Annotated

from lensfinder.operations.declaration import command
from lensfinder.options import Clear, Option, Overwrite, RunArgument

if TYPE_CHECKING:
    from astropy.table import Table


@command
def report(
    run: RunArgument,
    *,
    prevalence: Annotated[
        float | None, Option("Also give the purity if this fraction of all objects are lenses.")
    ] = None,
    gallery: Annotated[int | None, Option("Candidates to picture. Default: 24.", "N")] = None,
    clear: Clear = None,
    overwrite: Overwrite = False,
) -> Table:
    """Write the threshold report: one HTML file, and its figures as JSON.

    Returns the table of thresholds. The run remembers `prevalence` and `gallery` until they are
    changed, or named in `clear`.
    """
    options = dict(locals())
    from lensfinder.reports.writing import write_report
    from lensfinder.storage.remembered import ReportSettings
    from lensfinder.storage.run_folder import RunFolder

    given = ReportSettings.taken_from(options)
    return write_report(RunFolder.open(run), given, overwrite=overwrite)
