"""The rows that an export keeps, and how many each step after the scoring left."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import InputError
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import Selection
from lensfinder.storage.verdicts import Verdicts


def chosen_rows(
    first: Selection,
    others: Iterator[Selection],
    verdicts: Verdicts,
    grades: Sequence[str] | None,
    *,
    new_only: bool,
) -> tuple[Iterable[pa.Table], dict[str, int]]:
    """The rows are a list, unless they are every scored object and may not fit in memory."""
    if grades and not verdicts.by_object:
        raise InputError(
            "--grade chooses by grades, and this run has none. Run `lensfinder grade`."
        )
    if new_only and not first.ranking.known_listed:
        raise InputError(
            "--new-only leaves out known lenses, and this run has no list of them. "
            "Give one with `lensfinder rank --known FILE`."
        )
    parts = (selection.rows for selection in itertools.chain([first], others))
    everything = "merged_into" in first.rows.column_names
    if everything and not (grades or new_only):
        return parts, {}
    left, kept = {} if everything else _left_by_ranking(first), []
    graded = [key for key in verdicts.by_object if verdicts.consensus(key) in (grades or ())]
    counts = [0, 0]
    for rows in parts:
        rows = rows.filter(id_positions(rows["id"], graded).is_valid()) if grades else rows
        kept.append(rows.filter(rows["known"].is_null()) if new_only else rows)
        counts = [counts[0] + len(rows), counts[1] + len(kept[-1])]
    left |= {f"not graded {' or '.join(grades)}": counts[0]} if grades else {}
    return kept, left | ({"known lens": counts[1]} if new_only else {})


def _left_by_ranking(selection: Selection) -> dict[str, int]:
    ranking, rows = selection.ranking, selection.rows
    listed = pc.is_in(selection.pieces["merged_into"], rows["id"].cast(pa.string()))
    pieces = len(selection.pieces.filter(listed))
    left = {"piece of a candidate": ranking.scored - pieces} if pieces else {}
    point = next(iter(ranking.thresholds), None)
    if not point or point.top or len(rows) > ranking.candidates:
        return left | {f"not among the best {len(rows)}": len(rows)}
    return left | {f"score < {point.printed} (false-positive rate {point.rate:g})": len(rows)}
