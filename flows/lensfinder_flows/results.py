"""The flows that use a finished run."""

from astropy.table import Table

import lensfinder
from lensfinder.storage.run import Run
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
    prevalence: float = 1e-3,
    gallery: int = 24,
    overwrite: bool = False,
) -> Table:
    """Write a run's report.html, as `lensfinder report`.

    With `fpr`, `null`, `top` or `known`, the run is first ranked again, as by `lensfinder rank`.
    """

    def report() -> Table:
        thresholds = lensfinder.report(
            run, prevalence=prevalence, gallery=gallery, overwrite=overwrite
        )
        artifacts.show_thresholds(Run.open(run))
        return thresholds

    if any(option is not None for option in (fpr, null, top, known)):
        run_stage(
            "rank",
            lambda: lensfinder.rank(
                run, fpr=fpr, null=null, top=top, known=known, overwrite=overwrite
            ),
        )
    return run_stage("report", report)
