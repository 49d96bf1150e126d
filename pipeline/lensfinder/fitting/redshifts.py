"""The user's redshifts, and the mass and velocity dispersion that they give an Einstein radius."""

import logging
import os
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import as_floats
from lensfinder.io.files import Location
from lensfinder.io.tables import read_column, read_positions
from lensfinder_core.cutting import Floats

NAMES = {
    "z_lens": ("z_lens", "z_l", "z_d", "z_deflector"),
    "z_source": ("z_source", "z_s", "z_src"),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Redshifts:
    """`values` is (row, 2), for the lens and the source."""

    url: str
    table: pa.Table
    values: Floats

    @classmethod
    def read(cls, url: Location) -> Self:
        table = read_positions(url, required=False)
        if (values := redshifts_in(table, url)) is None:
            raise InputError(
                f"{redact(url)}: found the columns {', '.join(table.column_names[:20])}; "
                "expected z_lens and z_source."
            )
        return cls(os.fspath(url), table, values)

    def at(self, rows: np.ndarray) -> Floats:
        """Those of some of its rows, and NaN for -1."""
        if len(rows) and (rows < 0).all():
            log.warning(
                "%s names none of the fitted objects, by position or by id.", redact(self.url)
            )
        return np.asarray(np.vstack([self.values, [np.nan, np.nan]])[rows])


def redshifts_in(table: pa.Table, url: Location) -> Floats | None:
    """None unless it has both columns. Tables mark a missing redshift with 0 or -99."""
    lens, source = (read_column(table, names, url, as_floats) for names in NAMES.values())
    if lens is None or source is None:
        return None
    values = np.column_stack([lens, source])
    return np.where((values > 0) & (values < np.inf), values, np.nan)


def with_masses(columns: pa.Table, redshifts: Floats) -> pa.Table:
    """The columns of `fit`, with those that need redshifts filled in."""
    lens, source = redshifts.T
    mass, dispersion = np.full((2, len(lens)), np.nan)
    if behind := np.count_nonzero(source <= lens):
        log.warning("%d objects have a z_source no greater than z_lens, and so no mass.", behind)
    if (known := source > lens).any():
        from astropy import units as u
        from astropy.constants import G, c
        from astropy.cosmology import Planck18

        angle = (columns["fit_theta_e_arcsec"].to_numpy()[known] * u.arcsec).to_value(u.rad)
        # In a flat universe, D_s / D_ls is a ratio of comoving distances.
        near, far = Planck18.comoving_distance(redshifts[known].T)
        ratio = far / (far - near)
        mass[known] = (angle**2 * c**2 / (4 * G) * near / (1 + lens[known]) * ratio).to_value(
            u.Msun
        )
        dispersion[known] = (c * np.sqrt(angle * ratio / (4 * np.pi))).to_value(u.km / u.s)
    found = {"z_lens": lens, "z_source": source, "mass_msun": mass, "sigma_v_km_s": dispersion}
    for name, values in found.items():
        index = columns.column_names.index(name := f"fit_{name}")
        columns = columns.set_column(index, name, pa.array(values, from_pandas=True))
    return columns
