from typing import Annotated, Any, Literal

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.reading import SurveyOption, with_reading_options
from lensfinder.cli.search import WHERE, DeviceOption, SchedulerOption

MembersAtOnce = Annotated[
    int | None,
    typer.Option(
        help="Train so many members side by side. Default: one after another.",
        rich_help_panel=WHERE,
    ),
]


def _recipe(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Recipe (defaults: the recipe's own)")


@with_reading_options
def command(
    out: Annotated[str, typer.Option(metavar="MODEL", help="The folder to write, or to resume.")],
    instrument: Annotated[
        Literal["ground", "space", "challenge-ground", "challenge-space"] | None,
        typer.Option(help="Train on simulations of this."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="SET", help="Or on a Zarr set, labelled cutouts or the challenge's."),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="TABLE",
            help="Columns file or id, and is_lens. Default: labels.csv or classifications.csv.",
        ),
    ] = None,
    radii: Annotated[
        Literal["with", "without", "only"] | None,
        typer.Option(help="The Einstein-radius networks. Default: with, for ground and space."),
    ] = None,
    architecture: Annotated[
        str | None,
        _recipe(
            "Ours: polar, dihedral, compact. The paper's: baseline, residual, views, invariant. "
            "Members take several, as in baseline,invariant, in turn."
        ),
    ] = None,
    recipe: Annotated[
        Literal["rounds", "fast", "paper"] | None,
        _recipe("Default: rounds for our architectures, and fast for the paper's."),
    ] = None,
    start: Annotated[str | None, _recipe("A model whose weights the members start from.")] = None,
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
    scheduler: SchedulerOption = None,
    **reading: Any,
) -> None:
    """Train a model on simulations or on labelled stamps. Run it again to resume."""
    from lensfinder.operations.train import train

    (model,) = train(
        out, instrument=instrument, data=data, labels=labels, radii=radii,
        architecture=architecture, recipe=recipe, members=members, shared_rounds=shared_rounds,
        member_rounds=member_rounds, stamps=stamps, steps=steps, epochs=epochs, passes=passes,
        held_out=held_out, seed=seed, survey=survey, device=device,
        overwrite=overwrite, workers=workers,
        scheduler=scheduler, start=start, batch_size=batch_size, learning_rate=learning_rate,
        **reading,
    )  # fmt: skip
    print(f"Model: {model['folder']} ({model['members']} members, bands {model['bands']})")
    print("Its README.md gives held-out scores, and curves.png the losses. Use it with --model.")
