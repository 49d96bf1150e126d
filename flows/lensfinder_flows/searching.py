"""The flow that searches a survey."""

from contextlib import ExitStack
from typing import Any

from lensfinder.errors import LensfinderError
from lensfinder.execution.clusters import Device
from lensfinder.run import Run
from lensfinder.searching import BLOCK_PX
from lensfinder.searching.driver import Search, open_search
from lensfinder.searching.settings import SearchSettings, Until
from lensfinder.selection.candidates import read_candidates
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.units import Keep
from lensfinder_flows import artifacts
from lensfinder_flows.credentials import Url, redacting_flow
from lensfinder_flows.tasks import run_stage


@redacting_flow
def search_survey(
    inputs: Url | list[Url],
    out: Url,
    model: Url | None = None,
    catalog: Url | list[Url] | None = None,
    survey: Url | None = None,
    fpr: float | list[float] | str | None = None,
    null: Url | None = None,
    top: int | None = None,
    known: Url | None = None,
    until: Until = "candidates",
    keep: Keep = "all",
    screen: bool = True,
    block_px: int = BLOCK_PX,
    workers: int | None = None,
    device: Device = "auto",
    scheduler: Url | None = None,
    reading: dict[str, Any] | None = None,
    overwrite: bool = False,
    clear: str | list[str] | None = None,
) -> Run:
    """Search survey images for lenses. Run it again to resume, or to take in new tiles.

    The parameters are the options of `lensfinder search`. Those on how to read the files go into
    `reading`, as in {"max_mag": 22}. If a tile fails, the others are ranked and the flow fails.
    """
    with ExitStack() as stack:

        def plan() -> Search:
            ranking = RankSettings.checked(fpr=fpr, null=null, top=top, known=known, clear=clear)
            settings = SearchSettings.checked(
                inputs=inputs, out=out, model=model, catalog=catalog, survey=survey, until=until,
                keep=keep, screen=screen, block_px=block_px, workers=workers, device=device,
                scheduler=scheduler, reading=reading or {}, overwrite=overwrite,
            )  # fmt: skip
            return stack.enter_context(open_search(settings, ranking))

        search = run_stage("plan", plan)
        run_stage("score", lambda: _score(search))
        failures = run_stage("merge", lambda: _merge(search))
        if until == "candidates":
            run_stage("rank", lambda: _rank(search))
            run_stage("report", search.report)
    if failures:
        raise LensfinderError(
            f"{len(failures):,} of the tiles failed, and the others are finished. "
            f"The first: {next(iter(failures.values()))}"
        )
    return Run.open(search.run)


def _score(search: Search) -> None:
    with artifacts.progress_artifact() as watch:
        search.score(watch)


def _merge(search: Search) -> dict[str, str]:
    search.merge()
    artifacts.show_status(search.run)
    failures = search.run.failures()
    rows = ({"tile": tile, "error": error} for tile, error in failures.items())
    artifacts.show_rows("failed-tiles", rows, f"Failed tiles: {len(failures):,}.")
    return failures


def _rank(search: Search) -> None:
    search.rank()
    artifacts.show_thresholds(search.run)
    artifacts.show_table("candidates", read_candidates(search.run), "The best candidates")
