"""A model's folder during training. Nothing that another training or a user left is overwritten."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from lensfinder.errors import InputError
from lensfinder.storage.bundles import MANIFEST, Bundle, load_bundle
from lensfinder.storage.files import Folder

WORK = "unfinished"
_MARK = "fingerprint.txt"

log = logging.getLogger(__name__)


def finished(folder: Folder, mark: str) -> Bundle | None:
    """The model in `folder`, if the training with this `mark` made it."""
    if not folder.exists(MANIFEST):
        return None
    bundle = load_bundle(folder.url)
    if bundle.manifest.recipe.get("fingerprint") != mark:
        raise InputError(f"{folder} holds a model made otherwise. Choose another --out.")
    log.info("The committee in %s is already trained.", folder)
    return bundle


@contextmanager
def working_in(folder: Folder, mark: str) -> Iterator[Folder]:
    """A folder for checkpoints and stamps. Input that is refused before any leaves no trace."""
    work = folder / WORK
    stored = work.read_if_present(_MARK)
    earlier = stored and stored.decode()
    others = [name for name in folder.names() if not name.startswith(".")]
    if earlier is None and others:
        raise InputError(f"{folder} already holds {others[0]}. Give --out a new or empty folder.")
    if earlier not in (None, mark):
        raise InputError(
            f"{folder} holds an unfinished training with other options or data. Repeat its "
            "command to resume it, or choose another --out."
        )
    work.write(_MARK, mark)
    try:
        yield work
    except InputError:
        if not any(".safetensors" in n for n in work.names()):
            folder.remove(WORK)
        raise


def tidy(folder: Folder) -> None:
    if (folder / WORK).exists(_MARK):
        folder.remove(WORK)
