"""The `reproduce` command: Table 3 of Schaefer et al. (2018), on the challenge's data or ours."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from lensfinder.operations.declaration import command
from lensfinder.operations.train import train
from lensfinder.options import (
    DaskClient,
    DeviceOption,
    Location,
    MembersAtOnce,
    Option,
    Overwrite,
    Scheduler,
    Words,
)

if TYPE_CHECKING:
    from astropy.table import Table


_data = partial(Option, metavar="SET", panel="Data (default: simulated)")
_schedule = partial(Option, panel="Schedule")


@command
def reproduce(
    out: Annotated[Location, Option("The folder to write, or to resume.", "DIR")],
    *,
    space: Annotated[Location | None, _data("The challenge's space-based training folder.")] = None,
    ground: Annotated[Location | None, _data("Its ground-based training folder.")] = None,
    space_test: Annotated[Location | None, _data("Default: the held-out stamps.")] = None,
    ground_test: Annotated[Location | None, _data("Likewise.")] = None,
    space_sample: Annotated[Location | None, _data("Other labelled stamps to score too.")] = None,
    ground_sample: Annotated[Location | None, _data("Likewise.")] = None,
    count: Annotated[int, Option("Simulated stamps in each set.", ge=100, le=1_000_000)] = 20_000,
    recipe: Annotated[Literal["paper", "fast"], _schedule("As for `train`.")] = "paper",
    epochs: Annotated[float | None, _schedule("Default: the recipe's.", gt=0, le=100_000)] = None,
    passes: Annotated[int, _schedule("Predict over 8 symmetries, or 1.")] = 8,
    members: Annotated[int, _schedule("The networks in each committee.", ge=1, le=50)] = 5,
    single: Annotated[Words | None, _schedule("Train one network for these rows.")] = None,
    only: Annotated[
        Words | None,
        _schedule("Run these rows now: baseline,invariant,residual,views,baseline-r,ours,ours-r."),
    ] = None,
    seed: Annotated[int, _schedule("Fixes the stamps and the first weights.", ge=0, lt=2**47)] = 0,
    device: DeviceOption = "auto",
    workers: MembersAtOnce = None,
    scheduler: Scheduler = None,
    client: DaskClient = None,
    overwrite: Overwrite = False,
) -> Table:
    """Reproduce Table 3 of Schaefer et al. (2018). Run it again to resume.

    Returns the rows that `out` now holds, with the page in `meta["markdown"]`.
    """
    options = dict(locals())
    from lensfinder.io.outputs import Outputs
    from lensfinder.reproduction.driver import reproduce_rows
    from lensfinder.reproduction.plan import ChosenRows, Plan

    plan, chosen = Plan.taken_from(options), ChosenRows.taken_from(options)
    outputs = Outputs.into(out, "reproduce", overwrite=overwrite)
    samples = {"space": space_sample, "ground": ground_sample}
    trainer = partial(train, device=device, workers=workers, scheduler=scheduler, client=client)
    return reproduce_rows(outputs, plan, chosen, samples, trainer, device)
