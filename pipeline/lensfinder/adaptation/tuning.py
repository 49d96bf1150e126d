"""Train a further member, and make the held-out scores and radii that its bundle needs."""

import copy
import logging
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder.adaptation.band_transfer import Draft
from lensfinder.adaptation.examples import choose_hosts, gather_examples, painted, simulated
from lensfinder.adaptation.sample import Sample
from lensfinder.adaptation.settings import AdaptSettings
from lensfinder.bundles.bundle import Bundle, null_key
from lensfinder.training.cards import lens_key
from lensfinder.training.regressors import adapt_regressors
from lensfinder_core.committee import Committee
from lensfinder_core.schemes import SCHEMES
from lensfinder_core.sim.populations import Population
from lensfinder_core.training.distillation import guarded_score, safe_cuts
from lensfinder_core.training.recipes import Recipe
from lensfinder_core.training.samplers import HardExamples
from lensfinder_core.training.trainer import Trainer, in_half_precision

LEARNING_RATE = 0.008
# A few galaxies are soon learned by heart. With this many, the new member counts as much as all the
# others together, and it never counts for more than `MOST_TRUST` of the committee.
EVEN_TRUST_HOSTS = 200
MOST_TRUST = 0.7
RADIUS_CANDIDATES = 300

log = logging.getLogger(__name__)


def with_further_member(
    draft: Draft, sample: Sample, settings: AdaptSettings, device: str
) -> tuple[Draft, dict[str, int]]:
    """Add a copy of the first member, trained on the survey; and count each kind of example."""
    manifest, scheme = draft.manifest, SCHEMES[draft.manifest.preprocessing]
    pool, counts = gather_examples(sample, manifest.bands, scheme, settings.examples, settings.seed)
    log.info("Training on %s.", ", ".join(f"{n:,} {name}" for name, n in counts.items() if n))
    recipe, steps = Recipe(learning_rate=LEARNING_RATE, seed=settings.seed), settings.steps
    sampler = HardExamples(lambda *_: pool, steps, recipe.batch_size, (recipe.seed,))
    member = copy.deepcopy(draft.committee[0])
    in_half_precision(Trainer(member, recipe, sampler, steps=steps, device=device).finish())
    hosts, weights = counts["unpainted galaxies"], manifest.weights or (1.0,) * len(draft.committee)
    odds = min(hosts / EVEN_TRUST_HOSTS, MOST_TRUST / (1 - MOST_TRUST))
    update = {
        "committee": (*manifest.committee, manifest.committee[0]),
        "weights": (*weights, round(odds * sum(weights), 3)),
    }
    members = [*draft.committee, member]
    return Draft(manifest.model_copy(update=update), members, draft.regressors), counts


def simulated_scores(
    committee: Committee, bands: tuple[str, ...], sample: Sample, settings: AdaptSettings
) -> dict[str, NDArray[np.float32]]:
    """The new model's simulated null and lenses, at the survey's seeing and depth."""
    arrays, count = {}, settings.examples
    for key, fraction, size, stream in (
        (null_key(sample.bands), 0, count, 5),
        (lens_key(sample.bands), 1, count // 8, 6),
    ):
        batches = simulated(
            sample, bands, Population(lens_fraction=fraction), size, settings.seed, stream
        )
        arrays[key] = np.concatenate(
            [committee.score(x[truth["is_lens"] == fraction]).score for x, truth in batches]
        )
    return arrays


def refit_screen(
    base: Bundle,
    draft: Draft,
    committee: Committee,
    null: NDArray[np.float32],
    sample: Sample,
    settings: AdaptSettings,
) -> Draft:
    """Lower the screen's cuts, if they stop painted lenses that the new committee finds."""
    record, bands = base.manifest.screen, draft.manifest.bands
    if record is None:
        return draft
    networks, guarded = base.networks("screen"), guarded_score(null)
    hosts = choose_hosts(sample, "usable", settings.examples // 4, settings.seed)
    lenses = (
        f.arranged(p, f.new, bands) for f, _, p, _ in painted(sample, hosts, settings.seed, 8)
    )
    screen = None
    if safe := safe_cuts(networks, committee, lenses, guarded):
        cuts = list(map(min, record.cuts, safe, strict=False))
        screen = record.of(record.networks, cuts, guarded)
    return replace(draft, manifest=draft.manifest.model_copy(update={"screen": screen}))


def tune_radii(
    bundle: Bundle, draft: Draft, sample: Sample, seed: int, device: str
) -> tuple[Draft, dict[str, Any]]:
    """Adapt `bundle`'s radius networks to the best candidates, if their guard allows it."""
    if not draft.regressors:
        return draft, {"accepted": False, "reason": "the model has none for these bands"}
    bands = draft.manifest.bands
    best = np.argsort(-sample.column("score"), kind="stable")[:RADIUS_CANDIDATES]
    candidates = [part.arranged(p, part.new, bands) for part, _, p in sample.stamps(best)]
    hosts = choose_hosts(sample, "null", RADIUS_CANDIDATES, seed)
    lenses = [(f.arranged(p, f.new, bands), r) for f, _, p, r in painted(sample, hosts, seed, 7)]
    pixels, radii = (np.concatenate(column) for column in zip(*lenses, strict=True))
    result = adapt_regressors(
        bundle, np.concatenate(candidates), painted=(pixels, radii), seed=seed, device=device
    )
    if result.accepted:
        update = {"radius_calibration": result.estimator.calibration.to_json()}
        manifest = draft.manifest.model_copy(update=update)
        draft = Draft(manifest, draft.committee, list(result.estimator.networks))
    return draft, {"accepted": result.accepted, "reason": result.reason, **result.figures}
