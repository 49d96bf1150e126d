"""The flows that make models."""

from typing import Any, Literal

from astropy.table import Table
from prefect.artifacts import create_markdown_artifact

import lensfinder
from lensfinder.errors import redact_text
from lensfinder.execution.clusters import Device
from lensfinder.io.files import Folder
from lensfinder.training.cards import CARD
from lensfinder.training.settings import InstrumentName
from lensfinder_core.training.recipes import RecipeName
from lensfinder_flows import artifacts
from lensfinder_flows.credentials import Url, redacting_flow
from lensfinder_flows.tasks import run_stage


@redacting_flow
def train_model(
    out: Url,
    instrument: InstrumentName | None = None,
    data: Url | None = None,
    labels: Url | None = None,
    radii: Literal["with", "without", "only"] | None = None,
    architecture: str | list[str] | None = None,
    recipe: RecipeName | None = None,
    start: Url | None = None,
    members: int | None = None,
    shared_rounds: int | None = None,
    member_rounds: int | None = None,
    stamps: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    epochs: float | None = None,
    passes: int | None = None,
    held_out: int | None = None,
    seed: int | None = None,
    survey: Url | None = None,
    overwrite: bool = False,
    device: Device = "auto",
    workers: int | None = None,
    scheduler: Url | None = None,
    reading: dict[str, Any] | None = None,
) -> Table:
    """Train a model into the folder `out`, as `lensfinder train`. Run it again to resume."""

    def train() -> Table:
        model = lensfinder.train(
            out, instrument=instrument, data=data, labels=labels, radii=radii,
            architecture=architecture, recipe=recipe, members=members, shared_rounds=shared_rounds,
            member_rounds=member_rounds, stamps=stamps, steps=steps, epochs=epochs, passes=passes,
            held_out=held_out, seed=seed, survey=survey, device=device, workers=workers,
            overwrite=overwrite,
            scheduler=scheduler, start=start, batch_size=batch_size, learning_rate=learning_rate,
            **reading or {},
        )  # fmt: skip
        _show_card(out)
        return model

    return run_stage("train", train)


@redacting_flow
def adapt_model(
    run: Url,
    out: Url,
    bands: str | list[str] | None = None,
    examples: int = 8000,
    steps: int = 400,
    psf_fwhm: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    device: Device = "auto",
) -> Table:
    """Fine-tune a run's model on its survey into the new folder `out`, as `lensfinder adapt`."""

    def adapt() -> Table:
        trial = lensfinder.adapt(
            run, out, bands=bands, examples=examples, steps=steps, psf_fwhm=psf_fwhm, seed=seed,
            overwrite=overwrite, device=device,
        )  # fmt: skip
        artifacts.show_table("trial", trial, f"The adapted model is {trial.meta['verdict']}")
        _show_card(out)
        return trial

    return run_stage("adapt", adapt)


def _show_card(model: str) -> None:
    if card := Folder(model).read_if_present(CARD):
        create_markdown_artifact(redact_text(card.decode()), key="model-card")
