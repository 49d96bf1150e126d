"""The `export` verb: a run's catalog in any table format, and its cutouts."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.execution.radii import fill_radii, stored_radii, unit_radii
from lensfinder.faults import storage_faults
from lensfinder.selection.ordering import COLUMNS, no_objects
from lensfinder.selection.selecting import select, select_all
from lensfinder.storage.catalogs import catalog, provenance, to_astropy
from lensfinder.storage.files import Folder, Location, absolute
from lensfinder.storage.formats import check_extension, write_pieces, write_table
from lensfinder.storage.lock import locked
from lensfinder.storage.rankings import (
    CANDIDATES,
    RankSettings,
    Selection,
    read_selection,
    stored_ranking,
)
from lensfinder.storage.run import Run

if TYPE_CHECKING:
    from astropy.table import Table

Rates = float | str | Sequence[float | str] | None
RUN_OWNS = (CANDIDATES, "units/", "ranking/", "completeness/", "grades/")


def export(
    run: Run | Location,
    *,
    out: Location | None = None,
    fpr: Rates = None,
    all: bool = False,
    cutouts: Location | None = None,
) -> Table:
    """Return a catalog with today's grades, and write it to `out` in the format of its extension.

    It holds the run's candidates, or those at the rate `fpr`, or `all` scored objects. The run's
    own ranking stays as it is. `cutouts` is a folder for a FITS and a PNG file of each row.
    """
    with storage_faults():
        meta, pieces = _catalog(run, out, fpr, all, cutouts)
        table = pa.concat_tables(pieces)
        if out is not None:
            write_table(out, table, meta)
        return to_astropy(table, meta)


@storage_faults()
def export_files(
    run: Location, *, out: Location | None, fpr: Rates, all: bool, cutouts: Location | None
) -> tuple[int, dict[str, Any]]:
    """`export` for a table too long to return. Gives the number of rows and their provenance."""
    meta, pieces = _catalog(run, out, fpr, all, cutouts)
    return sum(map(len, pieces)) if out is None else write_pieces(out, pieces, meta), meta


def _catalog(
    run: Run | Location, out: Location | None, fpr: Rates, all: bool, cutouts: Location | None
) -> tuple[dict[str, Any], Iterator[pa.Table]]:
    """The provenance and the catalog in pieces. Each piece's cutouts are written as it is taken."""
    rates = RankSettings.checked(fpr=fpr).fpr
    if rates and all:
        raise InputError("--fpr and --all choose different rows. Give one of them.")
    opened = Run.open(run)
    if out is not None:
        check_extension(out, regions=True)
        _refuse_to_replace(opened, out)
    selections = _selections(opened, rates, everything=all)
    first = next(selections)

    def piece(selection: Selection) -> pa.Table:
        table = catalog(opened, selection.rows)
        if cutouts is not None:
            from lensfinder.reports.cutouts import write_cutouts

            write_cutouts(opened, selection.rows, table, Folder(cutouts))
        return table

    return provenance(opened, first), map(piece, itertools.chain([first], selections))


def _selections(
    run: Run, rates: tuple[float, ...] | None, *, everything: bool
) -> Iterator[Selection]:
    """The run's own rows, or others by the null of its ranking."""
    ranking = stored_ranking(run)
    settings = ranking.settings if ranking else RankSettings()
    if everything:
        return select_all(run, settings, _scored_with_radii(run), like=ranking)
    if not rates:
        return iter([read_selection(run)])
    simulated = ranking is not None and ranking.null.kind == "simulated"
    null = "simulated" if simulated else settings.null
    settings = settings.model_copy(update={"fpr": rates, "top": None, "null": null})
    selection = select(run, settings, like=ranking)
    with locked(run.folder):
        return iter([Selection(selection.ranking, fill_radii(run, selection.rows))])


def _scored_with_radii(run: Run) -> Iterator[pa.Table]:
    """One table at least, so that a run in which nothing was scored has columns too."""
    objects = None
    for objects in run.scored(COLUMNS):
        yield unit_radii(run, objects)
    if objects is None:
        yield stored_radii(run, no_objects())


def _refuse_to_replace(run: Run, out: Location) -> None:
    target = absolute(out)
    if target.startswith(tuple(f"{run.folder.url}/{name}" for name in RUN_OWNS)):
        raise InputError(f"{redact(out)} is one of the run's own files. Choose another --out.")
    ranking = stored_ranking(run)
    inputs = [run.record.settings, ranking.settings.model_dump() if ranking else None]
    inputs += [tile.layout for tile in run.tile_records()]
    if json.dumps(redact(target)) in json.dumps(inputs):
        raise InputError(f"{redact(out)} is an input of this run. Choose another --out.")
