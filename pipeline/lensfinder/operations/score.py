"""The `score` command: scores and Einstein radii for ready-made cutouts."""

from typing import TYPE_CHECKING, Annotated, Unpack

from lensfinder.operations.declaration import command
from lensfinder.options import (
    Argument,
    DeviceOption,
    Location,
    Locations,
    ModelOption,
    Option,
    Overwrite,
    Reading,
    SurveyOption,
)

if TYPE_CHECKING:
    from astropy.table import Table


@command
def score(
    files: Annotated[
        Locations,
        Argument("FITS, npy, HDF5 or Zarr cutouts.", "FILE...", repeats=True, in_memory="array"),
    ],
    out: Annotated[
        Location | None, Option("CSV, ECSV, FITS, VOTable or Parquet.", "TABLE", required=True)
    ] = None,
    *,
    model: ModelOption = None,
    survey: SurveyOption = None,
    device: DeviceOption = "auto",
    overwrite: Overwrite = False,
    **reading: Unpack[Reading],
) -> Table:
    """Score ready-made cutouts, and measure their Einstein radii.

    Returns a row for each object, and writes them to `out` if that is given. Without `model`, each
    cutout gets the shipped model that suits it, named in the column `model`. `files` may also be
    an array, shaped like that of an npy file; give its `bands` and `pixel_scale`.
    """
    from importlib.metadata import version

    from lensfinder.io.outputs import Outputs
    from lensfinder.searching.cutout_scores import score_cutouts
    from lensfinder.storage.catalogs import to_astropy, without_nulls
    from lensfinder.storage.formats import check_extension, write_table
    from lensfinder.surveys.cutouts.files import find_cutouts

    if out is not None:
        check_extension(out)
    cutouts = find_cutouts(files, survey=survey, **reading)
    if out is not None:
        outputs, name = Outputs.beside(out, "score", overwrite=overwrite)
        outputs.check([name], (url for cutout in cutouts for url in cutout.urls()))
    table, meta = score_cutouts(cutouts, model, device), {"VERSION": version("lensfinder")}
    if out is not None:
        write_table(outputs, name, [table], meta)
    return to_astropy(without_nulls(table), meta)
