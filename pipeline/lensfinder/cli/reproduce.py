from typing import Annotated, Any, Literal

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.search import DeviceOption, SchedulerOption
from lensfinder.cli.train import MembersAtOnce
from lensfinder.errors import redact


def _data(text: str) -> Any:
    return typer.Option(metavar="SET", help=text, rich_help_panel="Data (default: simulated)")


def _schedule(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Schedule")


def command(
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write, or to resume.")],
    space: Annotated[str | None, _data("The challenge's space-based training folder.")] = None,
    ground: Annotated[str | None, _data("Its ground-based training folder.")] = None,
    space_test: Annotated[str | None, _data("Default: the stamps kept for validation.")] = None,
    ground_test: Annotated[str | None, _data("Likewise.")] = None,
    space_sample: Annotated[str | None, _data("Other labelled stamps to score as well.")] = None,
    ground_sample: Annotated[str | None, _data("Likewise.")] = None,
    count: Annotated[int, typer.Option(help="Simulated stamps in each set.")] = 20_000,
    recipe: Annotated[Literal["paper", "fast"], _schedule("As for `train`.")] = "paper",
    epochs: Annotated[float | None, _schedule("Default: the recipe's own.")] = None,
    passes: Annotated[int, _schedule("Predict over 8 symmetries, or 1.")] = 8,
    members: Annotated[int, _schedule("The networks in each committee.")] = 5,
    single: Annotated[str | None, _schedule("Train one network for these rows.")] = None,
    only: Annotated[
        str | None,
        _schedule("Run these rows now: baseline,invariant,residual,views,baseline-r,ours,ours-r."),
    ] = None,
    seed: Annotated[int, _schedule("Fixes the stamps and the first weights.")] = 0,
    device: DeviceOption = "auto",
    workers: MembersAtOnce = None,
    scheduler: SchedulerOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Reproduce Table 3 of Schaefer et al. (2018). Run it again to resume."""
    from lensfinder.operations.reproduce import PAGE, reproduce

    table = reproduce(
        out, space=space, ground=ground, space_test=space_test, ground_test=ground_test,
        space_sample=space_sample, ground_sample=ground_sample, count=count, recipe=recipe,
        epochs=epochs, passes=passes, members=members, single=single, only=only, seed=seed,
        device=device, workers=workers, scheduler=scheduler, overwrite=overwrite,
    )  # fmt: skip
    print(f"{table.meta['markdown']}\nWrote {redact(out)}/{PAGE}.")
