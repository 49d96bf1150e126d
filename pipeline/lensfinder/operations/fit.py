"""The `fit` command: a mass model for each candidate of a run, or for each ready-made cutout."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from lensfinder.errors import InputError
from lensfinder.operations.declaration import command
from lensfinder.options import (
    Argument,
    DaskClient,
    Location,
    Locations,
    Option,
    Overwrite,
    Reading,
    Scheduler,
    SurveyOption,
    Workers,
)

if TYPE_CHECKING:
    from astropy.table import Table


@command
def fit(
    inputs: Annotated[
        Locations,
        Argument(
            "A run, or cutouts as for `score`.", "RUN|FILE...", repeats=True, in_memory="array"
        ),
    ],
    out: Annotated[
        Location | None, Option("CSV, ECSV, FITS, VOTable or Parquet. Files need it.", "TABLE")
    ] = None,
    *,
    top: Annotated[int | None, Option("Fit only a run's best N candidates.", "N", ge=1)] = None,
    redshifts: Annotated[
        Location | None,
        Option("A table with z_lens and z_source, for masses.", "TABLE", in_memory="table"),
    ] = None,
    psf: Annotated[
        Locations | None, Option("Your own PSFs, in FITS.", "FILE", repeats=True)
    ] = None,
    psf_fwhm: Annotated[
        float | None,
        Option("The seeing of bands with no other PSF. Default: guessed.", "ARCSEC", ge=0.02, le=5),
    ] = None,
    models: Annotated[
        Location | None, Option("For files: write each model's parameters and images.", "DIR")
    ] = None,
    model: Annotated[
        Location | None,
        Option("For files: the networks for a first radius.", "space|ground|FOLDER"),
    ] = None,
    survey: SurveyOption = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    client: DaskClient = None,
    overwrite: Overwrite = False,
    **reading: Unpack[Reading],
) -> Table:
    """Fit a mass model, the lens's light and the source to each candidate or cutout.

    Returns a row for each, with the `fit_` columns, and writes them to `out` if that is given. A
    run keeps its models, and shows them in its catalog, its report and its exports; a second call
    fits only what is new. `client` is a Dask client to use instead of a new cluster.
    """
    from lensfinder.execution.clusters import open_runner
    from lensfinder.fitting.driver import fit_inputs, run_among
    from lensfinder.fitting.jobs import Job, Seeing
    from lensfinder.fitting.redshifts import Redshifts
    from lensfinder.io.globbing import as_list, list_files

    run = run_among(inputs := as_list(inputs))
    for_files: dict[str, Any] = {"models": models, "model": model, "survey": survey, **reading}
    given = (key for key, value in for_files.items() if value is not None and value is not False)
    if run and (key := next(given, None)):
        advice = " `lensfinder export --cutouts` writes a run's models." * (key == "models")
        raise InputError(f"--{key.replace('_', '-')} is for files, and this is a run.{advice}")
    if top and not run:
        raise InputError("--top chooses among a run's candidates, and these are files.")
    job = Job(
        Seeing(tuple(file.url for file in list_files(psf or ())), psf_fwhm),
        None if redshifts is None else Redshifts.read(redshifts),
        partial(open_runner, workers=workers, device="cpu", scheduler=scheduler, client=client),
        overwrite,
    )
    return fit_inputs(run or inputs, out, job, top=top, **for_files)
