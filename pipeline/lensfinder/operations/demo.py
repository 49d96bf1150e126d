"""The `demo` verb: a small mock survey, searched."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from lensfinder.errors import InputError
from lensfinder.io.files import Folder, Location
from lensfinder.operations.search import search
from lensfinder.operations.simulate import simulate
from lensfinder.run import Run
from lensfinder.storage.records import RUN_RECORD
from lensfinder.storage.run_outputs import check_search_folder
from lensfinder_core.sim.injection import reach_arcsec
from lensfinder_core.sky import ARCSEC, vectors

if TYPE_CHECKING:
    from astropy.table import Table
    from numpy.typing import NDArray

SURVEY = "survey"
LENS_FRACTION = 0.04
# Four such tiles hold the 3,000 objects that a survey rate of 1e-3 needs.
TILE_PX = 1750

log = logging.getLogger(__name__)


def demo(
    out: Location,
    *,
    seed: int = 0,
    tiles: int = 4,
    model: Location | None = None,
    overwrite: bool = False,
) -> Run:
    """Simulate a survey into `out/survey` and search it, making `out` a run."""
    folder = Folder(out)
    check_search_folder(folder, (), ranks=True, overwrite=overwrite)
    if folder.exists(RUN_RECORD) and not (overwrite or _is_demo(Run.open(out))):
        raise InputError(f"{folder} holds the search of another survey. Give --out a new folder.")
    images = folder / f"{SURVEY}/tiles"
    log.info("Simulating a survey in g, r and i.")
    simulate(
        (folder / SURVEY).url,
        kind="survey",
        bands="g,r,i",
        lens_fraction=LENS_FRACTION,
        seed=seed,
        tiles=tiles,
        tile_px=TILE_PX,
        overwrite=overwrite,
    )
    return search(images.url, out, model=model, keep="candidates", overwrite=overwrite)


def _is_demo(run: Run) -> bool:
    """By the input's last folders, so that a demo that was moved still counts."""
    inputs = run.record.settings["inputs"]
    own = all(str(url).endswith(f"/{SURVEY}/tiles") for url in inputs)
    return own and run.folder.exists(f"{SURVEY}/simulation.json")


def planted(candidates: Table, lenses: Table) -> NDArray[np.intp]:
    """For each candidate, the row of the lens that it or one of its arcs is; -1 for none."""
    if not len(lenses):
        return np.full(len(candidates), -1)
    tree = KDTree(vectors(lenses["ra"], lenses["dec"]))
    apart, nearest = tree.query(vectors(candidates["ra"], candidates["dec"]))
    return np.where(apart <= reach_arcsec(lenses["theta_e_arcsec"])[nearest] * ARCSEC, nearest, -1)


def planted_lenses(survey: Location) -> Table:
    """The lenses of the mock survey in this folder."""
    from lensfinder.io.tables import read_table
    from lensfinder.simulation.mock_survey import LENSES
    from lensfinder.storage.catalogs import to_astropy

    return to_astropy(read_table(f"{Folder(survey).url}/{LENSES}"))


def lenses_among(candidates: Table, lenses: Table) -> int:
    """How many distinct planted lenses the candidates hold."""
    return len(set(planted(candidates, lenses).tolist()) - {-1})
