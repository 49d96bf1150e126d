"""Models as a worker holds them: loaded by the first task that needs them, once in a process."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder import architectures
from lensfinder.errors import LensfinderError
from lensfinder.execution.clusters import Device, resolve_device
from lensfinder.flags import Flag
from lensfinder.storage.bundles import Bundle, load_bundle

if TYPE_CHECKING:
    from lensfinder_core.committee import Committee
    from lensfinder_core.radii import RadiusEstimator

# Stamps that beat this share of simulated non-lenses are scored again in float32.
EXACT_ABOVE_QUANTILE = 0.95
SCORE_SCHEMA = pa.schema(
    dict.fromkeys(["score", "probability", "score_spread"], pa.float32())
    | {"members": pa.list_(pa.float32())}
)
RADIUS_SCHEMA = pa.schema(
    {"theta_e_arcsec": pa.float32(), "theta_e_err_arcsec": pa.float32(), "flags": pa.int32()}
)

_loading = threading.Lock()


@dataclass(frozen=True)
class Model:
    """A bundle and how to run it. It travels to workers without its weights."""

    location: str
    fingerprint: str
    radius_fingerprint: str
    device: Device = "auto"
    exact: bool = False
    """Use float32 throughout, as a job too small to gain from bfloat16 does."""
    own: dict[str, architectures.Factory] = field(default_factory=dict, compare=False)
    """The code of the user's own architectures, which the bundle only names."""

    @classmethod
    def of(cls, location: str, *, device: Device = "auto", exact: bool = False) -> Model:
        bundle = load_bundle(location)
        own = architectures.own_among(spec.architecture for spec in bundle.manifest.committee)
        fingerprints = bundle.fingerprint(), bundle.fingerprint("regressors")
        return cls(location, *fingerprints, device, exact, own)

    @property
    def bundle(self) -> Bundle:
        return _bundle(self)

    def committee(self) -> Committee:
        with _loading:
            return _committee(self)

    def score(self, pixels: NDArray[np.float32]) -> pa.Table:
        """The score columns for stamps in the model's bands."""
        scores = self.committee().score(pixels)
        members = pa.FixedSizeListArray.from_arrays(scores.members.ravel(), scores.members.shape[1])
        return _table([scores.score, scores.probability, scores.spread, members], SCORE_SCHEMA)

    def radii(self, pixels: NDArray[np.float32]) -> pa.Table:
        """The radius columns and their flags; empty values if the bundle has no regressor."""
        if not self.bundle.manifest.regressors or not len(pixels):
            return no_radii(len(pixels))
        with _loading:
            estimator = _estimator(self)
        radii = estimator.estimate(pixels)
        flags = (
            radii.out_of_range * Flag.RADIUS_OUT_OF_RANGE.value
            | radii.unlike_training * Flag.UNLIKE_TRAINING.value
        )
        return _table([radii.theta_e_arcsec, radii.theta_e_err_arcsec, flags], RADIUS_SCHEMA)


def no_radii(count: int) -> pa.Table:
    return _table([pa.nulls(count), pa.nulls(count), np.zeros(count, np.int32)], RADIUS_SCHEMA)


def _table(columns: Sequence[object], schema: pa.Schema) -> pa.Table:
    arrays = [pa.array(column, from_pandas=True) for column in columns]
    return pa.table(arrays, names=schema.names).cast(schema)


@functools.lru_cache(maxsize=4)
def _bundle(model: Model) -> Bundle:
    bundle = load_bundle(model.location)
    if bundle.fingerprint() != model.fingerprint:
        raise LensfinderError(
            f"A worker finds other weights at {bundle.folder} than the search began with. "
            "Give every machine the same lensfinder and the same model."
        )
    return bundle


@functools.lru_cache(maxsize=4)
def _committee(model: Model) -> Committee:
    from lensfinder_core.committee import Committee

    architectures.OWN.update(model.own)
    bundle, exact_above = model.bundle, -math.inf
    if not model.exact and "held_out" in bundle.manifest.checksums:
        null = bundle.null_scores(bundle.manifest.bands)
        exact_above = float(np.quantile(null, EXACT_ABOVE_QUANTILE))
    device = resolve_device(model.device)
    return Committee(bundle.networks(), bundle.scheme(), device=device, exact_above=exact_above)


@functools.lru_cache(maxsize=4)
def _estimator(model: Model) -> RadiusEstimator:
    from lensfinder_core.radii import RadiusEstimator

    return RadiusEstimator(
        model.bundle.networks("regressors"),
        model.bundle.manifest.radius_calibration,
        device=resolve_device(model.device),
    )
