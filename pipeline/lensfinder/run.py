"""A run as users hold it."""

import pyarrow as pa
from astropy.table import Table

from lensfinder.selection.candidates import read_candidates
from lensfinder.storage.fetching import fetch_stamps
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.measuring import SurveyStamps


class Run(RunFolder):
    """What a search found. `lensfinder.search` returns one, and `Run.open(folder)` reopens it."""

    def candidates(self) -> Table:
        """The catalog of the latest ranking, best first, with today's grades."""
        return read_candidates(self)

    def stamps(self, objects: pa.Table) -> SurveyStamps:
        """The stamps of `objects` (columns `unit` and `row`), in all the model's bands.

        A stamp that was not kept, or is damaged, is cut again from its tile.
        """
        return fetch_stamps(self, objects)
