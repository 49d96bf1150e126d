"""Score stamps with several networks and combine their verdicts."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lensfinder_core.cutting import Pixels
from lensfinder_core.devices import chosen, taking_turns, while_memory_lasts
from lensfinder_core.inference.folding import Optimised, fastest_dtype
from lensfinder_core.inference.int8 import supports_int8
from lensfinder_core.nets.polar import Polar
from lensfinder_core.schemes import Scheme, shown_channels

type Present = tuple[bool, ...]

# For a CPU, whose cache must hold them, and for a GPU, which small ones leave idle.
SCORING_BATCHES = 64, 1024
# A CPU does smaller batches of 1 x 1 convolutions in another way, which rounds differently. Polar
# networks have none. A GPU is no quicker with fewer.
_SMALLEST_BATCHES, _SMALLEST_POLAR_BATCHES = (16, 256), (4, 256)
# The inputs of this many batches are kept, so that their best stamps are scored again together.
_BATCHES_HELD = 8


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
        # Without weights, `np.average` refuses an array of no objects.
        mean = np.average(values, 1, self.weights) if self.weights else values.mean(1)
        return np.asarray(mean, np.float32)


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
        batches: tuple[int, int] = SCORING_BATCHES,
    ) -> None:
        self.scheme, self.weights = scheme, weights
        self.device = torch.device(device)
        self.exact_above = exact_above
        on_gpu = self.device.type != "cpu"
        polar = all(isinstance(member, Polar) for member in members)
        self._smallest = (_SMALLEST_POLAR_BATCHES if polar else _SMALLEST_BATCHES)[on_gpu]
        self.batch_size = batches[on_gpu]
        self._members = members
        self._int8 = not on_gpu and supports_int8()
        self._has_cheaper = self._int8 or fastest_dtype(self.device) != torch.float32
        self._passes: dict[tuple[bool, Present], list[Optimised]] = {}
        self._lock = taking_turns(self.device) if on_gpu else threading.Lock()

    def score(self, pixels: Pixels | Tensor, present: Sequence[bool] | None = None) -> Scores:
        """Score (object, band, 101, 101) stamps in any flux unit, with NaN for invalid pixels.

        If they lack some of the committee's bands, `present` tells which of those they hold.
        """
        if not len(pixels):
            return Scores(np.empty((0, len(self._members)), np.float32), self.weights)
        return Scores(self._of_all(self._verdicts, pixels, present), self.weights)

    def kinds(self, pixels: Pixels) -> NDArray[np.float32]:
        """(object, kind) probabilities by the quick pass, if polar members have learned them."""

        def chances(inputs: Tensor, present: Present) -> NDArray[np.float32]:
            return self._outputs(inputs, [n.kinds for n in self._pass(self._has_cheaper, present)])

        return Scores(self._of_all(chances, pixels, None), self.weights).score

    def _of_all(
        self,
        judge: Callable[[Tensor, Present], NDArray[np.float32]],
        pixels: Pixels | Tensor,
        present: Sequence[bool] | None,
    ) -> NDArray[np.float32]:
        if present is None and isinstance(pixels, np.ndarray):
            pixels, present = _without_blank_bands(pixels)
        held = tuple(present or [True] * pixels.shape[1])

        def in_batches_of(size: int) -> NDArray[np.float32]:
            self.batch_size, parts = size, []
            for stamps in torch.as_tensor(pixels).split(_BATCHES_HELD * size):
                # cuDNN's default of TF32 would make the float32 pass inexact.
                with self._lock, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                    inputs = self._in_batches(lambda b: self.scheme(b.to(self.device)), stamps)
                    parts.append(judge(inputs, held))
            return np.concatenate(parts)

        return while_memory_lasts(in_batches_of, self.batch_size, least=1)

    def _verdicts(self, inputs: Tensor, present: Present) -> NDArray[np.float32]:
        quick = self._has_cheaper and self.exact_above > -math.inf
        logits = self._outputs(inputs, self._pass(quick, present))
        if quick and (best := Scores(logits, self.weights).score > self.exact_above).any():
            logits[best] = self._outputs(chosen(inputs, best), self._pass(False, present))
        return logits

    def _pass(self, quick: bool, present: Present) -> list[Optimised]:
        if (quick, present) not in self._passes:
            dtype = fastest_dtype(self.device) if quick else torch.float32
            shown = shown_channels(self.scheme, present)
            self._passes[quick, present] = [
                Optimised(member, dtype, shown, int8=quick and self._int8).to(self.device)
                for member in self._members
            ]
        return self._passes[quick, present]

    def _outputs(self, inputs: Tensor, networks: Sequence[Scheme]) -> NDArray[np.float32]:
        def forward(batch: Tensor) -> Tensor:
            images = batch.contiguous(memory_format=torch.channels_last)
            return torch.stack([network(images) for network in networks], 1)

        return self._in_batches(forward, inputs).cpu().numpy()

    @torch.inference_mode()
    def _in_batches(self, step: Callable[[Tensor], Tensor], items: Tensor) -> Tensor:
        parts = [step(self._padded(batch))[: len(batch)] for batch in items.split(self.batch_size)]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def _padded(self, batch: Tensor) -> Tensor:
        """Each size costs a preparation of every layer: all are powers of two or whole quarters."""
        count, quarter = len(batch), max(self.batch_size // 4, 1)
        size = min(2 ** (count - 1).bit_length(), math.ceil(count / quarter) * quarter)
        missing = max(size, min(self._smallest, self.batch_size)) - count
        return torch.cat([batch, batch[:1].expand(missing, -1, -1, -1)]) if missing else batch


def _without_blank_bands(pixels: Pixels) -> tuple[Pixels, list[bool] | None]:
    held = ~np.isnan(np.fmax.reduce(pixels, axis=(0, 2, 3)))
    return (pixels[:, held], held.tolist()) if held.any() and not held.all() else (pixels, None)
