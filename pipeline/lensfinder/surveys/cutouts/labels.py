"""What a table says of each cutout: whether it is a lens, and its Einstein radius."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import ID_NAMES, as_floats, as_text, find_column
from lensfinder.io.globbing import base_name
from lensfinder.io.tables import read_table
from lensfinder.storage.files import Location
from lensfinder_core.cutting import Floats

_FILE_NAMES = ("file", "filename", "path")
_CLASS_NAMES = ("is_lens", "label", "lens")
_RADIUS_NAMES = ("theta_e_arcsec", "theta_e", "einstein_radius")
_CLASSES = {None: np.nan} | dict.fromkeys(("1", "1.0", "true", "yes"), 1.0)
_CLASSES |= dict.fromkeys(("0", "0.0", "false", "no"), 0.0)


@dataclass(frozen=True)
class Labels:
    """A value for each row, NaN where it is not known. `is_lens` is otherwise 1 or 0."""

    source: str
    is_lens: Floats
    theta_e_arcsec: Floats
    keys: list[str | None] | None = None

    def of(self, names: Sequence[Sequence[str]]) -> "Labels":
        """A row for each cutout, which goes by any of its `names`. Without keys, order decides."""
        if self.keys is None:
            return self
        rows = _rows(self.keys, names, self.source)
        is_lens, radii = (np.append(x, np.nan)[rows] for x in (self.is_lens, self.theta_e_arcsec))
        return Labels(self.source, is_lens, radii)


def read_labels(url: Location) -> Labels:
    """A table with `is_lens`, `theta_e_arcsec` or both. An object with just a radius is a lens."""
    table, where = read_table(url, expect=_CLASS_NAMES + _RADIUS_NAMES), redact(url)
    classes, radii, key = (
        find_column(table.column_names, options, where)
        for options in (_CLASS_NAMES, _RADIUS_NAMES, _FILE_NAMES + ID_NAMES)
    )
    if classes is None and radii is None:
        raise InputError(
            f"{where}: found the columns {', '.join(table.column_names[:20])}; expected is_lens, "
            "theta_e_arcsec or both."
        )
    radius = np.full(len(table), np.nan)
    if radii is not None:
        radius = as_floats(table[radii].combine_chunks(), f"{where}: the column {radii!r}")
        # Tables mark a missing radius with 0 or -99.
        radius[~(radius > 0) | np.isinf(radius)] = np.nan
    is_lens = np.where(radius > 0, 1.0, np.nan)
    if classes is not None:
        is_lens = _classes(_texts(table, classes), f"{where}: the column {classes!r}")
    return Labels(where, is_lens, radius, None if key is None else _texts(table, key))


def _texts(table: pa.Table, name: str) -> list[str | None]:
    return list(as_text(table[name].combine_chunks()).to_pylist())


def _classes(cells: list[str | None], where: str) -> Floats:
    try:
        return np.array([_CLASSES[cell and cell.lower()] for cell in cells], np.float64)
    except KeyError as error:
        raise InputError(f"{where} holds {error}; expected 1 or 0, or true or false.") from error


def _rows(keys: list[str | None], names: Sequence[Sequence[str]], where: str) -> np.ndarray:
    """Each cutout's row, or -1 if it has none."""
    short = [key and base_name(key) for key in keys]
    index, counts = {key: row for row, key in enumerate(short)}, Counter(short)
    matches = [next((name for name in own if name in index), None) for own in names]
    used = Counter(match for match in matches if match is not None)
    if not used:
        raise InputError(
            f"{where} names none of the cutouts: it has {keys[:1]}, and the first cutout goes by "
            f"{list(dict.fromkeys(names[0]))}."
        )
    for name, uses in used.items():
        if uses > 1 or counts[name] > 1:
            raise InputError(
                f"{where}: {name!r} names {counts[name]} row(s) and {uses} cutout(s); "
                "expected one of each."
            )
    return np.array([-1 if match is None else index[match] for match in matches])
