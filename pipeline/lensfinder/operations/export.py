"""The `export` command: a run's catalog in any table format, and what a paper needs beside it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from lensfinder.operations.declaration import command
from lensfinder.options import Location, Locations, Option, Overwrite, Rates, RunArgument, Words

if TYPE_CHECKING:
    from astropy.table import Table


@command
def export(
    run: RunArgument,
    *,
    out: Annotated[
        Location | None,
        Option("A .csv, .ecsv, .fits, .vot, .parquet, .tex, .mrt or .reg file.", "TABLE"),
    ] = None,
    fpr: Annotated[Rates | None, Option("The candidates at this rate instead.", "RATE")] = None,
    all: Annotated[bool, Option("Every scored object instead.")] = False,
    grade: Annotated[
        Words | None, Option("Only rows with these consensus grades: A,B.", "GRADES", repeats=True)
    ] = None,
    new_only: Annotated[bool, Option("Leave out the known lenses.")] = False,
    prefix: Annotated[str, Option("What names start with, such as KiDS.", "ACRONYM")] = "LF",
    columns: Annotated[
        Words | None, Option("The table's columns, in order: name,score.", "NAMES", repeats=True)
    ] = None,
    cutouts: Annotated[
        Location | None, Option("Write a FITS and a PNG file for each row.", "DIR")
    ] = None,
    cutout_size: Annotated[
        float | None,
        Option(
            "Cut every band this wide on its own pixels, with its RMS, mask and PSF.",
            "ARCSEC",
            ge=1,
            le=300,
        ),
    ] = None,
    layout: Annotated[
        Literal["native", "autolens", "lenstronomy"] | None,
        Option("Write such cutouts as one FITS file each, or for a modelling tool."),
    ] = None,
    psf: Annotated[
        Locations | None,
        Option("Your own PSFs for them, in FITS.", "FILE", repeats=True),
    ] = None,
    psf_fwhm: Annotated[
        float | None,
        Option("The seeing to assume for a band that has no other PSF.", "ARCSEC", ge=0.02, le=5),
    ] = None,
    mosaic: Annotated[
        Location | None, Option("Write labelled pictures of the rows as a PDF.", "FILE")
    ] = None,
    cuts: Annotated[Location | None, Option("Write what each cut removed.", "TABLE")] = None,
    footprint: Annotated[
        Location | None, Option("Write the searched sky as a MOC in FITS.", "FILE")
    ] = None,
    overwrite: Overwrite = False,
    return_rows: bool = True,
) -> Table:
    """Write the candidates as a table, cutouts or a mosaic, and the cuts and the footprint.

    Returns the catalog, with today's grades. The run's own ranking stays as it is. For a catalog
    that does not fit in memory, `return_rows=False` returns only its `meta`, which counts the
    rows in `meta["ROWS"]`.
    """
    options = dict(locals())
    import pyarrow as pa
    from astropy.table import Table

    from lensfinder.reports.exporting import ExportSettings, export_pieces
    from lensfinder.storage.catalogs import to_astropy

    pieces: list[Any] = []
    take = pieces.append if return_rows else lambda piece: pieces.append(len(piece))
    meta = export_pieces(run, fpr, ExportSettings.taken_from(options), take)
    if return_rows:
        return to_astropy(pa.concat_tables(pieces), meta)
    return Table(meta=meta | {"ROWS": sum(pieces)})
