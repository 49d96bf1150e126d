"""A model's folder while `train` or `adapt` writes it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from lensfinder.bundles.bundle import MANIFEST, Bundle, load_bundle
from lensfinder.errors import InputError
from lensfinder.io.files import Folder, Location
from lensfinder.io.outputs import Outputs
from lensfinder.training import cards, curves

_WORK, _MARK = "unfinished", "fingerprint.txt"
_PARTS = ("committee", "regressors", "screen", "held_out", "trained_on")
_FILES = (MANIFEST, *(f"{p}.safetensors" for p in _PARTS), cards.CARD, curves.TABLE, curves.PLOT)

log = logging.getLogger(__name__)


def finished(outputs: Outputs, mark: str) -> Bundle | None:
    """The model in the folder, if the training with this `mark` made it."""
    if outputs.folder.exists(MANIFEST) and not outputs.folder.exists(f"{_WORK}/{_MARK}"):
        bundle = load_bundle(outputs.folder.url)
        if bundle.manifest.recipe.get("fingerprint") == mark:
            log.info("The committee in %s is already trained.", outputs.folder)
            return bundle
        if not outputs.overwrite:
            raise InputError(
                f"{outputs.folder} holds a model made otherwise. Choose another --out, or add "
                "--overwrite."
            )
    return None


@contextmanager
def working_in(outputs: Outputs, mark: str, inputs: Iterable[Location | None]) -> Iterator[Folder]:
    """A folder for checkpoints and stamps. Input that is refused before any leaves no trace."""
    is_new = not outputs.folder.fs.exists(outputs.folder.path)
    outputs.claim(f"{_WORK}/{_MARK}", mark, [*_FILES, f"{_WORK}/"], inputs)
    work = outputs.folder / _WORK
    try:
        yield work
    except InputError:
        if not any(name.endswith(".safetensors") for name in work.names()):
            _tidy(outputs.folder)
            if is_new and not outputs.folder.names():
                outputs.folder.remove("")
        raise
    _tidy(outputs.folder)


def _tidy(folder: Folder) -> None:
    if (folder / _WORK).exists(_MARK):
        folder.remove(_WORK)
