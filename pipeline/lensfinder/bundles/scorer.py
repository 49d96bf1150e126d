"""Models as a worker holds them: loaded by the first task that needs them, once in a process."""

import functools
import itertools
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensfinder.bundles import architectures
from lensfinder.bundles.bundle import Bundle, load_bundle
from lensfinder.execution.clusters import Device, resolve_device
from lensfinder.flags import Flag
from lensfinder_core.cutting import Pixels
from lensfinder_core.sim.populations import LENS_KINDS

if TYPE_CHECKING:
    from torch import Tensor

    from lensfinder_core.blocks import Measured
    from lensfinder_core.committee import Committee, Logits, Scores
    from lensfinder_core.radii import RadiusEstimator
    from lensfinder_core.screening import Screen

# Stamps that beat this share of simulated non-lenses are scored again in float32.
EXACT_ABOVE_QUANTILE = 0.98
KIND_COLUMNS = {"kind": pa.string(), "lens_chance": pa.float32()}
SCORE_SCHEMA = pa.schema(
    dict.fromkeys(["score", "probability", "score_spread"], pa.float32())
    | {"members": pa.list_(pa.float32()), "audit": pa.float32(), "flags": pa.int32()}
    | KIND_COLUMNS
)
RADIUS_SCHEMA = pa.schema(
    dict.fromkeys(["theta_e_arcsec", "theta_e_err_arcsec"], pa.float32())
    | {"flags": pa.int32(), "kind": pa.string()}
)

_loading = threading.Lock()


@dataclass(frozen=True)
class Scorer:
    """A bundle and how to run it. It travels to workers without its weights."""

    location: str
    fingerprint: str
    radius_fingerprint: str
    device: Device = "auto"
    exact: bool = False
    """Use float32 throughout, as a job too small to gain from bfloat16 does."""
    screen_fingerprint: str | None = None
    """None to send every stamp to the committee."""
    own: dict[str, architectures.Factory] = field(default_factory=dict, compare=False)
    """The code of the user's own architectures, which the bundle only names."""

    @classmethod
    def of(
        cls, location: str, *, device: Device = "auto", exact: bool = False, screen: bool = False
    ) -> Scorer:
        bundle = load_bundle(location)
        own = architectures.own_among(spec.architecture for spec in bundle.manifest.committee)
        fingerprints = bundle.fingerprint(), bundle.fingerprint("regressors")
        screening = bundle.fingerprint("screen") if screen and bundle.manifest.screen else None
        return cls(location, *fingerprints, device, exact, screening, own)

    @property
    def bundle(self) -> Bundle:
        return _bundle(self)

    def committee(self) -> Committee:
        with _loading:
            # Scoring and the naming of kinds share one, whether or not there is a screen.
            return _committee(replace(self, screen_fingerprint=None))

    def score(
        self, batches: Iterable[Pixels | Measured], present: Sequence[str] | None = None
    ) -> pa.Table:
        """The score columns for batches of stamps, in all the model's bands or those `present`.

        The bands are in the model's order. Only a model with a screen takes skimmed batches.
        """
        from lensfinder_core.blocks import Measured
        from lensfinder_core.committee import Scores

        bands, waiting = self.bundle.manifest.bands, iter(batches)
        if (first := next(waiting, None)) is None:
            return SCORE_SCHEMA.empty_table()

        def ask(pixels: Pixels | Tensor, early_cuts: Logits | None = None) -> Scores:
            held = [band in present for band in bands] if present else None
            return self.committee().score(pixels, held, early_cuts)

        every = itertools.chain([first], waiting)
        if self.screen_fingerprint:
            with _loading:
                screen = _screen(self)
            scores, stopped, audit = screen.sift(every, ask)
        else:
            scores = Scores.joined([ask(b.pixels if isinstance(b, Measured) else b) for b in every])
            stopped, audit = np.zeros(len(scores.members), bool), pa.nulls(len(scores.members))
        members = pa.FixedSizeListArray.from_arrays(scores.members.ravel(), scores.members.shape[1])
        spread, flags = np.where(stopped, np.nan, scores.spread), stopped * Flag.SCREENED.value
        columns = [scores.score, scores.probability, spread, members, audit, flags]
        return _table([*columns, *self._kinds(scores)], SCORE_SCHEMA)

    def _kinds(self, scores: Scores) -> tuple[pa.Array, pa.Array]:
        """The likeliest kind of each object that has one, and the chance that it is a lens's."""
        names = self.bundle.manifest.kinds
        if not names or scores.kinds is None:
            return pa.nulls(len(scores.members)), pa.nulls(len(scores.members))
        chances = scores.kinds[:, : len(names)]
        unknown, lens = np.isnan(chances[:, 0]), chances[:, np.isin(names, LENS_KINDS)].sum(axis=1)
        likeliest = pa.array(chances.argmax(axis=1), mask=unknown)
        return pa.array(names).take(likeliest), pa.array(lens, mask=unknown)

    def radii(self, pixels: Pixels, scored: pa.Table | None = None) -> pa.Table:
        """The radius columns, their flags and the kind; empty where the bundle cannot give them.

        The stamps' score columns save asking the committee for the kinds again.
        """
        manifest, unknown = self.bundle.manifest, np.ones(len(pixels), bool)
        kinds, lens_chance = pa.nulls(len(pixels), pa.string()), np.ones(len(pixels), np.float32)
        if scored is not None and "kind" in scored.column_names:
            kinds, unknown = scored["kind"].combine_chunks(), scored["kind"].is_null().to_numpy()
            lens_chance[~unknown] = scored["lens_chance"].drop_null()
        if manifest.kinds and unknown.any():
            named, lens_chance[unknown] = self._kinds(self.committee().score(pixels[unknown]))
            kinds = pc.replace_with_mask(kinds, unknown, named)
        if not manifest.regressors or not len(pixels):
            return _table([*no_radii(len(pixels)).columns[:-1], kinds], RADIUS_SCHEMA)
        with _loading:
            estimator = _estimator(self)
        radii = estimator.estimate(pixels, lens_chance)
        flags = (
            radii.out_of_range * Flag.RADIUS_OUT_OF_RANGE.value
            | radii.unlike_training * Flag.UNLIKE_TRAINING.value
            | radii.no_ring * Flag.NO_RING.value
        )
        return _table([radii.theta_e_arcsec, radii.theta_e_err_arcsec, flags, kinds], RADIUS_SCHEMA)


def no_radii(count: int) -> pa.Table:
    none = pa.nulls(count)
    return _table([none, none, np.zeros(count, np.int32), none], RADIUS_SCHEMA)


def _table(columns: Sequence[object], schema: pa.Schema) -> pa.Table:
    arrays = [pa.array(column, from_pandas=True) for column in columns]
    return pa.table(arrays, names=schema.names).cast(schema)


@functools.lru_cache(maxsize=4)
def _bundle(model: Scorer) -> Bundle:
    return load_bundle(model.location)


@functools.lru_cache(maxsize=4)
def _committee(model: Scorer) -> Committee:
    architectures.OWN.update(model.own)
    bundle, exact_above = model.bundle, -math.inf
    if not model.exact and "held_out" in bundle.manifest.checksums:
        null = bundle.null_scores(bundle.manifest.bands)
        exact_above = float(np.quantile(null, EXACT_ABOVE_QUANTILE))
    return bundle.committee(resolve_device(model.device), exact_above)


@functools.lru_cache(maxsize=4)
def _screen(model: Scorer) -> Screen:
    from lensfinder_core.screening import Screen

    record, networks = model.bundle.manifest.screen, model.bundle.networks("screen")
    assert record
    return Screen(networks, record.cuts, device=resolve_device(model.device))


@functools.lru_cache(maxsize=4)
def _estimator(model: Scorer) -> RadiusEstimator:
    from lensfinder_core.radii import RadiusEstimator

    return RadiusEstimator(
        model.bundle.networks("regressors"),
        model.bundle.manifest.radius_calibration,
        device=resolve_device(model.device),
    )


def with_radii(objects: pa.Table, radii: pa.Table) -> pa.Table:
    flags = pc.bit_wise_or(objects["flags"], radii["flags"].fill_null(0))
    objects = objects.set_column(objects.column_names.index("flags"), "flags", flags)
    for name in ("theta_e_arcsec", "theta_e_err_arcsec", "kind"):
        objects = objects.append_column(name, radii[name])
    return objects
