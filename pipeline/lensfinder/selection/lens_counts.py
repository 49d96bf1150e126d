"""How many of the best systems are lenses: by the grades as far as they go, then by the scores."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.selection.ladder import Ladder
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.injections import read_injections, visible
from lensfinder.storage.rankings import LensCount, Selection, Threshold
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts
from lensfinder_core.cutting import Floats
from lensfinder_core.purity.from_grades import Posterior, posterior
from lensfinder_core.purity.from_scores import lenses_passing, total_lenses
from lensfinder_core.purity.sampling import LEAST_GRADED_SHARE, covered
from lensfinder_core.thresholds import count_at_least

LEAST_SAMPLED = 30
"""Until this many of a campaign's objects are graded, it says nothing of the others."""
LEAST_INJECTED = 100
CUT_STEP = 1.02

LensScores = NDArray[np.float32]


def simulated_lenses(run: RunFolder) -> LensScores | None:
    """The scores of the model's own held-out lenses."""
    with suppress(InputError):
        bundle = run.bundle()
        bands = bundle.nearest_band_set(run.record.bands)
        return bundle.arrays("held_out").get("lens/" + "+".join(bands))
    return None


def _visible_lenses(run: RunFolder) -> LensScores | None:
    """Scored lenses that a person could see: injected ones if enough, else the model's."""
    if injections := read_injections(run):
        scores: LensScores = visible(injections)["score"].to_numpy()
        if len(scores := scores[np.isfinite(scores)]) >= LEAST_INJECTED:
            return scores
    return simulated_lenses(run)


class LensCounts:
    """The lenses among the best `cuts` systems. The cuts include every threshold's candidates."""

    def __init__(self, run: RunFolder, selection: Selection, verdicts: Verdicts) -> None:
        self.ranking, self.ladder = selection.ranking, Ladder(selection)
        size = self.ladder.size
        spaced = (CUT_STEP ** np.arange(np.log(max(size, 1)) / np.log(CUT_STEP))).astype(int)
        graded = verdicts.with_systems(selection.pieces)
        self._ids = sorted(graded.scores, key=lambda key: (-graded.scores[key], key))
        self._says_lens = np.array([graded.says_lens(key) for key in self._ids], bool)
        ranks = _distinct(self.ladder.ranks([graded.scores[key] for key in self._ids]))
        fair, self.covered = self._fair(ranks, graded)
        listed = [point.candidates for point in self.ranking.thresholds]
        self.cuts = np.unique([0, size, self.covered, *listed, *spaced])

        known = {k.id: k.score for k in self.ranking.known if k.id and k.score is not None}
        favoured = ranks[self._says_lens & ~fair & ~np.isin(self._ids, [*known])]
        sure = np.union1d(self.ladder.ranks([*known.values()]), favoured)
        least = np.searchsorted(sure, self.cuts, side="right")
        self.lenses = np.maximum(self._from_scores(_visible_lenses(run)), least)
        self.fitted: Posterior | None = None
        if self.covered:
            within, beyond = self.cuts[self.cuts <= self.covered], self.cuts > self.covered
            shown = verdicts.planted(self.ranking.scores_fingerprint)
            found = {"planted": len(shown), "planted_found": sum(shown)}
            self.fitted = posterior(ranks[fair], self._says_lens[fair], within, **found)
            edge = len(within) - 1
            rest = np.maximum(self.lenses - self.lenses[:, [edge]], least - least[edge])
            rest = np.minimum(np.sort(rest, axis=0)[[1, 0, 2]], self.cuts - self.covered)
            joined = [self.fitted.lenses, self.fitted.lenses[:, -1:] + rest[:, beyond]]
            self.lenses = np.maximum(np.hstack(joined), least)

    def _fair(self, ranks: NDArray[np.int64], verdicts: Verdicts) -> tuple[NDArray[np.bool_], int]:
        """The graded objects that were chosen by rank alone, and the ranks that they speak for."""
        size, scores = self.ladder.size, self.ranking.scores_fingerprint
        best = min(covered(ranks), size)
        drawn, in_turn = (
            {i.id for i in verdicts.items("object", scores)},
            verdicts.sampled(scores)[0],
        )
        sampled = np.array([key in in_turn for key in self._ids], bool) & (ranks <= size)
        if drawn and sampled.sum() >= min(LEAST_SAMPLED, LEAST_GRADED_SHARE * len(drawn)):
            return sampled | (ranks <= best), size
        return ranks <= best, best

    def _from_scores(self, lenses: LensScores | None) -> Floats:
        if lenses is None or not len(lenses):
            return np.full((3, len(self.cuts)), np.nan)
        recovered = count_at_least([lenses], self.ladder.scores)
        total = total_lenses(self.ladder.counts, recovered, len(lenses), int((lenses > 0).sum()))
        levels = self.ladder.thresholds(self.cuts, lowest=True)
        return lenses_passing(total, count_at_least([lenses], levels) / len(lenses), self.cuts)

    def at(self, candidates: int) -> LensCount:
        index = int(np.searchsorted(self.cuts, candidates))
        lenses = self.lenses[:, index]
        if np.isnan(lenses).any():
            return LensCount()
        figures = {"lenses": lenses, "lenses_missed": self.lenses[:, -1] - lenses}
        figures["lenses_missed"] = np.sort(figures["lenses_missed"].clip(min=0))[[1, 0, 2]]
        if candidates:
            figures["purity"] = lenses / candidates
        if self.fitted and self.covered == self.ladder.size:
            figures["lenses_missed"] = self.fitted.missed[:, index]
            figures["true_rate"] = self.fitted.rate[:, index]
        fields: dict[str, Any] = {
            name + end: float(value)
            for name, values in figures.items()
            for end, value in zip(("", "_low", "_high"), values, strict=True)
            if np.isfinite(value)
        }
        graded = self.covered and candidates <= self.covered
        return LensCount(**fields, lenses_from="grades" if graded else "scores")

    def thresholds(self) -> list[Threshold]:
        """The ranking's, with their lenses."""
        return [
            point.model_copy(update=dict(self.at(point.candidates)) | self._without_lenses(point))
            for point in self.ranking.thresholds
        ]

    def _without_lenses(self, point: Threshold) -> dict[str, Any]:
        """Where a survey rate would cut, if half or more of the null that passes it are lenses."""
        fields = dict.fromkeys(["threshold_without_lenses", "candidates_without_lenses"])
        false = self.cuts - self.lenses[0]
        own = false[np.searchsorted(self.cuts, point.candidates)]
        if self.ranking.null.kind != "survey" or point.top or not own <= point.null_passing / 2:
            return fields
        allowed = point.rate * (self.ladder.size - self.lenses[0, -1])
        count = int(self.cuts[false <= allowed].max(initial=0))
        if count <= point.candidates:
            return fields
        return dict(zip(fields, (float(self.ladder.thresholds(count)), count), strict=True))

    def longest_list(self, purity: float) -> int:
        """The most candidates of which this share are lenses."""
        count = int(self.cuts[self.lenses[0] >= purity * self.cuts].max(initial=0))
        if not count:
            best = np.nan_to_num(self.lenses[0, 1:] / self.cuts[1:]).max(initial=0)
            raise InputError(
                f"No list of candidates reaches a purity of {purity:g}: the best is {best:.2g}. "
                "Use `lensfinder rank` with a lower --purity, with --fpr or with --top N."
            )
        return count

    def with_p_lens(self, rows: pa.Table) -> pa.Table:
        """`rows` with the chance that each is a lens, which is NaN beyond what the grades cover."""
        chances = np.full(len(rows), np.nan)
        if self.fitted:
            ranks = self.ladder.ranks(rows["score"].to_numpy())
            where = id_positions(rows["id"], self._ids).fill_null(-1).to_numpy()
            says_lens = np.append(self._says_lens, np.nan)[where]
            found = self.fitted.p_lens(ranks.astype(float), says_lens)
            chances = np.where(ranks <= self.covered, found, np.nan)
        return rows.append_column("p_lens", pa.array(chances, pa.float32()))


def campaign_notes(verdicts: Verdicts, scores_fingerprint: str) -> list[str]:
    """Why a campaign's grades say less than they might."""
    if not verdicts.items("object", scores_fingerprint):
        return [
            "The scores have changed since the campaign was drawn, so it is no fair sample of "
            "them. Its grades are kept. `lensfinder grade --sample N` draws another."
        ]
    if picked := verdicts.sampled(scores_fingerprint)[1]:
        return [
            f"{len(picked):,} graded objects of the sample say nothing of the survey yet, since "
            "over a tenth of those before them are ungraded. Grade those too, with N for no lens."
        ]
    return []


def _distinct(ranks: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sorted ranks, with those that are shared moved up to the free places before them."""
    steps = np.arange(len(ranks))
    return np.asarray(np.minimum.accumulate((ranks - steps)[::-1])[::-1].clip(min=1) + steps)
