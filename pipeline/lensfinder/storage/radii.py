"""The Einstein radii that a run holds, and how far they let each object reach."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensfinder.bundles.scorer import RADIUS_SCHEMA, no_radii, with_radii
from lensfinder.flags import Flag
from lensfinder.storage.fetching import sources
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import UnitFolder
from lensfinder_core.merging import reach_arcsec

STAMP_COLUMNS = ["unit", "row", "flags"]
Radii = Callable[[RunFolder, pa.Table], pa.Table]
"""Adds the radius columns to objects: those that are stored, or all by measuring the rest."""
_STORED = RADIUS_SCHEMA.append(pa.field("row", pa.int64()))


def stored_radii(run: RunFolder, objects: pa.Table) -> pa.Table:
    """`objects` with the radius columns, which are empty where nothing has been measured."""
    units = ((source.unit, where) for source, where in sources(run, objects))
    return _with_stored(run, objects, units)


def unit_radii(run: RunFolder, objects: pa.Table) -> pa.Table:
    """`stored_radii` for objects of one unit, without a pass over the tiles."""
    unit = run.unit(objects["unit"][0].as_py())
    return _with_stored(run, objects, [(unit, np.arange(len(objects)))])


def _with_stored(
    run: RunFolder, objects: pa.Table, units: Iterable[tuple[UnitFolder, NDArray[np.int64]]]
) -> pa.Table:
    rows = objects["row"].to_numpy()
    parts, index, offset = [no_radii(1)], np.zeros(len(objects), np.int64), 1
    for unit, where in units:
        stored = unit_table(run, unit)
        found = pc.index_in(pa.array(rows[where]), stored["row"]).fill_null(-offset)
        index[where] = found.to_numpy() + offset
        parts.append(stored.drop_columns("row"))
        offset += len(stored)
    return with_radii(objects, pa.concat_tables(parts).take(index))


def unit_table(run: RunFolder, unit: UnitFolder) -> pa.Table:
    return read_radii(unit, run.record.model.manifest.fingerprint("regressors"))


def read_radii(unit: UnitFolder, regressors: str) -> pa.Table:
    receipt = unit.required_receipt()
    sound = unit.is_sound(receipt, "radii", regressors)
    # Version 0.1.0 stored no kinds.
    parts = [_STORED.empty_table(), *([unit.read_table(receipt, "radii")] if sound else [])]
    return pa.concat_tables(parts, promote_options="default")


def reaches(run: RunFolder, objects: pa.Table, radii: Radii = stored_radii) -> NDArray[np.float64]:
    """The reach of each of `objects` in arcsec. Only a ring that is seen widens it."""
    if not len(objects):
        return np.empty(0)
    measured = radii(run, objects.select(STAMP_COLUMNS))
    seen = measured["flags"].to_numpy() & Flag.NO_RING == 0
    return reach_arcsec(np.where(seen, measured["theta_e_arcsec"].to_numpy(), np.nan))
