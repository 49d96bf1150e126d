"""Tell a run from files, fit either, and write the table."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from astropy.table import Table

from lensfinder.fitting.candidates import fit_candidates
from lensfinder.fitting.files import fit_files
from lensfinder.fitting.jobs import Job
from lensfinder.io.files import Folder, Location
from lensfinder.io.outputs import Outputs
from lensfinder.searching.cutout_scores import score_cutouts
from lensfinder.storage.catalogs import to_astropy, without_nulls
from lensfinder.storage.formats import check_extension, write_table
from lensfinder.storage.lock import locked
from lensfinder.storage.records import RUN_RECORD
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import RUN_NAMES, run_inputs
from lensfinder.surveys.cutouts.files import find_cutouts


def run_among(inputs: Sequence[Location]) -> RunFolder | None:
    """The run, if that is what the inputs are."""
    if len(inputs) == 1 and Folder(inputs[0]).exists(RUN_RECORD):
        return RunFolder.open(inputs[0])
    return None


def fit_inputs(
    inputs: RunFolder | Sequence[Location],
    out: Location | None,
    job: Job,
    *,
    top: int | None,
    models: Location | None,
    model: Location | None,
    **reading: Any,
) -> Table:
    if out is not None:
        check_extension(out)
    if isinstance(inputs, RunFolder):
        read = [*(f"{inputs.folder.url}/{name}" for name in RUN_NAMES), *run_inputs(inputs)]
    else:
        files = find_cutouts(inputs, **reading)
        read = [url for file in files for url in file.urls()]
    if out is not None:
        outputs, name = Outputs.beside(out, "fit", overwrite=job.overwrite)
        outputs.check(
            [name], [*read, *job.seeing.urls, job.redshifts.url if job.redshifts else None]
        )
    if isinstance(inputs, RunFolder):
        with locked(inputs.folder):
            table = fit_candidates(inputs, top, job)
    else:
        folder = None if models is None else Outputs.into(models, "fit", overwrite=job.overwrite)
        table = fit_files(files, score_cutouts(files, model, "auto"), job, folder)
    meta = {"CREATOR": "lensfinder", "VERSION": version("lensfinder")}
    if out is not None:
        write_table(outputs, name, [table], meta)
    return to_astropy(without_nulls(table), meta)
