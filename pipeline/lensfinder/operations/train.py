"""The `train` command: a committee from the simulator or from labelled stamps."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from lensfinder.operations.declaration import command
from lensfinder.operations.models import models
from lensfinder.options import (
    DaskClient,
    DeviceOption,
    InstrumentName,
    Location,
    MembersAtOnce,
    Option,
    Overwrite,
    Reading,
    Scheduler,
    SurveyOption,
    Words,
)

if TYPE_CHECKING:
    from astropy.table import Table


_recipe = partial(Option, panel="Recipe (defaults: the recipe's own)")


@command
def train(
    out: Annotated[Location, Option("The folder to write, or to resume.", "MODEL")],
    *,
    instrument: Annotated[InstrumentName | None, Option("Train on simulations of this.")] = None,
    data: Annotated[
        Location | None, Option("Or on a Zarr set, labelled cutouts or the challenge's.", "SET")
    ] = None,
    labels: Annotated[
        Location | None,
        Option(
            "Columns file or id, and is_lens. Default: labels.csv or classifications.csv.",
            "TABLE",
            in_memory="table",
        ),
    ] = None,
    galaxies: Annotated[
        Location | None,
        Option("Pictures or FITS cutouts of real galaxies, for the simulator to use.", "FOLDER"),
    ] = None,
    radii: Annotated[
        Literal["with", "without", "only"] | None,
        Option("The Einstein-radius networks. Default: with, for ground and space."),
    ] = None,
    architecture: Annotated[
        Words | None,
        _recipe(
            "Ours: polar, dihedral, compact. The paper's: baseline, residual, views, invariant. "
            "Members take several, as in baseline,invariant, in turn."
        ),
    ] = None,
    recipe: Annotated[
        Literal["rounds", "fast", "paper"] | None,
        _recipe("Default: rounds for our architectures, and fast for the paper's."),
    ] = None,
    start: Annotated[Location | None, _recipe("A model whose weights the members take.")] = None,
    colours_only: Annotated[
        bool, _recipe("With --start: learn only colours, and keep the scores in a single band.")
    ] = False,
    members: Annotated[int | None, _recipe("The networks in the committee.")] = None,
    shared_rounds: Annotated[int | None, _recipe("rounds: those that teach one network.")] = None,
    member_rounds: Annotated[int | None, _recipe("rounds: those that each member takes.")] = None,
    steps: Annotated[int | None, _recipe("rounds: the batches in each.")] = None,
    batch_size: Annotated[int | None, _recipe("The stamps in a step; more on a GPU.")] = None,
    learning_rate: Annotated[float | None, _recipe("The highest that it reaches.")] = None,
    epochs: Annotated[float | None, _recipe("fast, paper: times through the stamps.")] = None,
    passes: Annotated[int | None, _recipe("fast, paper: predict over 8 symmetries, or 1.")] = None,
    stamps: Annotated[int | None, _recipe("Held in memory at once, and simulated.")] = None,
    held_out: Annotated[int | None, _recipe("The most stamps kept for validation.")] = None,
    seed: Annotated[int | None, _recipe("Fixes the stamps and the first weights.")] = None,
    survey: SurveyOption = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    workers: MembersAtOnce = None,
    scheduler: Scheduler = None,
    client: DaskClient = None,
    **reading: Unpack[Reading],
) -> Table:
    """Train a model on simulations or on labelled stamps. Run it again to resume.

    Returns its row of `lensfinder.models`. `client` is a Dask client whose workers train the
    members.
    """
    options = dict(locals())
    from lensfinder.bundles.bundle import canonical
    from lensfinder.io.files import absolute
    from lensfinder.io.outputs import Outputs
    from lensfinder.training.driver import train_bundle
    from lensfinder.training.settings import TrainSettings

    options |= {"data": data and absolute(data), "labels": labels and absolute(labels)}
    options |= {"survey": survey and str(survey), "start": start and canonical(start)}
    options |= {"galaxies": galaxies and absolute(galaxies)}
    settings = TrainSettings.taken_from(options)
    outputs = Outputs.into(out, "train", overwrite=overwrite)
    train_bundle(outputs, settings, client)
    return models(outputs.folder.url)
