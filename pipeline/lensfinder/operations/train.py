"""The `train` verb: a committee from the simulator or from labelled stamps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from astropy.table import Table

from lensfinder.bundles.bundle import canonical
from lensfinder.execution.clusters import Device
from lensfinder.faults import storage_faults
from lensfinder.io.files import Location, absolute
from lensfinder.io.outputs import Outputs
from lensfinder.operations.models import models
from lensfinder.surveys.options import Reading
from lensfinder.training.driver import train_bundle
from lensfinder.training.settings import InstrumentName, TrainSettings
from lensfinder_core.training.recipes import RecipeName

if TYPE_CHECKING:
    from distributed import Client


@storage_faults()
def train(
    out: Location,
    *,
    instrument: InstrumentName | None = None,
    data: Location | None = None,
    labels: Location | None = None,
    radii: Literal["with", "without", "only"] | None = None,
    architecture: str | Sequence[str] | None = None,
    recipe: RecipeName | None = None,
    start: Location | None = None,
    members: int | None = None,
    shared_rounds: int | None = None,
    member_rounds: int | None = None,
    stamps: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    epochs: float | None = None,
    passes: int | None = None,
    held_out: int | None = None,
    seed: int | None = None,
    survey: Location | None = None,
    overwrite: bool = False,
    device: Device = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
    **reading: Unpack[Reading],
) -> Table:
    """Train a model into the folder `out`, and return its row of `lensfinder.models`.

    Call it again to resume. The options are those of `lensfinder train --help`. `client` is a Dask
    client whose workers train the members.
    """
    settings = TrainSettings.checked(
        instrument=instrument, data=data and absolute(data), labels=labels and absolute(labels),
        radii=radii, architecture=architecture, recipe=recipe, members=members,
        shared_rounds=shared_rounds, member_rounds=member_rounds, stamps=stamps, steps=steps,
        epochs=epochs, passes=passes, held_out=held_out, seed=seed,
        survey=survey and str(survey), device=device, workers=workers, scheduler=scheduler,
        start=start and canonical(start), batch_size=batch_size, learning_rate=learning_rate,
        reading=reading,
    )  # fmt: skip
    outputs = Outputs.into(out, "train", overwrite=overwrite)
    train_bundle(outputs, settings, client)
    return models(outputs.folder.url)
