"""From rows of a catalog, as users hold them, back to the run's own rows."""

import itertools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import InputError
from lensfinder.io.astropy_tables import as_arrow
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import current_ranking, read_selection
from lensfinder.storage.run_folder import RunFolder


def own_rows(run: RunFolder, rows: Any, columns: Sequence[str]) -> pa.Table:
    """These `columns` of the scored objects that the table `rows` names by `id`, in its order."""
    table = as_arrow(rows, "rows")
    if {*columns} <= {*table.column_names}:
        return table.select(columns)
    if "id" not in table.column_names:
        raise InputError("The rows need their column `id`, as `run.candidates()` gives it.")
    ids, read = table["id"].cast(pa.string()), [*dict.fromkeys(["id", *columns])]
    wanted, found = pc.unique(ids), []
    # The candidates come first, which spares a pass over a large run.
    ranked = [read_selection(run).rows.select(read)] if current_ranking(run) else []
    for objects in itertools.chain(ranked, run.scored(read)):
        found.append(objects.filter(id_positions(objects["id"], wanted).is_valid()))
        wanted = wanted.filter(pc.invert(pc.is_in(wanted, found[-1]["id"].cast(pa.string()))))
        if not len(wanted):
            known = pa.concat_tables(found, promote_options="permissive")
            return known.take(pc.index_in(ids, known["id"].cast(pa.string()))).select(columns)
    raise InputError(f"{run.folder} has scored no object with the id {next(iter(wanted), '')}.")
