"""The flows that use a finished run."""

from typing import Any

from astropy.table import Table

import lensfinder
from lensfinder.storage.run_folder import RunFolder
from lensfinder_flows import artifacts
from lensfinder_flows.credentials import Url, redacting_flow
from lensfinder_flows.tasks import run_stage


@redacting_flow
def export_catalog(
    run: Url,
    out: Url,
    fpr: float | list[float] | str | None = None,
    all: bool = False,
    cutouts: Url | None = None,
    overwrite: bool = False,
) -> Table:
    """Write a run's candidates in the format of the extension of `out`, as `lensfinder export`."""

    def export() -> Table:
        table = lensfinder.export(
            run, out=out, fpr=fpr, all=all, cutouts=cutouts, overwrite=overwrite
        )
        artifacts.show_table("exported", table, "The exported catalog")
        return table

    return run_stage("export", export)


@redacting_flow
def threshold_report(
    run: Url,
    fpr: float | list[float] | str | None = None,
    null: Url | None = None,
    top: int | None = None,
    known: Url | None = None,
    prevalence: float | None = None,
    gallery: int | None = None,
    overwrite: bool = False,
    match_arcsec: float | None = None,
    clear: str | list[str] | None = None,
) -> Table:
    """Write a run's report.html, as `lensfinder report`.

    With an option of `lensfinder rank`, the run is first ranked again. `clear` is that of `rank`.
    """
    ranking: dict[str, Any] = {"fpr": fpr, "null": null, "top": top, "known": known}
    ranking |= {"match_arcsec": match_arcsec, "clear": clear}

    def report() -> Table:
        thresholds = lensfinder.report(
            run, prevalence=prevalence, gallery=gallery, overwrite=overwrite
        )
        artifacts.show_thresholds(RunFolder.open(run))
        return thresholds

    if any(option is not None for option in ranking.values()):
        run_stage("rank", lambda: lensfinder.rank(run, **ranking, overwrite=overwrite))
    return run_stage("report", report)
