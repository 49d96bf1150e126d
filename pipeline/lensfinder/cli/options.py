"""Options that several commands share."""

from typing import Annotated

import typer

Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Replace files that this command did not write or that were edited. Never an input.",
    ),
]
