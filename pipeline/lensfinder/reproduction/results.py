"""Each committee's logits on the test stamps, kept so that no row is tested twice."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from torch.utils.flop_counter import FlopCounterMode

from lensfinder.bundles.bundle import Bundle
from lensfinder.io.files import Folder
from lensfinder.reproduction.plan import CommitteeSpec
from lensfinder.storage.labelled import LabelledSet
from lensfinder_core import STAMP_PX

_SUFFIX = ".safetensors"


@dataclass(frozen=True)
class CommitteeLogits:
    """`arrays` has `test`, (stamp, member), with `test_is_lens`, and perhaps the same of `sample`.

    For the whole committee and one stamp, it also has `multiply_adds` and `cpu_s`.
    """

    entry: CommitteeSpec
    arrays: dict[str, NDArray[Any]]


def examine(
    entry: CommitteeSpec,
    bundle: Bundle,
    sets: Mapping[str, tuple[LabelledSet, NDArray[np.int64]]],
    folder: Folder,
    device: str,
) -> None:
    """Score those rows of the `test` and `sample` sets, unless `folder` has this model's scores."""
    stored = folder.read_if_present(entry.name + _SUFFIX)
    arrays = safetensors.numpy.load(stored) if stored else {}
    for key, (labelled, rows) in sets.items():
        mark = np.array(list(f"{bundle.fingerprint()}{labelled.fingerprint()}".encode()), np.uint8)
        if np.array_equal(arrays.get(f"{key}_mark", ()), mark):
            continue
        committee = bundle.committee(device)
        logits, cpu_s = [], 0.0
        for pixels, _ in LabelledSet(labelled.folder.url, bundle.manifest.bands).batches(rows):
            started = time.process_time()
            logits.append(committee.score(pixels).members)
            cpu_s += time.process_time() - started
        is_lens = labelled.truth["is_lens"][rows]
        arrays |= {key: np.concatenate(logits), f"{key}_is_lens": is_lens, f"{key}_mark": mark}
        if key == "test":
            on_cpu = cpu_s / len(rows) if device == "cpu" else np.nan
            arrays |= {"multiply_adds": np.array(_multiply_adds(bundle)), "cpu_s": np.array(on_cpu)}
        folder.write(entry.name + _SUFFIX, safetensors.numpy.save(arrays))


def read_results(folder: Folder) -> list[CommitteeLogits]:
    results = []
    for name in (name for name in folder.names() if name.endswith(_SUFFIX)):
        arrays = safetensors.numpy.load(folder.read(name))
        data, _, rest = name.removesuffix(_SUFFIX).partition("-")
        band = "r" if rest.endswith("-r") else None
        entry = CommitteeSpec(data, rest.removesuffix("-r"), band, arrays["test"].shape[1])
        results.append(CommitteeLogits(entry, arrays))
    return results


@torch.no_grad()
def _multiply_adds(bundle: Bundle) -> int:
    """Of the networks alone, for one stamp."""
    stamp = torch.zeros(1, len(bundle.manifest.bands), STAMP_PX, STAMP_PX)
    inputs, networks = bundle.scheme()(stamp), bundle.networks()
    with FlopCounterMode(display=False) as counter:
        for network in networks:
            network(inputs)
    return int(counter.get_total_flops()) // 2
