"""Train a committee in rounds, as the shipped ones are, with a checkpoint after each."""

import logging

from torch import nn

from lensfinder.shipped.sources import Material
from lensfinder.storage.checkpoints import load_checkpoint, save_checkpoint
from lensfinder.storage.files import Folder
from lensfinder.training.curves import Curve
from lensfinder_core.ensemble import Recipe, train_rounds

log = logging.getLogger(__name__)


def run_rounds(
    folder: Folder, work: Folder, recipe: Recipe, material: Material, mark: str, device: str
) -> list[nn.Module]:
    """The members. One curve, kept in `work`, runs through all their rounds."""
    bands = len(material.manifest.bands)
    state = load_checkpoint(folder, recipe.network(bands))
    log.info(
        "Training on the %s, from round %d of %d.", device, state.rounds_done + 1, recipe.rounds
    )
    curve = Curve(
        work, 0, done=state.rounds_done * recipe.steps, steps=recipe.rounds * recipe.steps
    )
    for reached in train_rounds(
        recipe, material.source, state, bands=bands, device=device, on_step=curve.add
    ):
        curve.save()
        save_checkpoint(folder, reached, mark)
    return state.members
