"""What was really planted in the demo's mock survey."""

import numpy as np
import pyarrow as pa
from astropy.table import Table
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensfinder.io.tables import read_table
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.merging import reach_arcsec
from lensfinder_core.sky import ARCSEC, vectors

SURVEY = "survey"


def is_demo(run: RunFolder) -> bool:
    """By the input's last folders, so that a demo that was moved still counts."""
    inputs = run.record.settings.get("inputs", ())
    own = all(str(url).endswith(f"/{SURVEY}/tiles") for url in inputs)
    return own and run.folder.exists(f"{SURVEY}/simulation.json")


def planted(candidates: Table | pa.Table, lenses: Table | pa.Table) -> NDArray[np.intp]:
    """For each candidate, the row of the lens that it or one of its arcs is; -1 for none."""
    if not len(lenses):
        return np.full(len(candidates), -1)
    tree = KDTree(vectors(lenses["ra"], lenses["dec"]))
    apart, nearest = tree.query(vectors(candidates["ra"], candidates["dec"]))
    return np.where(apart <= reach_arcsec(lenses["theta_e_arcsec"])[nearest] * ARCSEC, nearest, -1)


def demo_truth(run: RunFolder, rows: pa.Table) -> tuple[int, NDArray[np.intp]] | None:
    """The number of planted lenses, and which one each of `rows` is. None for any other run."""
    if not is_demo(run) or not run.folder.exists(name := f"{SURVEY}/lenses.csv"):
        return None
    lenses = read_table(f"{run.folder.url}/{name}")
    return len(lenses), planted(rows, lenses)
