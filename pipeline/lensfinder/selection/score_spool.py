"""One pass over a run, which sets its scores aside so that no later step holds them all."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import DamagedRunError
from lensfinder.flags import Flag
from lensfinder.selection.known import KnownLenses
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.run_folder import RunFolder

CHUNK_BYTES = 16 * 2**20


class ScoreSpool:
    """Scores in a temporary file, to be read in chunks as often as needed."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(4 * CHUNK_BYTES)  # noqa: SIM115
        self.size = 0

    def __del__(self) -> None:
        self._file.close()

    def add(self, scores: NDArray[np.float32]) -> None:
        self._file.seek(4 * self.size)
        self._file.write(scores.astype(np.float32).tobytes())
        self.size += len(scores)

    def remove(self, scores: NDArray[np.float32]) -> None:
        """Take out one copy for each of `scores`."""
        left, kept = Counter(scores.tolist()), 0
        for chunk in self if left else ():
            stays = np.ones(len(chunk), bool)
            for index in np.flatnonzero(np.isin(chunk, scores)):
                left[value := chunk[index].item()] -= 1
                stays[index] = left[value] < 0
            self._file.seek(4 * kept)
            kept += self._file.write(chunk[stays].tobytes()) // 4
        self.size -= len(scores)
        self._file.truncate(4 * self.size)

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        for start in range(0, 4 * self.size, CHUNK_BYTES):
            self._file.seek(start)
            yield np.frombuffer(self._file.read(CHUNK_BYTES), np.float32)


@dataclass(frozen=True)
class RunScores:
    """The scores of a run. Iterating gives them all."""

    ordinary: ScoreSpool = field(default_factory=ScoreSpool)
    """The survey null."""
    trained_on: ScoreSpool = field(default_factory=ScoreSpool)
    """Objects that the model was adapted on: no fair null, but they can be false candidates."""
    lenses: ScoreSpool = field(default_factory=ScoreSpool)
    """Known and graded lenses, and the pieces of candidates."""
    near_known: list[pa.Table] = field(default_factory=list)
    """`KnownLenses.pairs` of every object, scored or dropped."""

    @property
    def size(self) -> int:
        return self.ordinary.size + self.trained_on.size + self.lenses.size

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        yield from self.ordinary
        yield from self.trained_on
        yield from self.lenses

    def set_aside(self, objects: pa.Table) -> None:
        """Move these from the null, or from those trained on, to the lenses."""
        scores = objects["score"].to_numpy()
        trained_on = objects["flags"].to_numpy() & Flag.TRAINED_ON > 0
        self.ordinary.remove(scores[~trained_on])
        self.trained_on.remove(scores[trained_on])
        self.lenses.add(scores)


def is_lens(objects: pa.Table, known: pa.Table | None, graded: Sequence[str]) -> NDArray[np.bool_]:
    """Which objects are graded lenses, or are paired with a `known` one."""
    lens = objects["flags"].fill_null(0).to_numpy() & Flag.KNOWN > 0
    lens |= id_positions(objects["id"], graded).is_valid().to_numpy()
    if known:
        lens[known["object"].to_numpy()] = True
    return np.asarray(lens)


def spool_scores(run: RunFolder, known: KnownLenses, graded_lenses: Sequence[str]) -> RunScores:
    spooled = RunScores()
    for objects in run.objects(["id", "score", "flags", "dropped", *(["ra", "dec"] * bool(known))]):
        if pairs := known.pairs(objects):
            spooled.near_known.append(pairs)
        lens = is_lens(objects, pairs, graded_lenses)
        trained_on = objects["flags"].fill_null(0).to_numpy() & Flag.TRAINED_ON > 0
        scores, scored = objects["score"].to_numpy(), objects["dropped"].is_null().to_numpy()
        if not np.isfinite(scores[scored]).all():
            raise DamagedRunError(
                f"{run.folder} holds scores that are not numbers, so they cannot be ranked. "
                "Check the model, and search again."
            )
        spooled.ordinary.add(scores[scored & ~lens & ~trained_on])
        spooled.trained_on.add(scores[scored & ~lens & trained_on])
        spooled.lenses.add(scores[scored & lens])
    return spooled
