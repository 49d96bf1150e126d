"""Which candidates are the lenses of a mock survey."""

from astropy.table import Table

from lensfinder.io.files import Folder, Location
from lensfinder.io.tables import read_table
from lensfinder.reports.truth import planted
from lensfinder.simulation.mock_survey import LENSES
from lensfinder.storage.catalogs import to_astropy


def planted_lenses(survey: Location) -> Table:
    """The lenses of the mock survey in this folder."""
    return to_astropy(read_table(f"{Folder(survey).url}/{LENSES}"))


def lenses_among(candidates: Table, lenses: Table) -> int:
    """How many distinct planted lenses the candidates hold."""
    return len(set(planted(candidates, lenses).tolist()) - {-1})
