"""The `adapt` command: fine-tune a run's model on the survey that it searched."""

from typing import TYPE_CHECKING, Annotated

from lensfinder.operations.declaration import command
from lensfinder.options import (
    DeviceOption,
    Location,
    Option,
    Overwrite,
    PsfFwhm,
    RunArgument,
    Words,
)

if TYPE_CHECKING:
    from astropy.table import Table


@command
def adapt(
    run: RunArgument,
    out: Annotated[Location, Option("A new folder for the model.", "MODEL")],
    *,
    bands: Annotated[
        Words | None,
        Option("Any that the tiles have, such as g,r,i,j. Default: the run's model's."),
    ] = None,
    examples: Annotated[
        int, Option("Lenses to inject. Each takes about 35 kB of memory for each band.")
    ] = 8000,
    steps: Annotated[int, Option("Training steps for the new member.")] = 2000,
    psf_fwhm: PsfFwhm = None,
    seed: Annotated[int, Option("Decides the held-out regions and the arcs.")] = 0,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
) -> Table:
    """Give a run's model a further member, trained on the survey's own galaxies and grades.

    Returns the figures before and after. Their `meta["verdict"]` is "better", "no better" or
    "worse". The run is left as it is.
    """
    options = dict(locals())
    from lensfinder.adaptation.driver import adapt_run
    from lensfinder.adaptation.settings import AdaptSettings
    from lensfinder.io.outputs import Outputs
    from lensfinder.storage.run_folder import RunFolder

    settings = AdaptSettings.taken_from(options)
    opened = RunFolder.open(run)
    return adapt_run(opened, Outputs.into(out, "adapt", overwrite=overwrite), settings, device)
