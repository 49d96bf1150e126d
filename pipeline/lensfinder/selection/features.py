"""The best few percent of a run, as its committee's last layers see them. Measured once."""

import io
import logging
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.io.files import fingerprint
from lensfinder.selection.known import KnownLenses
from lensfinder.selection.ordering import best_objects
from lensfinder.selection.systems import Systems
from lensfinder.storage.fetching import sources
from lensfinder.storage.rankings import Ranking
from lensfinder.storage.run_folder import RunFolder

FEATURES = "ranking/features.npz"
POOL_SHARE = 0.05
FEWEST_POOLED, MOST_POOLED = 500, 20_000
_READ_AT_ONCE, _BATCH = 512, 32

log = logging.getLogger(__name__)


def best_systems(run: RunFolder, ranking: Ranking) -> pa.Table:
    """Best first. They are the same wherever the ranking cuts its list."""
    limit = int(np.clip(POOL_SHARE * ranking.scored, FEWEST_POOLED, MOST_POOLED))
    known = KnownLenses(ranking.known, ranking.settings.match_arcsec)
    return Systems.among(run, best_objects(run, limit=limit), known).rows()


def features_of(run: RunFolder, ranking: Ranking, rows: pa.Table) -> NDArray[np.float32]:
    """(row, feature), of all the members side by side."""
    key = fingerprint(ranking.scores_fingerprint, rows["id"].to_pylist())
    with suppress(FileNotFoundError, KeyError, ValueError, EOFError, BadZipFile):
        return np.asarray(np.load(io.BytesIO(run.folder.read(FEATURES)))[key], np.float32)
    log.info("Measuring the features of the best %s objects.", f"{len(rows):,}")
    features = _measure(run, rows).astype(np.float16)
    np.savez(sink := io.BytesIO(), **{key: features})  # type: ignore[arg-type]
    run.folder.write(FEATURES, sink.getvalue())
    return features.astype(np.float32)


def _measure(run: RunFolder, objects: pa.Table) -> NDArray[np.float32]:
    import torch

    from lensfinder_core.nets.polar import Polar

    bundle, rows = run.bundle(), objects["row"].to_numpy()
    found: dict[int, NDArray[np.float32]] = {}
    members, scheme = [n for n in bundle.networks() if isinstance(n, Polar)], bundle.scheme()
    if not members:
        raise InputError(
            f"The model {bundle.manifest.name} has no polar networks, whose features this needs. "
            "`lensfinder adapt` learns from grades with any model."
        )
    for source, where in sources(run, objects):
        where = where[np.argsort(rows[where])]
        for part in np.array_split(where, -(-len(where) // _READ_AT_ONCE)):
            batches = torch.from_numpy(source.read(rows[part]).pixels).split(_BATCH)
            with torch.inference_mode():
                each = [
                    torch.cat([m.features(x) for m in members], 1) for x in map(scheme, batches)
                ]
            found.update(zip(part.tolist(), torch.cat(each).numpy(), strict=True))
    return np.stack([found[index] for index in range(len(objects))])
