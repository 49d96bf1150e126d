"""The candidate catalog: its columns, its provenance and its place in a run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lensfinder.errors import redact
from lensfinder.storage.files import checksum, to_parquet
from lensfinder.storage.rankings import (
    CANDIDATES,
    KNOWN,
    PIECES,
    ROWS,
    THRESHOLDS,
    KnownFate,
    Selection,
    read_selection,
)
from lensfinder.storage.run_outputs import run_outputs
from lensfinder.storage.verdicts import Verdicts

if TYPE_CHECKING:
    from astropy.table import Table

    from lensfinder.storage.run import Run

NAME_PREFIX = "LF J"
COLUMNS: dict[str, tuple[str | None, str]] = {
    "id": (None, "Identifier, from the input catalog or from the position"),
    "ra": ("deg", "Right ascension (ICRS)"),
    "dec": ("deg", "Declination (ICRS)"),
    "rank": (None, "Place in this table by score; 1 is the best"),
    "score": (None, "Mean logit of the committee; higher is more lens-like"),
    "probability": (None, "Mean of the members' probabilities; not a purity"),
    "score_spread": (None, "Standard deviation of the members' logits"),
    "fpr": (None, "Share of the null that scores as high; never under 3/N"),
    "null": (None, "The sample of non-lenses behind fpr"),
    "theta_e_arcsec": ("arcsec", "Einstein radius, if the object is a lens"),
    "theta_e_err_arcsec": ("arcsec", "One-sigma error of the Einstein radius"),
    "tile": (None, "The tile that the stamp was cut from"),
    "flags": (None, "Sum of flag bits; see lensfinder.flags"),
    "name": (None, "IAU-style name, from the truncated position"),
    "x": ("pix", "Column in the tile, counted from 0"),
    "y": ("pix", "Row in the tile, counted from 0"),
    "mag": ("mag", "Magnitude at detection, where the zero point is known"),
    "bands": (None, "The bands that were scored, by the survey's names for them"),
    "known": (None, "Name of the matching known lens"),
    "grade": (None, "Consensus grade: A, B, C, or N for not a lens"),
    "grades": (None, "Each grader's grade"),
    "model_fingerprint": (None, "Identifies the weights that gave the score"),
    "merged_into": (None, "Id of the candidate that this detection is a piece of"),
}
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def catalog(run: Run, rows: pa.Table, verdicts: Verdicts) -> pa.Table:
    """The public columns of ranked `rows`. Missing is NaN or empty text."""
    weights = pa.repeat(run.record.model.fingerprint, len(rows))
    rows = verdicts.added_to(rows).append_column("model_fingerprint", weights)
    rows = rows.append_column("name", iau_names(rows["ra"].to_numpy(), rows["dec"].to_numpy()))
    return without_nulls(rows.select([name for name in COLUMNS if name in rows.column_names]))


def without_nulls(table: pa.Table) -> pa.Table:
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type):
            column = column.fill_null(np.nan)
        columns[name] = column.fill_null("") if pa.types.is_string(column.type) else column
    return pa.table(columns)


def iau_names(ra: Any, dec: Any) -> pa.Array:
    """`LF JHHMMSS.ss+DDMMSS.s`, truncated and not rounded, as the IAU asks; null without a WCS."""
    unplaced = np.isnan(ra + dec)

    def sexagesimal(seconds: Any, decimals: int) -> list[Any]:
        # The nudge keeps an exact 12.5 s from being stored as 12.4999 and truncated to 12.49.
        ticks = (np.nan_to_num(seconds) * 10**decimals + 1e-6).astype(np.int64)
        whole, fraction = np.divmod(ticks, 10**decimals)
        digits = whole // 3600 % 360 * 10_000 + whole // 60 % 60 * 100 + whole % 60
        first, last = (pa.array(n, mask=unplaced).cast(pa.string()) for n in (digits, fraction))
        return [pc.utf8_lpad(first, 6, "0"), ".", pc.utf8_lpad(last, decimals, "0")]

    sign = pc.if_else(pa.array(dec < 0), "-", "+")
    parts = [*sexagesimal(ra % 360 * 240, 2), sign, *sexagesimal(np.abs(dec) * 3600, 1)]
    return pc.binary_join_element_wise(NAME_PREFIX, *parts, "")


def provenance(run: Run, selection: Selection) -> dict[str, Any]:
    """What made a catalog, under keys short enough for a FITS header."""
    ranking, model = selection.ranking, run.record.model
    meta = {
        "CREATOR": "lensfinder",
        "MODEL": redact(model.manifest.name),
        "MODELSUM": model.fingerprint,
        "BANDS": ",".join(run.record.bands),
        "NULL": ranking.null.label,
        "NULLSIZE": ranking.null.size,
        "NSCORED": ranking.scored,
        "AREADEG2": ranking.area_deg2,
        "VERSIONS": ", ".join(f"{name} {version}" for name, version in run.record.versions.items()),
    }
    all_pass = ranking.candidates or not len(selection.rows)
    if ranking.thresholds and all_pass and "merged_into" not in selection.rows.column_names:
        cut = ranking.thresholds[0]
        meta |= {"FPR": cut.rate, "FPR_LOW": cut.rate_low, "FPR_HIGH": cut.rate_high}
        meta |= {"THRESH": cut.threshold} | ({"TOP": cut.top} if cut.top else {})
    return meta


def to_astropy(table: pa.Table, meta: dict[str, Any] | None = None) -> Table:
    """`table` with the units and descriptions of whichever catalog columns it has."""
    from astropy.table import Column, Table

    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        unit, description = COLUMNS.get(name, (None, None))
        data = column.to_numpy()
        data = data.astype(str) if data.dtype == object else data.copy()
        columns.append(Column(data, name, unit=unit, description=description, copy=False))
    return Table(columns, meta=meta, copy=False)


def to_csv(table: pa.Table) -> bytes:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    for index, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            risky = pc.and_not(
                pc.match_substring_regex(column, _FORMULA),
                pc.match_substring_regex(column, _NUMBER),
            )
            safe = pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
            safe = pc.if_else(pc.equal(safe, ""), None, safe)
            table = table.set_column(index, table.column_names[index], safe)
    sink = pa.BufferOutputStream()
    sink.write(",".join(table.column_names).encode() + b"\n")
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    return bytes(sink.getvalue())


def write_selection(
    run: Run, selection: Selection, verdicts: Verdicts, *, overwrite: bool = False
) -> Table:
    """Make `selection` the run's ranking, and return its catalog."""
    folder, ranking = run.folder, selection.ranking
    table = catalog(run, selection.rows, verdicts.with_systems(selection.pieces))
    outputs, files = run_outputs(folder, overwrite), {CANDIDATES: to_csv(table)}
    outputs.check([CANDIDATES, KNOWN])
    if ranking.known_listed:
        fates = {key: [getattr(k, key) for k in ranking.known] for key in KnownFate.model_fields}
        files[KNOWN] = to_csv(pa.table(fates))
    else:
        outputs.remove(KNOWN)
    for name, data in files.items():
        outputs.write(name, data)
    for name, rows in {ROWS: selection.rows, PIECES: selection.pieces}.items():
        files[name] = to_parquet(rows)
        folder.write(name, files[name])
    checksums = {name: checksum(data) for name, data in files.items()}
    ranking = ranking.model_copy(update={"checksums": checksums})
    folder.write(THRESHOLDS, ranking.model_dump_json(indent=1) + "\n")
    return to_astropy(table, provenance(run, selection))


def read_candidates(run: Run) -> Table:
    """The catalog of the run's ranking, with today's grades."""
    selection = read_selection(run)
    verdicts = Verdicts.read(run).with_systems(selection.pieces)
    return to_astropy(catalog(run, selection.rows, verdicts), provenance(run, selection))
