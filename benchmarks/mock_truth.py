"""The scores of a mock survey's planted lenses, and of the objects that are clear of them."""

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from lensfinder.reports.truth import planted
from lensfinder.simulation.truth import planted_lenses
from lensfinder_core.sky import ARCSEC, positions, vectors

CLEAR_ARCSEC = 10


def split_scores(run, survey):
    """Each planted lens's best score, NaN if it was not scored; and the non-lenses' scores."""
    objects, lenses = pa.concat_tables(run.scored(["ra", "dec", "score"])), planted_lenses(survey)
    scores, lens = objects["score"].to_numpy(), planted(objects, lenses)
    best = np.full(len(lenses), np.nan, np.float32)
    np.fmax.at(best, lens[lens >= 0], scores[lens >= 0])
    apart = KDTree(vectors(lenses["ra"], lenses["dec"])).query(positions(objects))[0]
    return best, scores[(lens < 0) & (apart > CLEAR_ARCSEC * ARCSEC)]
