"""`rank --with`: another classifier's scores, joined to a run's objects. They decide nothing."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.errors import InputError, redact
from lensfinder.io import columns
from lensfinder.io.files import from_parquet, resolve, to_parquet
from lensfinder.io.tables import read_column, read_positions, texts
from lensfinder.selection.user_tables import locate
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import stored_ranking
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.sky import separation_deg

OTHER = "other_score"
JOINED = "ranking/other_scores.parquet"
_SCORE_NAMES = ("score", "p_lens", "lens_pred", "probability", "prob", "prediction", "pred")
# Zoobot names each object in `id_str`, often by the path of its picture.
_KEY_NAMES = ("id_str", "file_loc", *columns.FILE_NAMES)
_PICTURE = r"^(?:.*[/\\])?(.+)\.(?i:png|jpe?g|fits?)$"

log = logging.getLogger(__name__)


def join_scores(run: RunFolder, settings: RankSettings) -> None:
    """Store `id`, both scores and the position of each object that both classifiers scored."""
    if not (url := settings.with_):
        if settings.with_column:
            raise InputError("--with-column names a column of the table of --with. Give that too.")
        run.folder.remove(JOINED)
        return
    table = _copy_if_gone(run, settings, url) or _read(url, settings.with_column)
    found = locate(run, table, settings.match_arcsec).append_column(OTHER, table[OTHER])
    apart = np.zeros(len(table))
    if "ra" in table.column_names:
        apart = separation_deg(table["ra"], table["dec"], found["ra"], found["dec"])
    found = found.append_column("apart", pa.array(np.nan_to_num(apart)))
    found = found.filter(found["score"].is_valid())
    if not len(found):
        raise InputError(
            f"{redact(url)}: none of its {len(table):,} scores is of an object that this run "
            "scored. Give ra and dec, or the run's own ids."
        )
    found = found.sort_by([("apart", "ascending"), (OTHER, "descending")])
    found = found.take(pc.index_in(pc.unique(found["id"]), found["id"]))
    log.info("%s: %d of %d scores are joined.", redact(url), len(found), len(table))
    run.folder.write(JOINED, to_parquet(found.select(["id", "ra", "dec", "score", OTHER])))


def joined_scores(run: RunFolder) -> pa.Table | None:
    data = run.folder.read_if_present(JOINED)
    return None if data is None else from_parquet(data)


def with_other_scores(run: RunFolder, rows: pa.Table) -> pa.Table:
    if (joined := joined_scores(run)) is None:
        return rows
    where = id_positions(rows["id"], joined["id"].combine_chunks())
    return rows.append_column(OTHER, joined[OTHER].take(where))


def _copy_if_gone(run: RunFolder, settings: RankSettings, url: str) -> pa.Table | None:
    """A run may have been taken to where the table that it remembers is not."""
    (fs, path), earlier = resolve(url), stored_ranking(run)
    asked = settings.stored().with_, settings.with_column
    if (
        fs.exists(path)
        or not earlier
        or (earlier.settings.with_, earlier.settings.with_column) != asked
    ):
        return None
    log.info("%s is gone, so the run's copy of its scores is used.", redact(url))
    return joined_scores(run)


def _read(url: str, column: str | None) -> pa.Table:
    """The rows that have a score, with what identifies them."""
    table = read_positions(url, required=False)
    keys = {name: table[name] for name in ("id", "ra", "dec") if name in table.column_names}
    if (names := texts(table, _KEY_NAMES, url)) is not None and (
        "id" not in keys or columns.find_column(table.column_names, _KEY_NAMES[:1])
    ):
        keys["id"] = pc.replace_substring_regex(pa.array(names, pa.string()), _PICTURE, r"\1")
    if not keys:
        raise InputError(f"{redact(url)} has no column id, id_str, or ra and dec. Add one.")
    numbers = [f.name for f in table.schema if pa.types.is_floating(f.type)]
    numbers = [
        n for n in numbers if not columns.find_column([n], columns.RA_NAMES + columns.DEC_NAMES)
    ]
    wanted = [column] if column else [*_SCORE_NAMES, *numbers * (len(numbers) == 1)]
    if (scores := read_column(table, wanted, url, columns.as_floats)) is None:
        raise InputError(
            f"{redact(url)} has no column {column or 'score'!r}. Name the one that is higher for "
            f"lenses with --with-column. It has {', '.join(table.column_names)[:400]}."
        )
    return pa.table(keys | {OTHER: scores}).filter(np.isfinite(scores))
