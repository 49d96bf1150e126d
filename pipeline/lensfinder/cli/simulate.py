from typing import Annotated, Any, Literal

import typer

from lensfinder.cli.options import Overwrite

Seed = Annotated[int, typer.Option(help="No seed repeats what a shipped model was trained on.")]


def _survey(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="With --kind survey")


def command(
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write, local or a URL.")],
    kind: Annotated[
        Literal["stamps", "survey"],
        typer.Option(help="Labelled stamps in Zarr, or FITS tiles with a truth table."),
    ] = "stamps",
    instrument: Annotated[
        Literal["ground", "space", "challenge-ground", "challenge-space"],
        typer.Option(help='Pixels of 0.2" or of 0.1". The last two imitate the lens challenge.'),
    ] = "ground",
    bands: Annotated[
        str | None,
        typer.Option(help="Some of u,g,r,vis,i,z,y,j,h,k. Default: the instrument's."),
    ] = None,
    population: Annotated[
        Literal["training", "unfamiliar"],
        typer.Option(help="unfamiliar has galaxies that the shipped models never saw."),
    ] = "training",
    lens_fraction: Annotated[
        float | None,
        typer.Option(help="Of the truth table. Default: 0.45 of stamps, 0.03 of a survey."),
    ] = None,
    psf_fwhm: Annotated[
        float | None, typer.Option(help="In arcsec. Default: as in training.")
    ] = None,
    depth: Annotated[
        float | None,
        typer.Option(help="The magnitude of one sigma in one pixel. Default: as in training."),
    ] = None,
    seed: Seed = 0,
    count: Annotated[int | None, typer.Option(help="How many stamps. Default: 1000.")] = None,
    tiles: Annotated[int | None, _survey("How many, laid out in a square. Default: 4.")] = None,
    tile_px: Annotated[int | None, _survey("A tile's side, up to 8192. Default: 1500.")] = None,
    overlap_px: Annotated[int | None, _survey("Shared with each neighbour. Default: 120.")] = None,
    psf_axis_ratio: Annotated[float | None, _survey("Default: 1, a round PSF.")] = None,
    noise_correlation: Annotated[
        float | None, _survey("The sigma, in pixels, that smooths the noise. Default: 0.4.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate labelled stamps or a mock survey."""
    from lensfinder.io.files import Folder
    from lensfinder.operations.simulate import simulate

    truth = simulate(
        out, kind=kind, instrument=instrument, bands=bands, population=population,
        lens_fraction=lens_fraction, psf_fwhm=psf_fwhm, depth=depth, seed=seed, count=count,
        tiles=tiles, tile_px=tile_px, overlap_px=overlap_px, psf_axis_ratio=psf_axis_ratio,
        noise_correlation=noise_correlation, overwrite=overwrite,
    )  # fmt: skip
    print(f"{len(truth):,} labelled objects, {truth['is_lens'].sum():,} of them lenses.")
    if kind == "stamps":
        print(f"Stamps: {Folder(out)}/stamps.zarr")
    else:
        print(f"Tiles: {Folder(out)}/tiles\nTruth: {Folder(out)}/truth.csv")
