"""Build a unit's tables, with a row for every object, from results for those that were cut."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensfinder.bundles.scorer import Scorer
from lensfinder.flags import Flag
from lensfinder.io.files import Folder
from lensfinder.surveys.areas.cuts import AreaCuts
from lensfinder.surveys.measuring import QUALITY_SCHEMA
from lensfinder.surveys.objects import first_reasons
from lensfinder_core.sky import ARCSEC, positions, vectors

TRAINED_ON_ARCSEC = 1.0


def rows_to_cut(objects: pa.Table) -> NDArray[np.int64]:
    """The rows that have a stamp, or are to get one."""
    if "valid_fraction" in objects.column_names:
        return np.flatnonzero(objects["valid_fraction"].is_valid().to_numpy())
    return np.flatnonzero(objects["dropped"].is_null().to_numpy())


def with_area_cuts(found: pa.Table, areas: AreaCuts, run: Folder) -> pa.Table:
    """These come before the other cuts, whose counts are then those of the area searched."""
    if not areas:
        return found
    reasons = areas.reasons(run, ra=found["ra"].to_numpy(), dec=found["dec"].to_numpy())
    dropped = pc.coalesce(first_reasons(reasons), found["dropped"])
    return found.set_column(found.column_names.index("dropped"), "dropped", dropped)


def with_quality(found: pa.Table, parts: list[pa.Table]) -> pa.Table:
    """The objects, with what cutting showed about them."""
    measured = pa.concat_tables([QUALITY_SCHEMA.empty_table(), *parts])
    quality = spread(measured, rows_to_cut(found), len(found))
    columns = {name: table[name] for table in (found, quality) for name in table.column_names}
    columns["flags"] = pc.bit_wise_or(found["flags"], quality["flags"].fill_null(0))
    columns["dropped"] = pc.coalesce(found["dropped"], quality["dropped"])
    return pa.table(columns)


def score_table(objects: pa.Table, scored: pa.Table, model: Scorer) -> pa.Table:
    """Scores, empty for dropped objects, and the objects' flags with those that the model adds."""
    rows = rows_to_cut(objects)
    kept = objects["dropped"].is_null().to_numpy()[rows]
    scores = spread(scored.filter(kept), rows[kept], len(objects))
    flags = objects["flags"].to_numpy() | scores["flags"].fill_null(0).to_numpy()
    if len(trained_on := model.bundle.trained_on()):
        from scipy.spatial import KDTree

        here = np.nan_to_num(positions(objects))
        apart, _ = KDTree(vectors(*trained_on.T)).query(here)
        flags[apart <= TRAINED_ON_ARCSEC * ARCSEC] |= Flag.TRAINED_ON.value
    return scores.drop_columns("flags").append_column("flags", pa.array(flags))


def spread(table: pa.Table, rows: NDArray[np.int64], count: int) -> pa.Table:
    """A table of `count` rows with `table` at `rows` and empty values elsewhere."""
    index = np.full(count, -1)
    index[rows] = np.arange(len(rows))
    return table.take(pa.array(index, mask=index < 0))
