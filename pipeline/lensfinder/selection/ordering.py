"""The best rows of a run in one fixed order."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.storage.run_folder import COLUMN_TYPES, RunFolder

RANKED_COLUMNS = [
    *("id", "ra", "dec", "score", "probability", "score_spread", "members"),
    *("x", "y", "flux", "mag", "flags", "tile", "bands", "unit", "row"),
]
# Ties fall by id and place, never by the order in which units were read.
ORDER = [("score", "descending"), *((name, "ascending") for name in ("id", "tile", "x", "y"))]
PARTS_HELD = 256
SORTED_ROWS = 250_000
_SAMPLED = 500


def best_objects(run: RunFolder, *, limit: int) -> pa.Table:
    """The best `limit` of the scored objects, best first."""
    held: list[pa.Table] = []
    fresh: list[pa.Table] = []
    count, at_least = 0, -np.inf
    for objects in run.scored(RANKED_COLUMNS):
        fresh.append(objects.filter(objects["score"].to_numpy() >= np.float32(at_least)))
        count += len(fresh[-1])
        if count > 2 * limit:
            held, fresh, count = [_best(held + fresh, limit)], [], limit
            at_least = held[0]["score"][-1].as_py()
        elif len(fresh) == PARTS_HELD:
            held, fresh = [*held, pa.concat_tables(fresh).combine_chunks()], []
    return _best(held + fresh, limit)


def no_objects() -> pa.Table:
    return pa.schema([(c, COLUMN_TYPES.get(c, pa.int64())) for c in RANKED_COLUMNS]).empty_table()


def in_order(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The rows of `parts`, best first, in pieces. Memory holds a piece, and the disk the rest."""
    with tempfile.TemporaryDirectory() as folder:
        paths: list[str] = []
        samples = []
        for piece in _gathered(parts):
            paths.append(f"{folder}/{len(paths)}.arrow")
            samples.append(piece["score"].to_numpy()[::_SAMPLED].copy())
            with pa.ipc.new_file(paths[-1], piece.schema) as file:
                file.write_table(piece)
        step = max(SORTED_ROWS // _SAMPLED, 1)
        floors = np.unique(np.sort(np.concatenate(samples))[step::step])[::-1]
        taken = dict.fromkeys(paths, 0)
        for floor in (*floors, -np.inf):
            slices = [_down_to(floor, path, taken) for path in paths]
            yield _best(slices, None)


def _gathered(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, count = [], 0
    for part in parts:
        held.append(part)
        if (count := count + len(part)) >= SORTED_ROWS:
            yield _best(held, None).combine_chunks()
            held, count = [], 0
    if held:
        yield _best(held, None).combine_chunks()


def _down_to(floor: float, path: str, taken: dict[str, int]) -> pa.Table:
    """The rows of a sorted file that reach `floor` and have not been taken yet."""
    with pa.memory_map(path) as file:
        rest = pa.ipc.open_file(file).read_all().slice(taken[path])
    count = len(rest) - int(np.searchsorted(rest["score"].to_numpy()[::-1], floor))
    taken[path] += count
    # A copy, so that only one file at a time stays mapped.
    return rest.take(np.arange(count))


def _best(parts: list[pa.Table], limit: int | None) -> pa.Table:
    if not parts:
        return no_objects()
    table = pa.concat_tables(parts)
    return table.take(pc.sort_indices(table, sort_keys=ORDER)[:limit])
