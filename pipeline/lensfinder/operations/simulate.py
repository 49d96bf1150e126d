"""The `simulate` command: labelled stamps, or a mock survey with its truth table."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from lensfinder.operations.declaration import command
from lensfinder.options import InstrumentName, Location, Option, Overwrite, Seed, Words

if TYPE_CHECKING:
    from astropy.table import Table


_survey = partial(Option, panel="With --kind survey")


@command
def simulate(
    out: Annotated[Location, Option("The folder to write, local or a URL.", "DIR")],
    *,
    kind: Annotated[
        Literal["stamps", "survey"],
        Option("Labelled stamps in Zarr, or FITS tiles with a truth table."),
    ] = "stamps",
    instrument: Annotated[
        InstrumentName,
        Option('Pixels of 0.2" or of 0.1". The last two imitate the lens challenge.'),
    ] = "ground",
    bands: Annotated[
        Words | None, Option("Some of u,g,r,vis,i,z,y,j,h,k. Default: the instrument's.")
    ] = None,
    population: Annotated[
        Literal["training", "unfamiliar"],
        Option("unfamiliar has galaxies that the shipped models never saw."),
    ] = "training",
    lens_fraction: Annotated[
        float | None,
        Option("Of the truth table. Default: 0.45 of stamps, 0.03 of a survey.", ge=0, le=1),
    ] = None,
    psf_fwhm: Annotated[
        float | None, Option("In arcsec. Default: as in training.", ge=0.05, le=3)
    ] = None,
    depth: Annotated[
        float | None,
        Option("The magnitude of one sigma in one pixel. Default: as in training.", ge=24, le=35),
    ] = None,
    seed: Seed = 0,
    count: Annotated[int | None, Option("How many stamps. Default: 1000.", ge=1)] = None,
    tiles: Annotated[
        int | None, _survey("How many, laid out in a square. Default: 4.", ge=1, le=100_000)
    ] = None,
    tile_px: Annotated[
        int | None, _survey("A tile's side, up to 8192. Default: 1500.", ge=128, le=8192)
    ] = None,
    overlap_px: Annotated[
        int | None, _survey("Shared with a neighbour. Default: 120.", ge=0)
    ] = None,
    psf_axis_ratio: Annotated[
        float | None, _survey("Default: 1, a round PSF.", ge=0.4, le=1)
    ] = None,
    noise_correlation: Annotated[
        float | None,
        _survey("The sigma, in pixels, that smooths the noise. Default: 0.4.", ge=0, le=3),
    ] = None,
    overwrite: Overwrite = False,
) -> Table:
    """Simulate labelled stamps or a mock survey.

    Returns the truth table. The same options give the same pixels.
    """
    options = dict(locals())
    from lensfinder.io.outputs import Outputs
    from lensfinder.simulation.driver import write_simulation
    from lensfinder.simulation.settings import SimulationSettings
    from lensfinder.storage.catalogs import to_astropy

    settings = SimulationSettings.taken_from(options)
    outputs = Outputs.into(out, "simulate", overwrite=overwrite)
    return to_astropy(write_simulation(outputs, settings))
