from typing import Annotated

import typer

from lensfinder.cli.completeness import PsfFwhm
from lensfinder.cli.options import Overwrite
from lensfinder.cli.search import DeviceOption


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished search.")],
    out: Annotated[str, typer.Option(metavar="MODEL", help="A new folder for the model.")],
    bands: Annotated[
        str | None,
        typer.Option(help="Any that the tiles have, such as g,r,i,z. Default: the run's model's."),
    ] = None,
    examples: Annotated[
        int, typer.Option(help="Lenses to paint. Each takes about 35 kB of memory for each band.")
    ] = 8000,
    steps: Annotated[int, typer.Option(help="Training steps for each member.")] = 400,
    psf_fwhm: PsfFwhm = None,
    seed: Annotated[int, typer.Option(help="Decides the held-out regions and the arcs.")] = 0,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
) -> None:
    """Fine-tune a run's model on the survey's own galaxies and grades."""
    from lensfinder.adaptation.card import result_lines
    from lensfinder.bundles.bundle import load_bundle
    from lensfinder.io.files import Folder
    from lensfinder.operations.adapt import adapt
    from lensfinder.training.cards import CARD

    adapt(
        run, out, bands=bands, examples=examples, steps=steps, psf_fwhm=psf_fwhm, seed=seed,
        device=device,
        overwrite=overwrite,
    )  # fmt: skip
    bundle = load_bundle(Folder(out).url)
    record = bundle.manifest.recipe["adaptation"]
    print(*result_lines(record), f"Model card: {bundle.folder}/{CARD}", sep="\n")
    if record["verdict"] == "better":
        print(f"To use it, run the search again with --model {bundle.folder}")
