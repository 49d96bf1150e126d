"""Which candidates are the lenses of a mock survey."""

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensfinder.io.files import Folder, Location
from lensfinder.io.tables import read_table
from lensfinder.simulation.mock_survey import LENSES
from lensfinder.storage.catalogs import to_astropy
from lensfinder_core.sim.injection import reach_arcsec
from lensfinder_core.sky import ARCSEC, vectors


def planted(candidates: Table, lenses: Table) -> NDArray[np.intp]:
    """For each candidate, the row of the lens that it or one of its arcs is; -1 for none."""
    if not len(lenses):
        return np.full(len(candidates), -1)
    tree = KDTree(vectors(lenses["ra"], lenses["dec"]))
    apart, nearest = tree.query(vectors(candidates["ra"], candidates["dec"]))
    return np.where(apart <= reach_arcsec(lenses["theta_e_arcsec"])[nearest] * ARCSEC, nearest, -1)


def planted_lenses(survey: Location) -> Table:
    """The lenses of the mock survey in this folder."""
    return to_astropy(read_table(f"{Folder(survey).url}/{LENSES}"))


def lenses_among(candidates: Table, lenses: Table) -> int:
    """How many distinct planted lenses the candidates hold."""
    return len(set(planted(candidates, lenses).tolist()) - {-1})
