"""Random numbers that depend on (seed, index) alone, whatever the batch or the device."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Bound = float | Tensor
Keys = NDArray[np.uint64]

# Gaussian widths of the noise sheets: the first four serve as pixel noise, the rest as texture.
SHEET_SIGMAS_PX = (0.0, 0.4, 0.5, 0.75, 1.3, 2.2, 4.0)
_SHEET_PX = 768
_BLOCK = 32


class Draws:
    """One counter-based stream for each of N items. Every draw has shape (N, 1, 1, 1)."""

    def __init__(self, seed: int, indices: ArrayLike, device: torch.device | str = "cpu") -> None:
        self.seed = seed
        self.device = torch.device(device)
        self._keys = _mix(_mix(np.array([seed], np.uint64)) + np.asarray(indices, np.uint64))
        self._used = 0
        self._ready: list[Tensor] = []
        self.given: dict[str, ArrayLike] = {}
        """Values to take instead of those drawn under these names, for each item that has one."""
        self.noted: dict[str, Tensor] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def named(self, name: str, drawn: Tensor) -> Tensor:
        """`drawn`, or what was `given` in its place. It is kept in `noted`."""
        if name in self.given:
            given = drawn.new_tensor(self.given[name]).view_as(drawn)
            drawn = torch.where(given.isnan(), drawn, given)
        self.noted[name] = drawn
        return drawn

    def uniform(self, low: Bound = 0.0, high: Bound = 1.0) -> Tensor:
        return self._unit() * (high - low) + low

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, mean: Bound = 0.0, sigma: Bound = 1.0) -> Tensor:
        return torch.special.ndtri(self._unit()) * sigma + mean  # type: ignore[no-any-return]

    def log_normal(self, median: Bound, sigma: float) -> Tensor:
        return self.normal(0.0, sigma).exp() * median

    def angle(self) -> Tensor:
        return self._unit() * (2 * math.pi)

    def offset(self, distance: Bound) -> tuple[Tensor, Tensor]:
        """x and y of a step of this length in a random direction."""
        direction = self.angle()
        return distance * direction.cos(), distance * direction.sin()

    def chance(self, probability: Bound) -> Tensor:
        return self._unit() < probability

    def choice(self, weights: Sequence[float]) -> Tensor:
        """Indices into `weights`, of shape (N,)."""
        edges = np.cumsum(weights)[:-1] / np.sum(weights)
        return torch.bucketize(self._unit().flatten(), torch.tensor(edges, device=self.device))

    def spawn(self, counts: Tensor) -> tuple[Draws, Tensor]:
        """`counts[i]` new streams for item i (a mask selects items), and the item of each."""
        repeats = counts.flatten().long().cpu().numpy()
        owners = np.repeat(np.arange(len(self)), repeats)
        siblings = np.arange(len(owners)) - (np.cumsum(repeats) - repeats)[owners]
        keys = self._next_keys(1)[0][owners] + siblings.astype(np.uint64)
        return Draws(self.seed, keys, self.device), torch.from_numpy(owners).to(self.device)

    def field(self, sheet: Tensor, size_px: int) -> Tensor:
        """(N, 1, size, size) Gaussian fields of unit variance, smoothed by SHEET_SIGMAS_PX[sheet].

        They are windows into sheets made once for each seed, many times faster than fresh numbers.
        """
        span = max(_SHEET_PX, 2 * size_px)
        windows = _sheets(self.seed, span, self.device).unfold(1, size_px, 1).unfold(2, size_px, 1)
        row, column = (self.uniform(0, span - size_px).flatten().long() for _ in range(2))
        return windows[sheet.flatten().long(), row, column].unsqueeze(1)

    def _unit(self) -> Tensor:
        if not self._ready:
            bits = (self._next_keys(_BLOCK) >> np.uint64(41)).astype(np.float32)
            block = torch.from_numpy((bits + 0.5) / 2**23).to(self.device)
            self._ready = list(block[..., None, None, None])
        return self._ready.pop()

    def _next_keys(self, count: int) -> Keys:
        counters = np.arange(self._used, self._used + count, dtype=np.uint64)
        self._used += count
        return _mix(_mix(counters)[:, None] ^ self._keys)


def _mix(keys: Keys) -> Keys:
    """The SplitMix64 hash (Steele, Lea and Flood 2014)."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


@lru_cache(maxsize=2)
def _sheets(seed: int, span: int, device: torch.device) -> Tensor:
    white = np.random.default_rng(seed).standard_normal((span, span), np.float32)
    spectrum = torch.fft.rfft2(torch.from_numpy(white))
    apart = torch.fft.fftfreq(span, 1 / span)
    sheets = []
    for sigma in SHEET_SIGMAS_PX:
        kernel = torch.exp((-0.5 * (apart / max(sigma, 0.01)) ** 2).clamp(min=-40))
        response = torch.fft.fft(kernel / kernel.norm()).real
        smoothed = spectrum * response[:, None] * response[: span // 2 + 1]
        sheets.append(torch.fft.irfft2(smoothed, s=(span, span)))
    return torch.stack(sheets).to(device)
