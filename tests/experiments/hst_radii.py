"""Einstein radii of real HST lenses, beside the published ones."""

from pathlib import Path

from astropy.table import Table

import lensfinder


def measure(folder, model=None):
    """The scores' table, with the published radius of each lens."""
    table = lensfinder.score(sorted(folder.glob("*.fits")), model=model)
    published = {row["file"]: row["theta_e_arcsec"] for row in Table.read(folder / "labels.csv")}
    table["published"] = [published[Path(file).name] for file in table["file"]]
    return table
