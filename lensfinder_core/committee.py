"""Score stamps with several networks and combine their verdicts."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lensfinder_core.cutting import Pixels, without_blank_bands
from lensfinder_core.devices import chosen, taking_turns, while_memory_lasts
from lensfinder_core.inference.folding import Optimised, fastest_dtype
from lensfinder_core.inference.int8 import supports_int8
from lensfinder_core.nets.polar import AUXILIARY, Polar
from lensfinder_core.schemes import Scheme, shown_channels

type Present = tuple[bool, ...]
type Logits = NDArray[np.float32]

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
    kinds: NDArray[np.float32] | None = None
    """(object, kind) probabilities, from polar members. They mean nothing unless it was taught."""

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Scores:
        kinds = [part.kinds for part in parts if part.kinds is not None]
        members = np.concatenate([part.members for part in parts])
        return cls(members, parts[0].weights, np.concatenate(kinds) if kinds else None)

    @property
    def early(self) -> NDArray[np.float32]:
        """The mean logit of the first half of the members."""
        return np.asarray(self.members[:, : _early_members(self.members.shape[1])].mean(1))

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
        self.batch_size, self._outputs_each = batches[on_gpu], AUXILIARY if polar else 1
        self._members = members
        self._int8 = not on_gpu and supports_int8()
        self._has_cheaper = self._int8 or fastest_dtype(self.device) != torch.float32
        self._passes: dict[tuple[bool, Present], list[Optimised]] = {}
        self._lock = taking_turns(self.device) if on_gpu else threading.Lock()

    def score(
        self,
        pixels: Pixels | Tensor,
        present: Sequence[bool] | None = None,
        early_cuts: Logits | None = None,
    ) -> Scores:
        """Score (object, band, 101, 101) stamps in any flux unit, with NaN for invalid pixels.

        If they lack some of the committee's bands, `present` tells which of those they hold. A
        stamp whose `Scores.early` is below its early cut gets NaN from the later members.
        """
        if not len(pixels):
            return self._scores(np.empty((0, len(self._members), self._outputs_each), np.float32))
        if present is None and isinstance(pixels, np.ndarray):
            pixels, present = without_blank_bands(pixels)
        held = tuple(present or [True] * pixels.shape[1])

        def in_batches_of(size: int) -> Logits:
            self.batch_size, parts = size, []
            for start in range(0, len(pixels), _BATCHES_HELD * size):
                rows = slice(start, start + _BATCHES_HELD * size)
                stamps, cuts = torch.as_tensor(pixels[rows]), early_cuts
                # cuDNN's default of TF32 would make the float32 pass inexact.
                with self._lock, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                    inputs = self._prepared(stamps)
                    parts.append(self._verdicts(inputs, held, cuts if cuts is None else cuts[rows]))
            return np.concatenate(parts)

        return self._scores(while_memory_lasts(in_batches_of, self.batch_size, least=1))

    def _scores(self, outputs: Logits) -> Scores:
        kinds = Scores(outputs, self.weights).score[:, 1:] if len(outputs) else outputs[:, 0, 1:]
        return Scores(outputs[..., 0].copy(), self.weights, kinds if kinds.shape[1] else None)

    def _verdicts(self, inputs: Tensor, present: Present, early_cuts: Logits | None) -> Logits:
        quick = self._has_cheaper and self.exact_above > -math.inf
        networks = self._pass(quick, present)
        first = len(networks) if early_cuts is None else _early_members(len(networks))
        outputs = np.full((len(inputs), len(networks), self._outputs_each), np.nan, np.float32)
        outputs[:, :first] = self._outputs(inputs, networks[:first])
        later = networks[first:]
        hopeful = Scores(outputs[..., 0]).early >= (np.inf if early_cuts is None else early_cuts)
        if later and hopeful.any():
            outputs[hopeful, first:] = self._outputs(chosen(inputs, hopeful), later)
        if quick and (best := self._scores(outputs).score > self.exact_above).any():
            outputs[best] = self._outputs(chosen(inputs, best), self._pass(False, present))
        return outputs

    def _pass(self, quick: bool, present: Present) -> list[Optimised]:
        if (quick, present) not in self._passes:
            dtype = fastest_dtype(self.device) if quick else torch.float32
            shown = shown_channels(self.scheme, present)
            self._passes[quick, present] = [
                Optimised(member, dtype, shown, int8=quick and self._int8).to(self.device)
                for member in self._members
            ]
        return self._passes[quick, present]

    @torch.inference_mode()
    def _outputs(self, inputs: Tensor, networks: Sequence[Optimised]) -> Logits:
        """(object, network, output): a logit, and then the probabilities of any kinds."""

        def forward(batch: Tensor) -> Tensor:
            images = batch.contiguous(memory_format=torch.channels_last)
            if self._outputs_each > 1:
                return torch.stack([network.with_kinds(images) for network in networks], 1)
            return torch.stack([network(images) for network in networks], 1)[..., None]

        parts = [forward(self._padded(b))[: len(b)] for b in inputs.split(self.batch_size)]
        return torch.cat(parts).cpu().numpy()

    @torch.inference_mode()
    def _prepared(self, stamps: Tensor) -> Tensor:
        """Each band takes as much of a CPU's cache as a stamp."""
        halvings = (stamps.shape[1] - 1).bit_length() if self.device.type == "cpu" else 0
        batches = stamps.split(max(self.batch_size >> halvings, 1))
        # Padded too, since a matrix product of an odd size may round in another way.
        parts = [self.scheme(self._padded(b.to(self.device)))[: len(b)] for b in batches]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def _padded(self, batch: Tensor) -> Tensor:
        """Each size costs a preparation of every layer: all are powers of two or whole quarters."""
        count, quarter = len(batch), max(self.batch_size // 4, 1)
        size = min(2 ** (count - 1).bit_length(), math.ceil(count / quarter) * quarter)
        missing = max(size, min(self._smallest, self.batch_size)) - count
        return torch.cat([batch, batch[:1].expand(missing, -1, -1, -1)]) if missing else batch


def _early_members(count: int) -> int:
    return max(count // 2, 1)
