from typing import Annotated

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.search import ModelOption
from lensfinder.cli.simulate import Seed
from lensfinder.cli.status import describe

TOP = 10


def command(
    out: Annotated[
        str, typer.Option(metavar="DIR", help="The run folder; the survey goes into DIR/survey.")
    ],
    seed: Seed = 0,
    tiles: Annotated[int, typer.Option(help="How many overlapping tiles, each 6' wide.")] = 4,
    model: ModelOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a small survey, search it and write the report."""
    from lensfinder.operations.demo import SURVEY, demo, lenses_among, planted_lenses
    from lensfinder.storage.rankings import CANDIDATES, read_selection

    run = demo(out, seed=seed, tiles=tiles, model=model, overwrite=overwrite)
    candidates, lenses = run.candidates(), planted_lenses((run.folder / SURVEY).url)
    print(*describe(run.status()), *read_selection(run).ranking.summary(), sep="\n")
    best = candidates[:TOP]
    print(
        f"{lenses_among(best, lenses)} of the top {len(best)} candidates are planted lenses; all "
        f"{len(candidates)} hold {lenses_among(candidates, lenses)} of the {len(lenses)} planted."
    )
    print(f"Candidates: {run.folder}/{CANDIDATES}\nReport: {run.folder}/report.html")
