"""The `demo` command: a small mock survey, searched."""

import logging
from typing import TYPE_CHECKING, Annotated

from lensfinder.errors import InputError
from lensfinder.operations.declaration import command
from lensfinder.operations.search import search
from lensfinder.operations.simulate import simulate
from lensfinder.options import Location, ModelOption, Option, Overwrite, Seed

if TYPE_CHECKING:
    from lensfinder.run import Run


LENS_FRACTION = 0.04
# Four such tiles hold the 3,000 objects that a survey rate of 1e-3 needs.
TILE_PX = 1750

log = logging.getLogger(__name__)


@command
def demo(
    out: Annotated[Location, Option("The run folder; the survey goes into DIR/survey.", "DIR")],
    *,
    seed: Seed = 0,
    tiles: Annotated[int, Option("How many overlapping tiles, each 6' wide.")] = 4,
    model: ModelOption = None,
    overwrite: Overwrite = False,
) -> Run:
    """Simulate a small survey, search it and write the report."""
    from lensfinder.io.files import Folder
    from lensfinder.reports.truth import SURVEY, is_demo
    from lensfinder.run import Run
    from lensfinder.storage.records import RUN_RECORD
    from lensfinder.storage.run_outputs import check_search_folder

    folder = Folder(out)
    check_search_folder(folder, (), ranks=True, overwrite=overwrite)
    if folder.exists(RUN_RECORD) and not (overwrite or is_demo(Run.open(out))):
        raise InputError(f"{folder} holds the search of another survey. Give --out a new folder.")
    images = folder / f"{SURVEY}/tiles"
    log.info("Simulating a survey in g, r and i.")
    simulate(
        (folder / SURVEY).url,
        kind="survey",
        bands="g,r,i",
        lens_fraction=LENS_FRACTION,
        seed=seed,
        tiles=tiles,
        tile_px=TILE_PX,
        overwrite=overwrite,
    )
    return search(images.url, out, model=model, keep="candidates", overwrite=overwrite)
