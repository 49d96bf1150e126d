"""The `inspect` command: how files will be read, and what searching them will cost."""

from typing import TYPE_CHECKING, Annotated, Unpack

from lensfinder.errors import InputError, redact
from lensfinder.operations.declaration import command
from lensfinder.options import (
    CatalogOption,
    Inputs,
    Location,
    ModelOption,
    Option,
    Overwrite,
    Reading,
    SurveyOption,
)

if TYPE_CHECKING:
    from astropy.table import Table


@command
def inspect(
    inputs: Inputs,
    *,
    model: ModelOption = None,
    catalog: CatalogOption = None,
    survey: SurveyOption = None,
    write: Annotated[
        Location | None, Option("Save the settings as a commented survey.toml.", "FILE")
    ] = None,
    limit: Annotated[int, Option("Read the headers of this many tiles; 0 reads all.", ge=0)] = 100,
    overwrite: Overwrite = False,
    **reading: Unpack[Reading],
) -> Table:
    """Show how the files will be read, and estimate objects, disk and time.

    Returns a row for each image, noise map and mask, and for all that is ignored or refused. `use`
    says which it is, and `note` why. `meta` holds the estimates `objects`, `disk_bytes`,
    `core_seconds` and `area_deg2`, scaled up if `limit` left tiles unread. `seconds` is the time on
    this machine's `cores`, and `gpu_seconds` the least with its GPUs, if they would gain any.
    """
    from lensfinder.io.files import absolute
    from lensfinder.io.globbing import as_list
    from lensfinder.io.outputs import Outputs
    from lensfinder.searching.inspection import inspect_survey, settings_text
    from lensfinder.surveys.survey import load_survey

    found = load_survey(inputs, survey=survey, catalog=catalog, **reading)
    if write is not None:
        outputs, name = Outputs.beside(write, "inspect", overwrite=overwrite)
        if not name.lower().endswith(".toml"):
            raise InputError(f"{redact(write)}: give --write a name that ends in .toml.")
        outputs.check([name], [*as_list(inputs), survey])
    table = inspect_survey(found, model, limit)
    if write is not None:
        outputs.write(name, settings_text(absolute(write), found, table))
    return table
