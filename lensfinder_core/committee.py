"""Score stamps with several networks and combine their verdicts."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lensfinder_core.inference.folding import fastest_dtype, optimise
from lensfinder_core.inference.int8 import supports_int8
from lensfinder_core.nets.polar import Polar
from lensfinder_core.schemes import Scheme, for_some_bands

# Small batches stay in a CPU's cache; a GPU needs large ones to be kept busy.
CPU_SCORING_BATCH = 32
GPU_SCORING_BATCH = 1024
# The inputs of this many batches are kept, so that their best stamps are scored again together.
_BATCHES_HELD = 8
# PyTorch convolves smaller batches in another way, which rounds differently.
_SMALLEST_BATCH = 16


@dataclass(frozen=True)
class Scores:
    """Each member's logit, (object, member), and what the catalog derives from them."""

    members: NDArray[np.float32]
    weights: Sequence[float] | None = None
    """Of the members, if they do not count equally."""

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Scores:
        return cls(np.concatenate([part.members for part in parts]), parts[0].weights)

    @property
    def score(self) -> NDArray[np.float32]:
        """The mean logit, which does not saturate for the best candidates."""
        return self._mean(self.members)

    @property
    def probability(self) -> NDArray[np.float32]:
        return self._mean(torch.from_numpy(self.members).sigmoid().numpy())

    @property
    def spread(self) -> NDArray[np.float32]:
        return np.sqrt(self._mean(np.square(self.members - self.score[:, None])))

    def _mean(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(np.average(values, axis=1, weights=self.weights), np.float32)


class _Pass(NamedTuple):
    networks: list[nn.Module]
    dtype: torch.dtype


class Committee:
    """The scoring path: a quick pass in the cheapest numbers that the device has, then float32.

    The quick pass uses bfloat16 and 8-bit integers, whose rounding can swap close neighbours in
    rank. So stamps that score over `exact_above` are scored again in float32, and `-math.inf`
    asks for float32 throughout. Threads may share one committee. Each pass is built from the
    members when it is first needed, so they must not be trained further.
    """

    def __init__(
        self,
        members: Sequence[nn.Module],
        scheme: Scheme,
        *,
        weights: Sequence[float] | None = None,
        device: str = "cpu",
        exact_above: float = math.inf,
        cpu_batch: int = CPU_SCORING_BATCH,
    ) -> None:
        self.scheme, self.weights = scheme, weights
        self.device = torch.device(device)
        self.exact_above = exact_above
        self.batch_size = GPU_SCORING_BATCH if self.device.type == "cuda" else cpu_batch
        self._members = members
        self._int8 = self.device.type == "cpu" and supports_int8()
        self._passes: dict[bool, _Pass] = {}
        self._lock = threading.Lock()

    def score(
        self, pixels: NDArray[np.float32] | Tensor, present: Sequence[bool] | None = None
    ) -> Scores:
        """Score (object, band, 101, 101) stamps in any flux unit, with NaN for invalid pixels.

        If they lack some of the committee's bands, `present` tells which of those they hold.
        """
        present = tuple(present or [True] * pixels.shape[1])
        logits, done = np.empty((len(pixels), len(self._members)), np.float32), 0
        while done < len(pixels):
            rows = slice(done, done + _BATCHES_HELD * self.batch_size)
            try:
                # One thread at a time holds the device, while the others read and cut. cuDNN's
                # default of TF32 would make the float32 pass inexact.
                with self._lock, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                    logits[rows] = self._verdicts(torch.as_tensor(pixels[rows]), present)
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size //= 2
            else:
                done = rows.stop
        return Scores(logits, self.weights)

    def kinds(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        """(object, kind) probabilities, from polar members that were trained on the simulator."""

        def forward(batch: Tensor) -> Tensor:
            inputs = self.scheme(batch)
            return torch.stack(
                [cast(Polar, m).kind_probabilities(inputs) for m in self._members], 1
            )

        chances = self._in_batches(forward, torch.from_numpy(pixels)).numpy()
        return Scores(chances, self.weights).score

    def _verdicts(self, pixels: Tensor, present: tuple[bool, ...]) -> NDArray[np.float32]:
        scheme = for_some_bands(self.scheme, present)
        inputs = self._in_batches(lambda batch: scheme(batch.to(self.device)), pixels)
        cheaper = self._int8 or fastest_dtype(self.device) != torch.float32
        quick = cheaper and self.exact_above > -math.inf
        logits = self._logits(inputs, self._pass(quick))
        if quick and (best := Scores(logits, self.weights).score > self.exact_above).any():
            logits[best] = self._logits(inputs[torch.from_numpy(best)], self._pass(False))
        return logits

    def _pass(self, quick: bool) -> _Pass:
        if quick not in self._passes:
            dtype = fastest_dtype(self.device) if quick else torch.float32
            networks = [
                optimise(m, self.device, dtype, int8=quick and self._int8) for m in self._members
            ]
            self._passes[quick] = _Pass(networks, dtype)
        return self._passes[quick]

    def _logits(self, inputs: Tensor, how: _Pass) -> NDArray[np.float32]:
        def forward(batch: Tensor) -> Tensor:
            images = batch.to(how.dtype).contiguous(memory_format=torch.channels_last)
            return torch.stack([network(images).float() for network in how.networks], 1)

        return self._in_batches(forward, inputs).cpu().numpy()

    @torch.inference_mode()
    def _in_batches(self, step: Callable[[Tensor], Tensor], items: Tensor) -> Tensor:
        least = min(_SMALLEST_BATCH, self.batch_size)
        parts = [
            step(_padded(batch, least))[: len(batch)] for batch in items.split(self.batch_size)
        ]
        return torch.cat(parts) if len(parts) > 1 else parts[0]


def _padded(batch: Tensor, least: int) -> Tensor:
    """Each size of batch costs a preparation of every layer, so all sizes are powers of two."""
    missing = max(least, 2 ** (len(batch) - 1).bit_length()) - len(batch)
    return torch.cat([batch, batch[:1].expand(missing, -1, -1, -1)]) if missing else batch
