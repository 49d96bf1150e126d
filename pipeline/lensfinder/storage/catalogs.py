"""The columns of a catalog, with their units, as Arrow, astropy and CSV."""

import re
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from astropy.table import Column, MaskedColumn, Table

from lensfinder.io.astropy_tables import description_of, unit_of

PREFIX = "LF"
NAME_PREFIX = f"{PREFIX} J"
FIT_COLUMNS: dict[str, tuple[str | None, str]] = {
    "fit_ok": (None, "Lensed light is seen, and the fitted Einstein radius is reliable"),
    "fit_note": (None, "Why the fit is not ok"),
    "fit_theta_e_arcsec": ("arcsec", "Einstein radius of the fitted isothermal ellipsoid"),
    "fit_theta_e_err_arcsec": ("arcsec", "Its one-sigma error, calibrated on simulations"),
    "fit_axis_ratio": (None, "Minor over major axis of the mass"),
    "fit_angle_deg": ("deg", "Major axis of the mass, east of north"),
    "fit_shear": (None, "Strength of the external shear"),
    "fit_shear_angle_deg": ("deg", "Axis along which the shear stretches, east of north"),
    "fit_magnification": (None, "Flux of the arcs over that of the source"),
    "fit_lens_mag": ("mag", "AB magnitude of the lens galaxy's model"),
    "fit_arc_mag": ("mag", "AB magnitude of all lensed images in the model"),
    "fit_band": (None, "The band of the magnitudes and the magnification"),
    "fit_arc_snr": (None, "Signal-to-noise ratio of the lensed images, in all bands"),
    "fit_chi2": (None, "Chi-squared per fitted pixel"),
    "fit_psf": (None, "Origin of the PSF: user, survey, stars, moffat or guessed"),
    "fit_z_lens": (None, "The lens's redshift, as given"),
    "fit_z_source": (None, "The source's redshift, as given"),
    "fit_mass_msun": ("solMass", "Projected mass within the Einstein radius (Planck 2018)"),
    "fit_sigma_v_km_s": ("km/s", "Velocity dispersion of an isothermal sphere of that radius"),
}
CATALOG_COLUMNS: dict[str, tuple[str | None, str]] = {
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
    "known_distance_arcsec": ("arcsec", "Distance to the nearest lens of rank --known"),
    "grade": (None, "Consensus grade: A, B, C, or N for not a lens"),
    "grades": (None, "Each grader's grade"),
    "notes": (None, "Each grader's tags and comment"),
    "p_lens": (None, "Chance that it is a lens, calibrated on the grades"),
    "other_score": (None, "Score of the other classifier, from rank --with"),
    "learned_score": (None, "Under --learn, the score of its place, to which thresholds apply"),
    "kind": (None, "What the committee takes it for, such as lens, lensed_quasar or spiral"),
    "model_fingerprint": (None, "Identifies the weights that gave the score"),
    "merged_into": (None, "Id of the candidate that this detection is a piece of"),
} | FIT_COLUMNS
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def printable(text: str) -> str:
    """`text` in the printable ASCII that FITS allows, with escapes for the rest."""
    return re.sub(r"[^ -~]", lambda found: found[0].encode("unicode_escape").decode(), text)


def without_nulls(table: pa.Table) -> pa.Table:
    columns = []
    for column in table.columns:
        if pa.types.is_floating(column.type):
            column = column.fill_null(np.nan)
        columns.append(column.fill_null("") if pa.types.is_string(column.type) else column)
    return pa.table(columns, schema=table.schema)


def about(field: pa.Field) -> tuple[str | None, str]:
    """The unit and the description of a column: its own, or those of a catalog's."""
    if field.metadata and b"unit" in field.metadata:
        return unit_of(field) or None, description_of(field)
    return CATALOG_COLUMNS.get(field.name, (None, ""))


def own_columns(table: pa.Table) -> list[str]:
    """Those of a catalog's columns that came from the user's."""
    return [name for name in table.column_names if name not in CATALOG_COLUMNS]


def iau_names(ra: Any, dec: Any, prefix: str = PREFIX) -> pa.Array:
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
    return pc.binary_join_element_wise(f"{prefix} J".lstrip(), *parts, "")


def to_astropy(table: pa.Table, meta: dict[str, Any] | None = None) -> Table:
    """`table` with its units and descriptions. Missing integers and truths are masked."""
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        (unit, description), kind = about(field), Column
        if column.null_count and (field.type == pa.bool_() or pa.types.is_integer(field.type)):
            mask, column = (
                column.is_null().to_numpy(),
                column.fill_null(pa.scalar(0).cast(field.type)),
            )
            fill = False if field.type == pa.bool_() else np.iinfo(column.to_numpy().dtype).min
            kind = partial(MaskedColumn, mask=mask, fill_value=fill)
        data = column.to_numpy()
        data = data.astype(str) if data.dtype == object else data.copy()
        columns.append(
            kind(data, field.name, unit=unit, description=description or None, copy=False)
        )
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
