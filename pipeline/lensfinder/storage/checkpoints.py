"""The state of an unfinished training, as one safetensors file in the model's folder."""

import copy
from dataclasses import fields

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from lensfinder.errors import InputError
from lensfinder.storage.files import Folder
from lensfinder_core.ensemble import State
from lensfinder_core.training import Pool

CHECKPOINT = "checkpoint.safetensors"
_POOL = tuple(field.name for field in fields(Pool))


def save_checkpoint(folder: Folder, state: State, fingerprint: str) -> None:
    tensors = {
        "fingerprint": _as_tensor(fingerprint),
        "counts": torch.tensor([state.rounds_done, len(state.members)]),
    }
    for index, network in enumerate([state.network, *state.members]):
        tensors |= {f"{index}.{key}": value for key, value in network.state_dict().items()}
    tensors |= {f"hard.{name}": getattr(state.hard, name).contiguous() for name in _POOL}
    folder.write(CHECKPOINT, safetensors.torch.save(tensors))


def load_fingerprint(folder: Folder) -> str | None:
    """That of the training whose checkpoint is in `folder`, if there is one."""
    tensors = _read(folder)
    return None if tensors is None else bytes(tensors.get("fingerprint", [])).decode()


def load_checkpoint(folder: Folder, network: nn.Module) -> State:
    """Where training stopped, or its start with this new `network` if there is no checkpoint."""
    tensors = _read(folder)
    if tensors is None:
        return State(network)
    rounds_done, members = tensors["counts"].tolist()
    networks = [copy.deepcopy(network).eval() for _ in range(1 + members)]
    for index, each in enumerate(networks):
        each.load_state_dict({key: tensors[f"{index}.{key}"] for key in each.state_dict()})
    hard = Pool(*(tensors[f"hard.{name}"] for name in _POOL))
    return State(networks[0], rounds_done, networks[1:], hard)


def _read(folder: Folder) -> dict[str, Tensor] | None:
    data = folder.read_if_present(CHECKPOINT)
    try:
        return None if data is None else safetensors.torch.load(data)
    except SafetensorError as error:
        raise InputError(
            f"{folder}/{CHECKPOINT} is damaged ({error}). Delete it to start again."
        ) from error


def _as_tensor(text: str) -> Tensor:
    return torch.tensor(list(text.encode()), dtype=torch.uint8)
