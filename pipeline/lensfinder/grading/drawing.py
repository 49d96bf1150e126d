"""Draw a campaign: a sample of the whole ranking, with repeats and planted lenses, shuffled."""

import secrets
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.selection.ordering import ORDER, RANKED_COLUMNS, best_objects
from lensfinder.selection.systems import Systems
from lensfinder.storage.campaigns import Campaign, Drawn, Item, new_name
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import Selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.measuring import SurveyStamps
from lensfinder_core.purity.sampling import stratified_sample

HELD = 200_000
"""The best objects that a sample is drawn from, and about as many of all the others."""
OBJECTS_PER_REPEAT = 20


def sample_rows(run: RunFolder, selection: Selection, count: int) -> pa.Table:
    """Best first. A lens that was detected in pieces can be drawn only once."""
    objects, weights = _frame(run, selection.ranking.scored)
    listed = id_positions(objects["id"], selection.rows["id"].cast(pa.string()).to_pylist())
    whole = Systems.among(run, objects).leads | listed.is_valid().to_numpy()
    whole &= id_positions(objects["id"], selection.pieces["id"].to_pylist()).is_null().to_numpy()
    return objects.filter(whole).take(stratified_sample(weights[whole].cumsum(), count, seed=0))


def _frame(run: RunFolder, scored: int) -> tuple[pa.Table, NDArray[np.float64]]:
    """Objects in bounded memory, best first, and how many each stands for."""
    best = best_objects(run, limit=HELD)
    if scored <= HELD:
        return best, np.ones(len(best))
    random, share, floor = np.random.default_rng(0), HELD / scored, best["score"][-1].as_py()
    others = pa.concat_tables(
        part.filter((random.random(len(part)) < share) & (part["score"].to_numpy() < floor))
        for part in run.scored(RANKED_COLUMNS)
    )
    weights = np.repeat([1, 1 / share], [len(best), len(others)])
    return pa.concat_tables([best, others.sort_by(ORDER)]), weights


def shuffled(
    selection: Selection,
    rows: pa.Table,
    asked: tuple[int, int],
    planted: SurveyStamps | None = None,
    tiles: Sequence[str] = (),
) -> Drawn:
    """`asked` is the size of the sample and the planted lenses, and `tiles` where those lie."""
    random, ids = np.random.default_rng(0), rows["id"].cast(pa.string()).to_pylist()
    # Repeats are of the better half, since anybody is consistent about a blank galaxy.
    repeats = random.permutation(len(ids) // 2)[: -(-len(ids) // OBJECTS_PER_REPEAT)].tolist()
    items = [Item(key=_key(), kind="object", index=i, id=key) for i, key in enumerate(ids)]
    items += [Item(key=_key(), kind="repeat", index=i, id=ids[i]) for i in repeats]
    items += [Item(key=_key(), kind="planted", index=i, tile=t) for i, t in enumerate(tiles)]
    campaign = Campaign(
        name=new_name(),
        scores_fingerprint=selection.ranking.scores_fingerprint,
        sample=asked[0],
        planted=asked[1],
        items=[items[index] for index in random.permutation(len(items))],
    )
    return Drawn(campaign, rows, planted)


def _key() -> str:
    """It starts with a letter, or a spreadsheet might take it for a number."""
    return "k" + secrets.token_hex(6)
