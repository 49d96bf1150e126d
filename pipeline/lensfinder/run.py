"""A run as users hold it."""

import html
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from astropy.table import Table

from lensfinder.selection.candidates import catalog, read_candidates
from lensfinder.storage.fetching import fetch_stamps
from lensfinder.storage.lookup import own_rows
from lensfinder.storage.radii import stored_radii
from lensfinder.storage.rankings import current_ranking, read_selection
from lensfinder.storage.run_folder import RunFolder, status_lines
from lensfinder.storage.verdicts import Verdicts
from lensfinder.surveys.measuring import SurveyStamps

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = "id", "ra", "dec", "x", "y", "score", "flags", "tile", "unit", "row"


class Run(RunFolder):
    """What a search found. `lensfinder.search` returns one, and `Run.open(folder)` reopens it."""

    def _now(self) -> RunFolder:
        """In a notebook, a run outlives later searches into its folder."""
        return RunFolder.open(self)

    def status(self) -> dict[str, Any]:
        return self._now().status()

    def failures(self) -> dict[str, str]:
        return self._now().failures()

    def objects(self, columns: Sequence[str] | None = None, **only: Any) -> Iterator[pa.Table]:
        return self._now().objects(columns, **only)

    def candidates(self) -> Table:
        """The catalog of the latest ranking, best first, with today's grades."""
        return read_candidates(self._now())

    def stamps(self, objects: Any) -> SurveyStamps:
        """The stamps of `objects`, in all the model's bands.

        They are rows of `candidates()`, of an export or of `scored()`, in an astropy, pandas or
        Arrow table. A stamp that was not kept, or is damaged, is cut again from its tile.
        """
        run = self._now()
        return fetch_stamps(run, own_rows(run, objects, ["unit", "row"]))

    def show(self, rows: Any = None) -> Figure:
        """A gallery of `rows`, as `stamps` takes them, or of the best ten candidates.

        Returns a matplotlib figure, which a notebook shows and `savefig` saves.
        """
        from lensfinder.reports.mosaic import check_count, draw_mosaic

        run = self._now()
        selection = read_selection(run)
        found = own_rows(run, selection.rows[:10] if rows is None else rows, _SHOWN)
        check_count(len(found))
        found, verdicts = stored_radii(run, found), Verdicts.read(run)
        labels = catalog(run, found, verdicts.with_systems(selection.pieces))
        return draw_mosaic(run, found, labels.to_pylist())

    def summary(self) -> str:
        """The counts and the thresholds, as `search` prints them. A notebook shows it for a run."""
        totals = (run := self._now()).status()
        ranking = run.record.merged and not totals["tiles"]["pending"] and current_ranking(run)
        return "\n".join([*status_lines(totals), *(ranking.summary() if ranking else [])])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"{self!r}\n{self.summary()}")

    def _repr_html_(self) -> str:
        title, text = html.escape(repr(self)), html.escape(self.summary())
        return f'<b>{title}</b><pre style="white-space: pre-wrap">{text}</pre>'
