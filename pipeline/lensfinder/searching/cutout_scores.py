"""Scores and Einstein radii for ready-made cutouts."""

import itertools
import logging
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.bundles.bundle import Manifest, canonical
from lensfinder.bundles.scorer import Scorer, with_radii
from lensfinder.errors import InputError, redact
from lensfinder.execution.clusters import Device
from lensfinder.io.files import Location
from lensfinder.searching.planning import bands_for, describe_choice
from lensfinder.searching.unit_tables import spread
from lensfinder.surveys.cutouts.files import CutoutFile
from lensfinder.surveys.cutouts.reading import CutoutBatch, read_cutouts
from lensfinder.surveys.images.band_choice import choose_model
from lensfinder.surveys.measuring import measure_noise

# Up to this many, float32 throughout costs seconds at most.
EXACT_CUTOUTS = 5000
FIRST_COLUMNS = ("file", "score", "theta_e_arcsec", "theta_e_err_arcsec")

log = logging.getLogger(__name__)


def score_cutouts(cutouts: list[CutoutFile], model: Location | None, device: Device) -> pa.Table:
    exact = sum(cutout.count for cutout in cutouts) <= EXACT_CUTOUTS
    parts: list[pa.Table] = []
    notes: dict[str, None] = {}
    for location, alike in itertools.groupby(cutouts, lambda c: model or choose_model(c.tile)):
        scorer, group = Scorer.of(canonical(location), device=device, exact=exact), list(alike)
        notes |= dict.fromkeys(band_notes(group, scorer.bundle.manifest))
        parts += _scored(group, scorer)
    if not parts:
        raise InputError(f"{redact(cutouts[0].tile.images[0].plane.url)} holds no cutouts.")
    for note in notes:
        log.info("%s", note)
    table = pa.concat_tables(parts)
    table = table.select(
        [*FIRST_COLUMNS, *(c for c in table.column_names if c not in FIRST_COLUMNS)]
    )
    if table["id"].null_count == len(table):
        table = table.drop_columns("id")
    if blank := table["score"].null_count:
        first = table.filter(pc.is_null(table["score"]))["file"][0]
        log.warning("%d cutouts have no measurable noise and no score, as in %s.", blank, first)
    return table


def band_notes(cutouts: list[CutoutFile], manifest: Manifest) -> list[str]:
    """What to tell the user, once, of the bands that the model reads."""
    choices = (bands_for(cutout.tile, manifest) for cutout in cutouts)
    return list(dict.fromkeys(n for choice in choices for n in describe_choice(manifest, choice)))


def cutout_batches(cutouts: Sequence[CutoutFile], manifest: Manifest) -> Iterator[CutoutBatch]:
    """As stamps in the bands and the pixels of a model."""
    return read_cutouts(
        cutouts,
        model_bands=manifest.bands,
        pixel_scale_arcsec=manifest.pixel_scale_arcsec,
        pixel_scale_range_arcsec=manifest.pixel_scale_range_arcsec,
    )


def _scored(cutouts: list[CutoutFile], model: Scorer) -> Iterator[pa.Table]:
    manifest = model.bundle.manifest
    for batch in cutout_batches(cutouts, manifest):
        (usable,) = measure_noise(batch.pixels)[1].nonzero()
        pixels, count = batch.pixels[usable], len(batch.rows)
        scored = model.score([pixels])
        scores, radii = (spread(t, usable, count) for t in (scored, model.radii(pixels, scored)))
        table = with_radii(batch.rows, radii)
        for name in ("score", "probability", "score_spread"):
            table = table.append_column(name, scores[name])
        table = table.append_column("model", pa.repeat(manifest.name, count))
        yield table.append_column("model_fingerprint", pa.repeat(model.fingerprint, count))
