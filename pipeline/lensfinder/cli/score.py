from typing import Annotated, Any

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.reading import SurveyOption, with_reading_options
from lensfinder.cli.search import DeviceOption, ModelOption
from lensfinder.errors import redact


@with_reading_options
def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="FITS, npy, HDF5 or Zarr cutouts.")
    ],
    out: Annotated[str, typer.Option(metavar="TABLE", help="CSV, ECSV, FITS, VOTable or Parquet.")],
    model: ModelOption = None,
    survey: SurveyOption = None,
    device: DeviceOption = "auto",
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Score ready-made cutouts, and measure their Einstein radii."""
    from lensfinder.operations.score import score

    table = score(
        files, out, model=model, survey=survey, device=device, overwrite=overwrite, **reading
    )
    print(f"Scores of {len(table):,} objects are in {redact(out)}")
