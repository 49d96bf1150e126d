"""The `export` command: a run's catalog in any table format, and its cutouts."""

from typing import TYPE_CHECKING, Annotated, Any

from lensfinder.operations.declaration import command
from lensfinder.options import Location, Option, Overwrite, Rates, RunArgument

if TYPE_CHECKING:
    from astropy.table import Table


@command
def export(
    run: RunArgument,
    *,
    out: Annotated[
        Location | None, Option("A .csv, .ecsv, .fits, .vot, .parquet or .reg file.", "TABLE")
    ] = None,
    fpr: Annotated[Rates | None, Option("The candidates at this rate instead.", "RATE")] = None,
    all: Annotated[bool, Option("Every scored object instead.")] = False,
    cutouts: Annotated[
        Location | None, Option("Write a FITS and a PNG file for each row.", "DIR")
    ] = None,
    overwrite: Overwrite = False,
    return_rows: bool = True,
) -> Table:
    """Write the candidates as a table, as DS9 regions or as cutouts.

    Returns the catalog, with today's grades. The run's own ranking stays as it is. For a catalog
    that does not fit in memory, `return_rows=False` returns only its `meta`, which counts the
    rows in `meta["ROWS"]`.
    """
    import pyarrow as pa
    from astropy.table import Table

    from lensfinder.reports.exporting import export_pieces
    from lensfinder.storage.catalogs import to_astropy

    pieces: list[Any] = []
    take = pieces.append if return_rows else lambda piece: pieces.append(len(piece))
    meta = export_pieces(run, out, fpr, all, cutouts, overwrite, take)
    if return_rows:
        return to_astropy(pa.concat_tables(pieces), meta)
    return Table(meta=meta | {"ROWS": sum(pieces)})
