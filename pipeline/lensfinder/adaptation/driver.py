"""The steps of `adapt`: sample the survey, fine-tune, validate and save."""

import logging
import tempfile
from typing import Any

import numpy as np
from astropy.table import Table

from lensfinder.adaptation import card, tuning
from lensfinder.adaptation.band_transfer import Draft, in_bands
from lensfinder.adaptation.examples import choose_hosts, favour_early_types
from lensfinder.adaptation.regions import divide
from lensfinder.adaptation.sample import Sample, measure
from lensfinder.adaptation.settings import AdaptSettings
from lensfinder.adaptation.validation import BandedCommittee, validate, verdict
from lensfinder.bundles.bundle import Arrays, Bundle, null_key, save_bundle
from lensfinder.errors import InputError
from lensfinder.execution.clusters import Device, resolve_device
from lensfinder.io.files import Folder
from lensfinder.io.outputs import Outputs
from lensfinder.storage.run_folder import RunFolder
from lensfinder.training import model_folder
from lensfinder.training.cards import CARD
from lensfinder.training.designs import SMALL
from lensfinder_core.committee import Committee
from lensfinder_core.cutting import Floats

log = logging.getLogger(__name__)


def adapt_run(run: RunFolder, outputs: Outputs, settings: AdaptSettings, device: Device) -> Table:
    base, where = run.bundle(), resolve_device(device)
    _require_compact(base)
    wanted = settings.bands or base.manifest.bands
    inputs = [f"{run.folder.url}/", f"{base.folder.url}/"]
    with model_folder.working_in(outputs, "adapt", inputs):
        regions = divide(run, settings.seed)
        sample = favour_early_types(measure(run, regions, wanted, settings.psf_fwhm), base)
        for line in card.condition_lines(card.conditions(sample)):
            log.info("%s", line)
        draft = in_bands(base, wanted, sample)
        record = _adapt(base, draft, sample, settings, outputs.folder, where)
    return Table(record["trial"], meta={"verdict": record["verdict"]})


def _require_compact(base: Bundle) -> None:
    if others := {spec.architecture for spec in base.manifest.committee} - set(SMALL):
        raise InputError(
            f"The run was scored by {', '.join(sorted(others))} networks, and adapt fine-tunes "
            f"only {', '.join(SMALL)}. Search with a shipped model first."
        )


def _adapt(
    base: Bundle, draft: Draft, sample: Sample, settings: AdaptSettings, out: Folder, device: str
) -> dict[str, Any]:
    # A survey too small to judge by is refused before the training, not after.
    choose_hosts(sample, "null", 1, settings.seed)
    draft, counts = tuning.with_further_member(draft, sample, settings, device)
    log.info("Scoring the held-out regions with both models.")
    old = BandedCommittee(base.committee(device), base.manifest.bands)
    weights = draft.manifest.weights
    larger = Committee(draft.committee, base.scheme(), weights=weights, device=device)
    new = BandedCommittee(larger, draft.manifest.bands)
    trial = validate(sample, old, new, settings.examples // 4, settings.seed)
    held_out = tuning.simulated_scores(new.committee, new.bands, sample, settings)
    null = held_out[null_key(sample.bands)]
    draft = tuning.refit_screen(base, draft, new.committee, null, sample, settings)
    with tempfile.TemporaryDirectory() as scratch:
        interim = save_bundle(scratch, draft.manifest, regressors=draft.regressors)
        draft, radii = tuning.tune_radii(interim, draft, sample, settings.seed, device)
    given_up = ~sample.column("held_out")
    positions = np.column_stack([sample.column(axis)[given_up] for axis in ("ra", "dec")])
    record = {
        "base": base.manifest.name,
        "base_fingerprint": base.fingerprint(),
        "settings": settings.model_dump(mode="json"),
        "conditions": card.conditions(sample),
        "examples": counts,
        "set_aside": len(positions),
        "trial": trial,
        "verdict": verdict(trial),
        "radii": radii,
    }
    _save(out, base, draft, record, held_out, np.concatenate([base.trained_on(), positions]))
    return record


def _save(
    out: Folder,
    base: Bundle,
    draft: Draft,
    record: dict[str, Any],
    held_out: Arrays,
    trained_on: Floats,
) -> None:
    update = {
        "name": out.path.rpartition("/")[2],
        "description": f"The model {record['base']}, adapted to one survey.",
        "recipe": {k: v for k, v in draft.manifest.recipe.items() if k == "regressors"}
        | {"adaptation": record},
    }
    manifest = draft.manifest.model_copy(update=update)
    out.write(CARD, card.model_card(manifest))
    save_bundle(
        out.url,
        manifest,
        committee=draft.committee,
        regressors=draft.regressors,
        screen=base.networks("screen"),
        held_out=held_out,
        trained_on=np.unique(trained_on, axis=0),
    )
