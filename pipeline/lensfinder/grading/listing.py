"""Every standing grade of a run, as a table."""

import pyarrow as pa
from astropy.table import Table

from lensfinder.storage.catalogs import to_astropy, without_nulls
from lensfinder.storage.crossmatch import PLACE
from lensfinder.storage.verdicts import Verdicts


def standing_grades(verdicts: Verdicts) -> Table:
    acts = [(key, act) for key, by in verdicts.by_object.items() for act in by.values()]
    acts += [("", act) for act in verdicts.unmatched]
    rows = [
        act.model_dump(mode="json")
        | dict(act.place or {})
        | {"id": key, "graded_id": act.id}
        | {"tags": " ".join(act.tags)}
        for key, act in sorted(acts, key=lambda each: each[1].time.timestamp())
    ]
    texts = dict.fromkeys(
        ["id", "grader", "grade", "time", "graded_id", "tags", "comment"], pa.string()
    )
    return to_astropy(
        without_nulls(pa.Table.from_pylist(rows, pa.schema([*texts.items(), *PLACE])))
    )
