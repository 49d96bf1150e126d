"""Model bundles: a JSON manifest and safetensors files, with no pickle and no code."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, ValidationError

from lensfinder.bundles import architectures
from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder, Location, absolute, checksum, fingerprint
from lensfinder.records import Record

if TYPE_CHECKING:
    from torch import Tensor, nn

    from lensfinder_core.committee import Committee
    from lensfinder_core.schemes import Scheme

SHIPPED = ("space", "ground")
MANIFEST = "manifest.json"
Part = Literal["committee", "regressors", "screen"]
Arrays = Mapping[str, NDArray[Any]]


class Network(Record):
    """The arguments of `lensfinder_core.nets.build` for one network."""

    architecture: str
    options: dict[str, Any] = {}


class MiddleRecord(Record):
    network: Network
    preprocessing: Literal["middle-1"] = "middle-1"
    cut: float


class ScreenRecord(Record):
    network: Network
    preprocessing: Literal["glance-1"] = "glance-1"
    cut: float
    """Stamps with a lower logit are stopped."""
    middle: MiddleRecord | None = None
    """The network that comes first, and reads only the middle of a stamp."""
    early_cut: float | None = None
    """Stamps with a lower mean logit from the committee's first half are stopped there."""
    faintest: float = Field(default=0.0, exclude=True)
    """Unused, but stored models may hold it."""
    guards_above: float
    """The committee's score from which the cuts were set to lose few lenses."""

    @classmethod
    def of(cls, networks: Sequence[Network], cuts: Sequence[float], guards_above: float) -> Self:
        """From the terms of a `Screen`."""
        middle = MiddleRecord(network=networks[1], cut=cuts[1]) if len(networks) > 1 else None
        early_cut = cuts[-1] if len(cuts) > len(networks) else None
        return cls(
            network=networks[0], cut=cuts[0], middle=middle, early_cut=early_cut,
            guards_above=guards_above,
        )  # fmt: skip

    @property
    def cuts(self) -> list[float]:
        cuts = [self.cut, self.middle.cut if self.middle else None, self.early_cut]
        return [cut for cut in cuts if cut is not None]

    @property
    def networks(self) -> tuple[Network, ...]:
        return tuple(each.network for each in (self, self.middle) if each)


class Manifest(Record):
    format_version: Literal[1] = 1
    name: str
    description: str = ""
    bands: tuple[str, ...]
    pixel_scale_arcsec: float
    pixel_scale_range_arcsec: tuple[float, float]
    psf_fwhm_range_arcsec: tuple[float, float]
    preprocessing: str
    """The committee's scheme. Radius regressors prepare their stamps themselves."""
    committee: tuple[Network, ...]
    regressors: tuple[Network, ...] = ()
    radius_calibration: dict[str, Any] = {}
    screen: ScreenRecord | None = None
    weights: tuple[PositiveFloat, ...] | None = None
    """Of the committee's members, if they do not count equally."""
    kinds: tuple[str, ...] = ()
    """The kinds of object that the members can name, in the order of their outputs."""
    recipe: dict[str, Any] = {}
    checksums: dict[str, str] = {}

    def fingerprint(self, part: Part = "committee") -> str:
        """Changes whenever the results of `part` would."""
        terms: dict[Part, Any] = {
            "committee": self.weights,
            "regressors": self.radius_calibration,
            "screen": self.screen and self.screen.cut,
        }
        if self.screen and len(self.screen.cuts) > 1:
            terms["screen"] = self.screen.cuts
        if self.kinds:
            # A candidate's kind, which the committee names, is stored with its radius.
            terms["regressors"] = [terms["regressors"], self.checksums.get("committee")]
        return fingerprint(self.checksums.get(part), self.preprocessing, terms[part])

    def specs(self, part: Part) -> tuple[Network, ...]:
        if part == "screen":
            return self.screen.networks if self.screen else ()
        return self.committee if part == "committee" else self.regressors


def null_key(bands: Sequence[str]) -> str:
    """The name, among a bundle's held-out arrays, of non-lenses' scores in just these bands."""
    return "null/" + "+".join(bands)


@dataclass(frozen=True)
class Bundle:
    """A manifest and where its files are. Weights are read only when asked for."""

    folder: Folder
    manifest: Manifest

    def fingerprint(self, part: Part = "committee") -> str:
        return self.manifest.fingerprint(part)

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """The arrays of one file, or none if the bundle has no such file."""
        if name not in self.manifest.checksums:
            return {}
        return safetensors.numpy.load(self.read(name))

    def verified(self) -> Bundle:
        for name in self.manifest.checksums:
            self.read(name)
        return self

    def read(self, name: str) -> bytes:
        data = self.folder.read_if_present(f"{name}.safetensors")
        if data is None or checksum(data) != self.manifest.checksums[name]:
            raise InputError(
                f"{self.folder}/{name}.safetensors is missing or does not match its checksum. "
                "Copy the model again."
            )
        return data

    def scheme(self) -> Scheme:
        """The function that turns stamps into the committee's input."""
        from lensfinder_core.schemes import SCHEMES

        if self.manifest.preprocessing not in SCHEMES:
            raise InputError(
                f"{self.folder} needs the preprocessing {self.manifest.preprocessing!r}, and this "
                f"lensfinder has {', '.join(SCHEMES)}. Upgrade lensfinder or train again."
            )
        return SCHEMES[self.manifest.preprocessing]

    def networks(self, part: Part = "committee") -> list[nn.Module]:
        """The networks of `part`, in float32 on the CPU, in evaluation mode."""
        import torch

        self.scheme()
        weights = self.arrays(part)
        networks = []
        for index, spec in enumerate(self.manifest.specs(part)):
            try:
                network = architectures.build_network(spec.architecture, spec.options)
                network.load_state_dict(
                    {key: torch.tensor(weights[f"{index}.{key}"]) for key in network.state_dict()}
                )
            except (ValueError, TypeError, KeyError, RuntimeError) as error:
                raise InputError(
                    f"{self.folder}: the weights and the architecture {spec.architecture!r} do not "
                    f"fit this lensfinder ({str(error).splitlines()[0]})"
                ) from error
            networks.append(network.eval())
        return networks

    def committee(self, device: str = "cpu", exact_above: float = math.inf) -> Committee:
        from lensfinder_core.committee import Committee

        members, weights = self.networks(), self.manifest.weights
        return Committee(
            members, self.scheme(), weights=weights, device=device, exact_above=exact_above
        )

    def null_scores(self, bands: Sequence[str]) -> NDArray[np.float32]:
        """Scores of held-out simulated non-lenses, in the stored band set most like `bands`."""
        return self.arrays("held_out")[null_key(self.nearest_band_set(bands))].astype(np.float32)

    def nearest_band_set(self, bands: Sequence[str]) -> list[str]:
        """Of the band sets that have held-out scores, the one most like `bands`."""
        keys = sorted(key for key in self.arrays("held_out") if key.startswith(null_key([])))
        if not keys:
            raise InputError(f"The model {self.folder} holds no scores of simulated non-lenses.")
        nearest = min(keys, key=lambda key: len({*key.partition("/")[2].split("+")} ^ {*bands}))
        return nearest.partition("/")[2].split("+")

    def trained_on(self) -> NDArray[np.float64]:
        """(object, 2) RA and Dec in degrees of the real objects that the model was adapted on."""
        return self.arrays("trained_on").get("positions", np.empty((0, 2)))


def shipped_folder(name: str) -> Path:
    return Path(__file__).parents[1] / "shipped" / name


def canonical(model: Location) -> str:
    """A name for `model` that means the same on another worker and from another folder."""
    return str(model) if model in SHIPPED else absolute(model)


def load_bundle(model: Location) -> Bundle:
    """Open a shipped bundle by name, or any other by its folder."""
    folder = Folder(shipped_folder(str(model)) if model in SHIPPED else model)
    data = folder.read_if_present(MANIFEST)
    if data is None:
        raise InputError(
            f"{redact(model)} is not a model: expected {' or '.join(SHIPPED)}, "
            f"or a folder with a {MANIFEST}."
        )
    try:
        return Bundle(folder, Manifest.model_validate_json(data))
    except ValidationError as error:
        raise InputError.from_validation(error, f"{folder}/{MANIFEST}") from error


def save_bundle(
    url: Location,
    manifest: Manifest,
    *,
    committee: Sequence[nn.Module] | None = None,
    regressors: Sequence[nn.Module] | None = None,
    screen: Sequence[nn.Module] | None = None,
    held_out: Arrays | None = None,
    trained_on: NDArray[np.float64] | None = None,
    base: Bundle | None = None,
) -> Bundle:
    """Write a bundle. Whatever is not given is taken from `base`, which may be at `url` itself.

    `held_out` holds an array under `null_key(bands)` for each band set, and any others.
    """
    files: dict[str, Arrays | None] = {
        "committee": _weights(committee),
        "regressors": _weights(regressors),
        "screen": _weights(screen) if manifest.screen else {},
        "held_out": held_out,
        "trained_on": None if trained_on is None else {"positions": trained_on},
    }
    folder, checksums = Folder(url), {}
    for name, given in files.items():
        arrays = base.arrays(name) if given is None and base else given
        if arrays:
            data = safetensors.numpy.save({key: a.copy(order="C") for key, a in arrays.items()})
            folder.write(f"{name}.safetensors", data)
            checksums[name] = checksum(data)
    manifest = manifest.model_copy(update={"checksums": checksums})
    folder.write(MANIFEST, manifest.model_dump_json(indent=1) + "\n")
    return Bundle(folder, manifest)


def _weights(networks: Sequence[nn.Module] | None) -> Arrays | None:
    if networks is None:
        return None
    return {
        f"{index}.{key}": _smallest(tensor.detach().cpu())
        for index, network in enumerate(networks)
        for key, tensor in network.state_dict().items()
    }


def _smallest(tensor: Tensor) -> NDArray[Any]:
    """As float16 where that loses nothing."""
    exact = tensor.is_floating_point() and bool((tensor.half() == tensor).all())
    return (tensor.half() if exact else tensor).numpy()
