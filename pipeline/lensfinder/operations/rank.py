"""The `rank` command: new thresholds and candidates from stored scores."""

from itertools import chain
from typing import TYPE_CHECKING, Annotated

from lensfinder.operations.declaration import command
from lensfinder.options import (
    Clear,
    Fpr,
    Known,
    Location,
    NullOption,
    Option,
    Overwrite,
    RunArgument,
    Top,
)

if TYPE_CHECKING:
    from astropy.table import Table


@command
def rank(
    run: RunArgument,
    *,
    fpr: Fpr = None,
    null: NullOption = None,
    top: Top = None,
    purity: Annotated[
        float | None, Option("List as many candidates as leave this fraction of them lenses.")
    ] = None,
    learn: Annotated[
        bool | None, Option("Reorder the best few percent by what the grades so far teach.")
    ] = None,
    known: Known = None,
    with_: Annotated[
        Location | None,
        Option(
            "Another classifier's scores, to join and compare.",
            "TABLE",
            in_memory="remembered table",
        ),
    ] = None,
    with_column: Annotated[str | None, Option("Their column, if it is not score.", "NAME")] = None,
    match_arcsec: Annotated[
        float | None,
        Option("How near a listed position any object matches. Default: 2."),
    ] = None,
    clear: Clear = None,
    overwrite: Overwrite = False,
) -> Table:
    """Choose the candidates again from stored scores. The run remembers these options.

    Returns the catalog, which holds what passes the loosest rate, and brings the report up to date.
    """
    options = dict(locals())
    from lensfinder.reports.writing import write_report
    from lensfinder.selection.candidates import rank_run
    from lensfinder.storage.grades import GradeLog
    from lensfinder.storage.lock import locked
    from lensfinder.storage.model_copies import copy_model
    from lensfinder.storage.records import REPORT
    from lensfinder.storage.remembered import RankSettings, recall, remember
    from lensfinder.storage.run_folder import RunFolder
    from lensfinder.storage.run_outputs import RESULT_FILES, run_inputs, run_outputs

    given = RankSettings.taken_from(options)
    run = RunFolder.open(run)
    with locked(run.folder):
        settings = recall(run.folder, given)
        inputs = chain([settings.known, settings.null, settings.with_], run_inputs(run))
        run_outputs(run.folder, overwrite).check(RESULT_FILES, inputs)
        GradeLog(run).migrate()
        if bundle := run.find_bundle():
            copy_model(bundle, run.folder)
        candidates = rank_run(run, settings, overwrite=overwrite)
        remember(run.folder, settings)
        if run.folder.exists(REPORT):
            write_report(run, overwrite=overwrite)
    return candidates
