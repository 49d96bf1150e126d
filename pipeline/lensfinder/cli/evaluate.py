from typing import Annotated, Any

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.reading import SurveyOption, with_reading_options
from lensfinder.cli.search import DeviceOption, ModelOption
from lensfinder.errors import redact


@with_reading_options
def command(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Cutouts, or a set that `simulate` wrote."),
    ],
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="TABLE",
            help="Columns file or id, and is_lens, theta_e_arcsec or both. Default: the set's "
            "own labels, or labels.csv or classifications.csv in the folder.",
        ),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the figures and plots here.")
    ] = None,
    model: ModelOption = None,
    survey: SurveyOption = None,
    device: DeviceOption = "auto",
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Measure a model's scores and Einstein radii against known labels."""
    from lensfinder.evaluation.metrics import summary
    from lensfinder.operations.evaluate import METRICS, evaluate

    table = evaluate(
        files, out, labels=labels, model=model, survey=survey, device=device, overwrite=overwrite,
        **reading,
    )  # fmt: skip
    print(summary(table))
    if out is not None:
        print(f"Wrote {', '.join([METRICS, *table.meta['plots']])} to {redact(out)}.")
