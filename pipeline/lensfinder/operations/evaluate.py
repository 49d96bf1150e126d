"""The `evaluate` command: how well a model does on cutouts whose truth is known."""

from typing import TYPE_CHECKING, Annotated, Unpack

from lensfinder.operations.declaration import command
from lensfinder.options import (
    Argument,
    DeviceOption,
    Location,
    Locations,
    ModelOption,
    Option,
    Overwrite,
    Reading,
    SurveyOption,
)

if TYPE_CHECKING:
    from astropy.table import Table


@command
def evaluate(
    files: Annotated[
        Locations, Argument("Cutouts, or a set that `simulate` wrote.", "FILE...", repeats=True)
    ],
    out: Annotated[Location | None, Option("Write the figures and plots here.", "DIR")] = None,
    *,
    labels: Annotated[
        Location | None,
        Option(
            "Columns file or id, and is_lens, theta_e_arcsec or both. Default: the set's own "
            "labels, or labels.csv or classifications.csv in the folder.",
            "TABLE",
            in_memory="table",
        ),
    ] = None,
    model: ModelOption = None,
    survey: SurveyOption = None,
    device: DeviceOption = "auto",
    overwrite: Overwrite = False,
    **reading: Unpack[Reading],
) -> Table:
    """Measure a model's scores and Einstein radii against known labels.

    Returns a row for each figure: the committee's if both classes are labelled, and the radii's
    if they are known.
    """
    from lensfinder.evaluation.driver import evaluate_cutouts
    from lensfinder.io.outputs import Outputs
    from lensfinder.training.cutouts import LabelledCutouts

    given = LabelledCutouts.find(files, labels, survey=survey, **reading)
    outputs = None if out is None else Outputs.into(out, "evaluate", overwrite=overwrite)
    return evaluate_cutouts(given, outputs, model, device)
