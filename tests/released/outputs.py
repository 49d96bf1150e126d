"""What models make of the stored stamps, in float32.

After a deliberate change of the shipped weights, and only then, pin their outputs again with

    python -m tests.released.outputs

The outputs of the stored models are in the archive, and never change.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

import lensfinder
from lensfinder.bundles.bundle import load_bundle
from lensfinder.io.files import checksum
from lensfinder.surveys.measuring import arrange_bands
from lensfinder_core.schemes import SCHEMES
from lensfinder_core.screening import INPUTS

ARCHIVE = Path(__file__).with_name("format-1.tar.xz")
SHIPPED_OUTPUTS = Path(__file__).with_name("shipped.json")
STORED_ROOT = "/stored"
"""Stands in the archive for the folder in which its runs were made."""
STAMPS = {"ground": ("u,g,r,i", 0.2), "space": ("vis", 0.1)}
COLUMNS = ("score", "score_spread", "theta_e_arcsec", "theta_e_err_arcsec")
SCREENS = ("screen", "middle")
SAMPLED = 151


def unpack(folder):
    """Lay the archive out as if the release had written it into `folder`."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    move_paths(folder, STORED_ROOT, folder)
    return folder


def move_paths(folder, old, new):
    for path in Path(folder).glob("run*/**/*.json"):
        if f'"{old}/' in (text := path.read_text()):
            path.write_text(text.replace(f'"{old}/', f'"{new}/'))


def model_outputs(stored, model, kind):
    """Scores, radii and screen logits for the stamps of this `kind`."""
    (bands, scale), path = STAMPS[kind], stored / f"stamps/{kind}.npy"
    table = lensfinder.score(path, model=model, bands=bands, pixel_scale=scale, device="cpu")
    outputs, bundle = {name: table[name].tolist() for name in COLUMNS}, load_bundle(model)
    pixels = arrange_bands(np.load(path), bands.split(","), bundle.manifest.bands)
    for name, screen, scheme in zip(SCREENS, bundle.networks("screen"), INPUTS, strict=False):
        outputs[name] = screen(scheme(torch.from_numpy(pixels))).tolist()
    return outputs


def shipped_outputs(stored):
    return {
        name: {"weights": load_bundle(name).manifest.checksums} | model_outputs(stored, name, name)
        for name in STAMPS
    }


def scheme_outputs(stored, name, kind):
    """A sample of the values that a preprocessing scheme hands to its networks."""
    pixels = torch.from_numpy(np.load(stored / f"stamps/{kind}.npy"))
    return SCHEMES[name](pixels).float().flatten()[::SAMPLED].numpy()


def seeded_model(folder, manifest, shapes):
    """A bundle with weights drawn by name and shape, for networks too large to store."""
    rng, weights = np.random.RandomState(0), {}
    for key, shape in sorted(shapes.items()):
        values = rng.uniform(-1, 1, shape) * (3 / np.prod(shape[1:])) ** 0.5
        if len(shape) < 2:
            values = 0.05 * values + key.endswith(("scale", "var", "variance"))
        weights[f"0.{key}"] = np.asarray(values, np.float32)
    data = safetensors.numpy.save(weights)
    folder.mkdir()
    (folder / "committee.safetensors").write_bytes(data)
    checksums = {"checksums": {"committee": checksum(data)}}
    (folder / "manifest.json").write_text(json.dumps(manifest | checksums))
    return folder


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pinned = shipped_outputs(unpack(Path(scratch)))
    SHIPPED_OUTPUTS.write_text(json.dumps(pinned, indent=1) + "\n")
