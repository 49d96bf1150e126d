"""Choose a run's candidates, in about two passes over its scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from lensfinder.selection.known import KnownLenses
from lensfinder.selection.learning import reordered
from lensfinder.selection.lens_counts import LensCounts, campaign_notes
from lensfinder.selection.nulls import DEFAULT_RATES, choose_null, distributions
from lensfinder.selection.ordering import in_order
from lensfinder.selection.pool import Pool
from lensfinder.selection.score_spool import spool_scores
from lensfinder.selection.screen_audit import check_screen, screen_notes
from lensfinder.selection.systems import Systems
from lensfinder.selection.threshold_rows import threshold_row
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.radii import Radii, stored_radii
from lensfinder.storage.rankings import KnownFate, Ranking, Selection, scores_fingerprint
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts
from lensfinder_core import thresholds
from lensfinder_core.thresholds import OperatingPoint, count_at_least

SHORT_LIST = 10
"""The rows listed for a field too small for a survey rate, if none passes a simulated one."""


class Selector:
    """Given a ranking as `lenses`, it sets aside those that it did, so that the rates agree."""

    def __init__(
        self,
        run: RunFolder,
        settings: RankSettings,
        lenses: Ranking | Verdicts,
        radii: Radii = stored_radii,
    ) -> None:
        self.run, self.settings, self.radii = run, settings, radii
        if isinstance(lenses, Ranking):
            self.known = KnownLenses(lenses.known, settings.match_arcsec)
            self.graded, self.grades_note = lenses.graded_lenses, None
        else:
            self.known = KnownLenses.for_run(run, settings)
            self.graded, self.grades_note = lenses.lenses(), lenses.note()
        self.verdicts = lenses if isinstance(lenses, Verdicts) else Verdicts.read(run)
        self.spooled = spool_scores(run, self.known, self.graded)
        self.null = choose_null(run, settings, self.spooled, self.known)
        self.pool = Pool(run, self.spooled, self.known, self.graded, radii)
        if isinstance(lenses, Ranking):
            self.pool.take_in(self._passing([point.threshold for point in lenses.thresholds]))

    def select(self) -> Selection:
        selection, counts = self._counted()
        if self.settings.learn:
            return reordered(self.run, selection, self.verdicts, counts)
        return selection

    def _counted(self) -> tuple[Selection, LensCounts]:
        selection = self._cut(top := self.settings.top)
        counts = LensCounts(self.run, selection, self.verdicts)
        if purity := self.settings.purity:
            selection = self._cut(min(counts.longest_list(purity), top or self.spooled.size))
            counts = LensCounts(self.run, selection, self.verdicts)
        ranking = selection.ranking.model_copy(update={"thresholds": counts.thresholds()})
        return replace(selection, ranking=ranking, rows=counts.with_p_lens(selection.rows)), counts

    def _cut(self, top: int | None) -> Selection:
        points, floor, regardless = self._settle(top)
        null, notes, found = self.null, self._notes(points), self.pool.systems
        top, systems = SHORT_LIST if regardless else top, found.rows()
        rows = self._ranked(systems.filter(systems["score"].to_numpy() >= floor).slice(0, top))
        graded = [*map(str, found.objects["id"].filter(found.holds(self.graded)).to_pylist())]
        if regardless and len(rows):
            notes.append(f"No object passes any rate. The best {len(rows)} are listed regardless.")
        candidates, area_deg2 = 0 if regardless else len(rows), self.run.status()["area_deg2"]
        table = [threshold_row(point, systems, self.spooled, graded, area_deg2) for point in points]
        if top and candidates:
            point = self._budget_point(rows)
            budget = threshold_row(point, rows, self.spooled, graded, area_deg2)
            table.insert(0, budget.model_copy(update={"top": top}))
            points = sorted([point, *points], key=lambda each: each.threshold)
            if len(systems) > len(rows) and systems["score"][len(rows)] == rows["score"][-1]:
                notes.append("More objects have the last candidate's score than --top lets in.")
        screen = check_screen(self.run, points)
        spread = distributions(self.run, self.spooled, null.scores)
        merged = found.objects["score"].to_numpy()[~found.leads]
        distinct = np.array(spread.survey) - count_at_least([merged], spread.levels)
        ranking = Ranking(
            null=null.record,
            thresholds=table,
            notes=notes + screen_notes(screen, self.spooled.size, rows),
            candidates=candidates,
            scored=self.spooled.size,
            area_deg2=area_deg2,
            settings=self.settings.stored(),
            known_listed=len(self.known),
            known=self._fates(found, candidates),
            graded_lenses=self.graded,
            distributions=spread.model_copy(update={"systems": distinct.tolist()}),
            screen=screen,
            scores_fingerprint=scores_fingerprint(self.run),
        )
        return Selection(ranking, rows, found.pieces())

    def _budget_point(self, rows: pa.Table) -> OperatingPoint:
        last = np.float32(rows["score"][-1].as_py())
        point = thresholds.point_at_score(self.null.scores, self.null.record.size, float(last))
        # In a text table the last score may be rounded down, and it must pass there too.
        return replace(point, threshold=float(np.nextafter(last, np.float32(-np.inf))))

    def _settle(self, top: int | None) -> tuple[list[OperatingPoint], float, bool]:
        """The thresholds, the lowest score to list, and whether to list some though none passes.

        Each piece that leaves the null lowers the thresholds, which may let in further pieces.
        """
        while True:
            null = self.null
            rates = null.rates(self.settings)
            points = thresholds.points_at_rates(null.scores, null.record.size, rates)
            floor = -np.inf if top and not self.settings.fpr else points[0].threshold
            fell_back = null.record.kind == "simulated" and self.settings.null is None
            regardless = fell_back and not self._passing([floor])
            floor, wanted = (-np.inf, SHORT_LIST) if regardless else (floor, top)
            passing = self._passing([point.threshold for point in points])
            self.pool.take_in(passing, systems=wanted or 0 if floor == -np.inf else 0)
            if null.record.kind != "survey" or null.record.size == self.spooled.ordinary.size:
                return points, floor, regardless
            self.null = choose_null(self.run, self.settings, self.spooled, self.known)

    def _passing(self, levels: Sequence[float]) -> int:
        return int(count_at_least(self.spooled, levels).max(initial=0))

    def _rates(self, scores: ArrayLike) -> NDArray[np.float64]:
        passing = count_at_least(self.null.scores, scores)
        return thresholds.rate_of_count(passing, self.null.record.size)

    def _ranked(self, rows: pa.Table, ahead: int = 0) -> pa.Table:
        rows = rows.append_column("rank", pa.array(ahead + np.arange(1, len(rows) + 1)))
        rows = rows.append_column("fpr", pa.array(self._rates(rows["score"].to_numpy())))
        return rows.append_column("null", pa.repeat(self.null.record.label, len(rows)))

    def select_all(self, objects: Iterable[pa.Table]) -> Iterator[Selection]:
        """`objects`, which are all that the run scored, ranked in one part or several.

        Pieces of a candidate name it in `merged_into`, instead of being left out.
        """
        (selection, counts), ahead = self._counted(), 0
        pieces = selection.pieces
        for part in in_order(objects):
            rows = counts.with_p_lens(
                self._ranked(self.known.mark(part, self.pool.reach_of(part)), ahead)
            )
            system = pieces["merged_into"].take(id_positions(rows["id"], pieces["id"]))
            yield replace(selection, rows=rows.append_column("merged_into", system))
            ahead += len(rows)

    def _fates(self, found: Systems, listed: int) -> list[KnownFate]:
        pool = found.objects.select(["id", "score", "ra", "dec"])
        near = filter(None, [*self.spooled.near_known, self.known.pairs(pool, found.reach_arcsec)])
        fates = list(self.known.fates(self.run, [*near], self.radii).values())
        scored = [(i, fate) for i, fate in enumerate(fates) if fate.score is not None]
        scores = np.array([fate.score for _, fate in scored], np.float32)
        places = 1 + count_at_least(self.spooled, np.nextafter(scores, np.float32(np.inf)))
        ids = sorted({str(fate.id) for _, fate in scored})
        where = id_positions(pool["id"], ids).fill_null(-1).to_numpy()
        system_rank = np.cumsum(found.leads)[found.leader]
        ranks = {ids[where[i]]: system_rank[i] for i in np.flatnonzero(where >= 0)}
        for (index, fate), place, rate in zip(scored, places, self._rates(scores), strict=True):
            update: dict[str, object] = {"rank": int(place), "fpr": float(rate)}
            if (rank := ranks.get(str(fate.id), np.inf)) <= listed:
                update |= {"rank": int(rank), "fate": "candidate"}
            fates[index] = fate.model_copy(update=update)
        return fates

    def _notes(self, points: Sequence[OperatingPoint]) -> list[str]:
        notes = [note for note in (self.grades_note, self.known.note, self.null.note) if note]
        if self.verdicts.campaigns:
            notes += campaign_notes(self.verdicts, scores_fingerprint(self.run))
        if self.null.record.kind == "simulated":
            if self.settings.null is None:
                notes.append(
                    f"A survey rate needs {thresholds.null_size_needed(DEFAULT_RATES[0])} objects "
                    f"and this field has {self.spooled.ordinary.size}, so the null is simulated."
                )
            notes.append("Rates from simulated non-lenses can be far off on real sky.")
        if not self.settings.fpr and len(points) < len(DEFAULT_RATES):
            rate = DEFAULT_RATES[len(points)]
            needed = thresholds.null_size_needed(rate)
            notes.append(f"The rate {rate:g} is left out: it needs a null of {needed:,} objects.")
        return notes
