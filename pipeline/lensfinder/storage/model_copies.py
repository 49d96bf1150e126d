"""A run's copy of its model, which outlasts an upgrade and a model that is trained again."""

from contextlib import suppress

from lensfinder.bundles.bundle import MANIFEST, Bundle, Part, load_bundle
from lensfinder.errors import InputError
from lensfinder.io.files import Folder, checksum
from lensfinder.storage.records import ModelRecord

MODELS = "models"


def copy_model(bundle: Bundle, run: Folder) -> Bundle:
    """The copy is named by its content, so it never replaces another model."""
    manifest = bundle.folder.read(MANIFEST)
    copy = Bundle(run / f"{MODELS}/{checksum(manifest)}", bundle.manifest)
    with suppress(InputError):
        if copy.folder.read_if_present(MANIFEST) == manifest:
            return copy.verified()
    for name in bundle.manifest.checksums:
        copy.folder.write(f"{name}.safetensors", bundle.read(name))
    copy.folder.write(MANIFEST, manifest)
    return copy


def find_model(run: Folder, model: ModelRecord, part: Part = "committee") -> Bundle | None:
    """An intact bundle whose `part` the run used: among its copies, or where it came from."""
    folders = run / MODELS
    found = []
    for location in (*((folders / name).url for name in folders.names()), model.location):
        with suppress(InputError, OSError):
            bundle = load_bundle(location)
            if bundle.fingerprint(part) == model.manifest.fingerprint(part):
                found.append(bundle.verified())
                if bundle.manifest == model.manifest:
                    return bundle
    return found[0] if found else None


def model_is_gone(run: Folder, model: ModelRecord) -> str:
    return (
        f"The model {model.location} has changed or is gone since it scored {run}, which has no "
        f"intact copy. Put a copy of that model's folder into {run}/{MODELS}/, or search again "
        "with --model to rescore the stored stamps."
    )
