"""Find the scored objects that the rows of a user's table refer to."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.storage.catalogs import NAME_PREFIX, iau_names
from lensfinder.storage.crossmatch import MATCH, MATCH_ARCSEC, id_positions, nearest_objects
from lensfinder.storage.run import Run


def locate(run: Run, table: pa.Table, match_arcsec: float = MATCH_ARCSEC) -> pa.Table:
    """For each row, the `MATCH` columns of its object; the score is null if there is none.

    A position decides wherever there is one: the table may use ids of its own, or a spreadsheet
    may have rounded them. Other rows go by their id or name.
    """
    absent = pa.nulls(len(table), pa.float64())
    columns = {n: table[n] if n in table.column_names else absent for n in ("id", "ra", "dec")}
    placed = np.isfinite(columns["ra"].to_numpy(zero_copy_only=False))
    rows = pa.table(columns)
    by_place = nearest_objects(run, rows.filter(placed), match_arcsec).select(MATCH.names)
    by_id = _named(run, rows["id"].filter(~placed).cast(pa.string()))
    order = np.argsort(np.argsort(~placed, kind="stable"))
    return pa.concat_tables([by_place, by_id]).take(order)


def _named(run: Run, keys: pa.ChunkedArray) -> pa.Table:
    # The apostrophe is what keeps an exported id from being run as a formula.
    spellings = [keys, pc.replace_substring_regex(keys, "^'", "")]
    wanted = sorted({key for each in spellings for key in each.drop_null().to_pylist()})
    by_name = any(key.startswith(NAME_PREFIX) for key in wanted)
    found, labels = [MATCH.empty_table()], [pa.array([], pa.string())]
    for objects in run.scored(MATCH.names) if wanted else ():
        names = [iau_names(objects["ra"].to_numpy(), objects["dec"].to_numpy())] if by_name else []
        for label in (objects["id"].combine_chunks().cast(pa.string()), *names):
            hit = id_positions(label, wanted).is_valid()
            found.append(objects.filter(hit).cast(MATCH))
            labels.append(label.filter(hit))
    rows = (pc.index_in(each, pa.concat_arrays(labels)) for each in spellings)
    return pa.concat_tables(found).take(pc.coalesce(*rows))
