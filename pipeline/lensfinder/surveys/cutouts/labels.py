"""What a table says of each cutout: whether it is a lens, and its Einstein radius."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import FILE_NAMES, ID_NAMES, LABEL_NAMES, as_floats, as_labels
from lensfinder.io.files import Location
from lensfinder.io.globbing import base_name
from lensfinder.io.tables import read_column, read_table, texts
from lensfinder.surveys.cutouts.files import CutoutFile
from lensfinder.surveys.cutouts.stacks import open_stack
from lensfinder_core.cutting import Floats

_RADIUS_NAMES = ("theta_e_arcsec", "theta_e", "einstein_radius")


@dataclass(frozen=True)
class Labels:
    """A value for each row, NaN where it is not known. `is_lens` is otherwise 1 or 0."""

    source: str
    is_lens: Floats
    theta_e_arcsec: Floats
    keys: list[str | None] | None = None

    def of(self, names: Sequence[Sequence[str]]) -> Labels:
        """A row for each cutout, which goes by any of its `names`. Without keys, order decides."""
        if self.keys is None:
            return self
        rows = rows_named(self.keys, names, self.source)
        is_lens, radii = (np.append(x, np.nan)[rows] for x in (self.is_lens, self.theta_e_arcsec))
        return Labels(self.source, is_lens, radii)


def read_labels(url: Location) -> Labels:
    """A table with `is_lens`, `theta_e_arcsec` or both. An object with just a radius is a lens."""
    table = read_table(url, expect=_RADIUS_NAMES)
    is_lens = read_column(table, LABEL_NAMES, url, as_labels)
    radii = read_column(table, _RADIUS_NAMES, url, as_floats)
    if is_lens is None and radii is None:
        raise InputError(
            f"{redact(url)}: found the columns {', '.join(table.column_names[:20])}; expected "
            "is_lens, theta_e_arcsec or both."
        )
    radii = np.full(len(table), np.nan) if radii is None else radii
    # Tables mark a missing radius with 0 or -99.
    radii[~(radii > 0) | np.isinf(radii)] = np.nan
    is_lens = np.where(radii > 0, 1.0, np.nan) if is_lens is None else is_lens
    return Labels(redact(url), is_lens, radii, texts(table, FILE_NAMES + ID_NAMES, url))


def names_of(file: CutoutFile) -> list[list[str]]:
    """What a table may call each object of `file`."""
    own = [base_name(image.plane.url) for image in file.tile.images]
    own += [*(name.rpartition(".")[0] for name in own), file.tile.name]
    if file.options is None:
        return [own]
    own = own if file.count == 1 else []
    with open_stack(file.tile.images[0].plane.url, file.options) as stack:
        ids = stack.ids(slice(None))
    if ids is None:
        return [own or [str(index)] for index in range(file.count)]
    return [[id.decode() if isinstance(id, bytes) else str(id), *own] for id in ids.tolist()]


def rows_named(keys: list[str | None], names: Sequence[Sequence[str]], where: str) -> np.ndarray:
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
