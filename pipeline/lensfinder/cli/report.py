from typing import Annotated

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.rank import Clear, RunArgument


def command(
    run: RunArgument,
    prevalence: Annotated[
        float | None,
        typer.Option(help="The share of lenses assumed for expected purity. Default: 0.001."),
    ] = None,
    gallery: Annotated[
        int | None, typer.Option(metavar="N", help="Candidates to picture. Default: 24.")
    ] = None,
    clear: Clear = None,
    json: Annotated[bool, typer.Option("--json", help="Print the report's figures.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write the threshold report: one HTML file, and its figures as JSON."""
    from lensfinder.operations.report import report
    from lensfinder.run import Run
    from lensfinder.storage.records import REPORT, REPORT_NUMBERS

    report(run, prevalence=prevalence, gallery=gallery, clear=clear, overwrite=overwrite)
    folder = Run.open(run).folder
    if json:
        print(folder.read(REPORT_NUMBERS).decode(), end="")
    else:
        print(f"Wrote {folder}/{REPORT} and {REPORT_NUMBERS}.")
