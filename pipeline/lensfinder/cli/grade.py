from typing import Annotated

import typer

from lensfinder.cli.rank import RunArgument


def command(
    run: RunArgument,
    grader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who is grading. Default: your login name.")
    ] = None,
    import_: Annotated[
        str | None,
        typer.Option("--import", metavar="TABLE", help="Add the grades in a table and stop."),
    ] = None,
    port: Annotated[int, typer.Option(help="The page's port on loopback; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option("--browser", help="Open the page.")] = False,
) -> None:
    """Grade candidates from the keyboard on a local page, or import grades."""
    from lensfinder.operations.grade import grade

    grades = grade(run, grader=grader, import_=import_, port=port, browser=browser)
    print(
        f"The run holds {len(grades):,} grades of {len(set(grades['id']) - {''}):,} objects. "
        "`lensfinder report` shows the purity, and `lensfinder rank` takes lenses out of the null."
    )
