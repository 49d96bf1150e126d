"""Score stamps with several networks and combine their verdicts."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lensfinder_core.inference import fastest_dtype, optimise
from lensfinder_core.integers import has_integer_instructions
from lensfinder_core.preprocessing import Scheme, preprocess

# Small batches stay in a CPU's cache; a GPU needs large ones to be kept busy.
CPU_BATCH = 32
GPU_BATCH = 256


@dataclass(frozen=True)
class Scores:
    """Each member's logit, (object, member), and what the catalog derives from them."""

    members: NDArray[np.float32]

    @property
    def score(self) -> NDArray[np.float32]:
        """The mean logit, which does not saturate for the best candidates."""
        return np.asarray(self.members.mean(axis=1))

    @property
    def probability(self) -> NDArray[np.float32]:
        return torch.from_numpy(self.members).sigmoid().mean(dim=1).numpy()

    @property
    def spread(self) -> NDArray[np.float32]:
        return np.asarray(self.members.std(axis=1))


class _Pass(NamedTuple):
    networks: list[nn.Module]
    dtype: torch.dtype


class Committee:
    """The scoring path: a quick pass in the cheapest numbers that the device has, then float32.

    The quick pass uses bfloat16 and 8-bit integers, whose rounding can swap close neighbours in
    rank. So stamps that score over `exact_above` are scored again in float32, and `-math.inf`
    asks for float32 throughout. Threads may share one committee.
    """

    def __init__(
        self,
        members: Sequence[nn.Module],
        scheme: Scheme = preprocess,
        *,
        device: str = "cpu",
        exact_above: float = math.inf,
    ) -> None:
        self.scheme = scheme
        self.device = torch.device(device)
        self.exact_above = exact_above
        self.batch_size = GPU_BATCH if self.device.type == "cuda" else CPU_BATCH
        self._exact = _Pass(
            [optimise(m, self.device, torch.float32) for m in members], torch.float32
        )
        self._quick = self._exact
        dtype = fastest_dtype(self.device)
        integers = self.device.type == "cpu" and has_integer_instructions()
        if exact_above > -math.inf and (integers or dtype != torch.float32):
            quick = [optimise(m, self.device, dtype, integers=integers) for m in members]
            self._quick = _Pass(quick, dtype)
        self._lock = threading.Lock()

    def score(self, pixels: NDArray[np.float32]) -> Scores:
        """Score (object, band, 101, 101) stamps in any flux unit, with NaN for invalid pixels."""
        members = self._logits(pixels, self._quick)
        if self._quick is not self._exact:
            best = members.mean(axis=1) > self.exact_above
            members[best] = self._logits(pixels[best], self._exact)
        return Scores(members)

    def _logits(self, pixels: NDArray[np.float32], way: _Pass) -> NDArray[np.float32]:
        logits = np.empty((len(pixels), len(way.networks)), np.float32)
        done = 0
        while done < len(pixels):
            batch = torch.from_numpy(pixels[done : done + self.batch_size])
            try:
                logits[done : done + len(batch)] = self._forward(batch, way).numpy()
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.batch_size = len(batch) // 2
            else:
                done += len(batch)
        return logits

    @torch.inference_mode()
    def _forward(self, batch: Tensor, way: _Pass) -> Tensor:
        # One thread at a time holds the device, while the others read and cut. cuDNN's default
        # of TF32 would make the float32 pass inexact.
        with self._lock, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            images = self.scheme(batch.to(self.device))
            images = images.to(way.dtype).contiguous(memory_format=torch.channels_last)
            logits = [network(images).float() for network in way.networks]
            return torch.stack(logits, dim=1).cpu()
