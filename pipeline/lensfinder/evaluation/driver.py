"""Score labelled cutouts, and write the figures and plots."""

import logging

import numpy as np
import pyarrow as pa
from astropy.table import Table

from lensfinder.bundles.bundle import canonical
from lensfinder.bundles.scorer import Scorer
from lensfinder.errors import InputError, redact
from lensfinder.evaluation.metrics import MetricRow, committee_rows, embed_both_domains, radius_rows
from lensfinder.evaluation.plots import RadiusSample, plot_radii, plot_roc
from lensfinder.execution.clusters import Device
from lensfinder.io.files import Location
from lensfinder.io.outputs import Outputs
from lensfinder.searching.cutout_scores import EXACT_CUTOUTS, band_notes, cutout_batches
from lensfinder.storage.formats import write_table
from lensfinder.surveys.cutouts.files import CutoutFile
from lensfinder.surveys.images.band_choice import choose_model
from lensfinder.surveys.measuring import measure_noise
from lensfinder.training.cutouts import LabelledCutouts
from lensfinder_core.cutting import Floats

METRICS, ROC_PLOT, RADII_PLOT = "metrics.csv", "roc.png", "radii.png"

log = logging.getLogger(__name__)


def evaluate_cutouts(
    given: LabelledCutouts, outputs: Outputs | None, model: Location | None, device: Device
) -> Table:
    known = given.labels
    if outputs:
        inputs = [known.source, *(url for cutout in given.files for url in cutout.urls())]
        outputs.check([METRICS, ROC_PLOT, RADII_PLOT], inputs)
    model = model or _one_model(given.files)
    scorer = Scorer.of(canonical(model), device=device, exact=len(known.is_lens) <= EXACT_CUTOUTS)
    logits, estimate, sigma = _measure(given, scorer)
    lenses, others = (logits[(known.is_lens == c) & np.isfinite(logits).all(1)] for c in (1, 0))
    if left_out := len(logits) - len(lenses) - len(others):
        log.warning("%d of %d cutouts have no label or no score.", left_out, len(logits))
    rows: list[MetricRow] = []
    plots: dict[str, bytes] = {}
    if len(lenses) and len(others):
        rows += committee_rows(lenses, others)
        plots |= {ROC_PLOT: plot_roc(lenses, others)} if outputs else {}
    if (measured := np.isfinite(estimate)).any():
        simulated, embeddings = embed_both_domains(scorer.bundle, given.files, measured)
        radii = known.theta_e_arcsec[measured], estimate[measured], sigma[measured]
        rows += radius_rows("given", *radii) + radius_rows("simulated", *simulated[:3])
        domains = {"simulated": simulated, "given": RadiusSample(*radii, embeddings)}
        plots |= {RADII_PLOT: plot_radii(domains)} if outputs else {}
    if not rows:
        raise InputError(
            f"{known.source} labels {len(lenses)} lenses and {len(others)} non-lenses. Expected "
            "some of each, or Einstein radii and a model that measures them."
        )
    if outputs:
        _write(outputs, rows, plots)
    return Table(
        rows=rows, names=MetricRow._fields, meta={"model": redact(model), "plots": list(plots)}
    )


def _measure(given: LabelledCutouts, model: Scorer) -> tuple[Floats, Floats, Floats]:
    """Every member's logit of labelled objects, and a radius and its error where one is known."""
    manifest, known = model.bundle.manifest, given.labels
    for note in band_notes(given.files, manifest):
        log.info("%s", note)
    logits = np.full((len(known.is_lens), len(manifest.committee)), np.nan)
    radii, done = np.full((2, len(logits)), np.nan), 0
    has_radius = np.isfinite(known.theta_e_arcsec) & (known.is_lens != 0)
    for batch in cutout_batches(given.files, manifest):
        rows, usable = done + np.arange(len(batch.pixels)), measure_noise(batch.pixels)[1]
        wanted = usable & ~np.isnan(known.is_lens[rows])
        logits[rows[wanted]] = model.committee().score(batch.pixels[wanted]).members
        wanted = usable & has_radius[rows]
        found = model.radii(batch.pixels[wanted])
        radii[:, rows[wanted]] = [
            found[name].to_numpy() for name in ("theta_e_arcsec", "theta_e_err_arcsec")
        ]
        done += len(rows)
    return logits, radii[0], radii[1]


def _one_model(cutouts: list[CutoutFile]) -> str:
    chosen = {choose_model(cutout.tile) for cutout in cutouts}
    if len(chosen) > 1:
        raise InputError(
            "Some of these cutouts suit the model space and some ground, whose scores cannot be "
            "compared. Evaluate them apart, or give --model."
        )
    return chosen.pop()


def _write(outputs: Outputs, rows: list[MetricRow], plots: dict[str, bytes]) -> None:
    write_table(outputs, METRICS, [pa.Table.from_pylist([row._asdict() for row in rows])], {})
    for name in (ROC_PLOT, RADII_PLOT):
        if name in plots:
            outputs.write(name, plots[name])
        elif outputs.has_record(name):
            outputs.remove(name)
