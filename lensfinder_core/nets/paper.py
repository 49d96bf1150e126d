"""The four networks of Schaefer et al. (2018, A&A 611, A2): (N, bands, 101, 101) to (N,) logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lensfinder_core.nets.paper_folding import ending_in_dense, fold, identity
from lensfinder_core.nets.paper_layers import Conv, Drop, Norm, Pooling, Residual, Summed, Tying
from lensfinder_core.nets.symmetry import ORIENTATIONS, orient

_CENTRE = slice(28, 73)
# Beyond this a probability rounds to 1 even in float64.
_LARGEST_LOGIT = 700.0


class Published(nn.Module):
    """With 8 `passes`, a trained network gives the product of its 8 orientations' probabilities."""

    def __init__(self, layers: Sequence[nn.Module], passes: int) -> None:
        super().__init__()
        if passes not in (1, ORIENTATIONS):
            raise ValueError(f"passes must be 1 or {ORIENTATIONS}, got {passes}")
        self.layers, self.passes = nn.Sequential(*layers), passes

    def once(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers(images).flatten()
        return logits

    def forward(self, images: Tensor) -> Tensor:
        if self.training or self.passes == 1:
            return self.once(images)
        return Product().forward(self.once(Orientations().forward(images)))

    def expanded(self) -> nn.Sequential:
        """An equal network of plain layers, on the CPU, for inference."""
        plain = [*self._plain(), nn.Flatten(0)]
        return nn.Sequential(*(plain if self.passes == 1 else [Orientations(), *plain, Product()]))

    def _plain(self) -> list[nn.Module]:
        return ending_in_dense(fold(self.layers, identity())[0])


class Orientations(nn.Module):
    """N images to 8 N: all of them in the first orientation, then in the second, and so on."""

    def forward(self, images: Tensor) -> Tensor:
        every = torch.cat([orient(images, g) for g in range(ORIENTATIONS)])
        return every.contiguous(memory_format=torch.channels_last)


class Product(nn.Module):
    """8 N logits to the N logits of the products of their probabilities."""

    def forward(self, logits: Tensor) -> Tensor:
        each = logits.double().clamp(max=_LARGEST_LOGIT).view(ORIENTATIONS, -1)
        log_p = functional.logsigmoid(each).sum(0)
        return (log_p - log_p.expm1().neg().log()).float()


def _trunk(bands: int, widths: Sequence[int], *, tied: bool = False) -> list[nn.Module]:
    """All of the baseline but its last layer."""
    a, b, c, d, embedding, dense = widths
    copies = ORIENTATIONS if tied else 1
    tying: Tying = "group" if tied else "none"

    def conv(inputs: int, outputs: int, size: int = 3) -> Conv:
        return Conv(inputs, outputs, size, tying=tying)

    return [
        Conv(bands, a, 4, tying="lift" if tied else "none"),
        conv(a, a), Pooling(a, copies), Norm(a, copies),                        # 48 x 48
        conv(a, b), conv(b, b), Pooling(b, copies), Norm(b, copies),            # 22 x 22
        conv(b, c), conv(c, c), Pooling(c, copies), Norm(c, copies), Drop(),    # 9 x 9
        conv(c, d), Drop(),
        conv(d, d), Norm(d, copies), Drop(),                                 # 5 x 5
        conv(d, embedding, 5), Drop(),
        conv(embedding, dense, 1), Drop(),
        conv(dense, dense, 1), Norm(dense, copies),
    ]  # fmt: skip


_BASELINE = (16, 32, 64, 128, 1024, 1024)


def baseline(*, channels: int, passes: int = ORIENTATIONS) -> Published:
    return Published([*_trunk(channels, _BASELINE), Conv(1024, 1, 1, linear=True)], passes)


def invariant(*, channels: int) -> Published:
    """No flip or rotation changes its score, so it needs one pass."""
    trunk = _trunk(channels, (32, 64, 128, 256, 1024, 2048), tied=True)
    return Published([*trunk, Summed(), Conv(256, 1, 1, linear=True)], passes=1)


def residual(*, channels: int, passes: int = ORIENTATIONS) -> Published:
    layers = [
        Conv(channels, 16, 2), Norm(16),                    # 100 x 100
        Residual(16, 16, 2), Norm(16),
        Residual(16, 16, 2), Pooling(16), Norm(16),            # 46 x 46
        Residual(16, 32, 3), Norm(32),
        Residual(32, 32, 2), Pooling(32), Norm(32), Drop(),    # 18 x 18
        Residual(32, 64, 2), Norm(64),
        Residual(64, 92, 2), Norm(92), Drop(),
        Residual(92, 128, 3), Norm(128), Drop(),            # 4 x 4
        Conv(128, 1024, 4), Norm(1024), Drop(),
        Conv(1024, 1024, 1), Norm(1024), Drop(),
        Conv(1024, 1024, 1), Norm(1024),
        Conv(1024, 1, 1, linear=True),
    ]  # fmt: skip
    return Published(layers, passes)


class Branches(nn.Module):
    """One network's values for the whole stamp, beside another's for its central 45 x 45 pixels."""

    def __init__(self, wide: Sequence[nn.Module], central: Sequence[nn.Module]) -> None:
        super().__init__()
        self.wide, self.central = nn.Sequential(*wide), nn.Sequential(*central)

    def forward(self, images: Tensor) -> Tensor:
        centre = images[:, :, _CENTRE, _CENTRE].contiguous(memory_format=torch.channels_last)
        return torch.cat([self.wide(images), self.central(centre)], 1)


class Views(Published):
    def __init__(self, *, channels: int, passes: int = ORIENTATIONS) -> None:
        wide = [*_trunk(channels, _BASELINE), Conv(1024, 2, 1, linear=True)]
        central = [
            Conv(channels, 16, 5), Conv(16, 19, 5), Conv(19, 23, 5), Norm(23),    # 33 x 33
            Conv(23, 27, 5), Conv(27, 33, 5), Conv(33, 39, 5), Norm(39),          # 21 x 21
            Conv(39, 47, 5), Conv(47, 57, 5), Conv(57, 68, 5), Norm(68),          # 9 x 9
            Conv(68, 82, 5), Drop(),
            Conv(82, 256, 5), Drop(),
            Conv(256, 512, 1), Drop(),
            Conv(512, 512, 1), Norm(512),
            Conv(512, 2, 1, linear=True),
        ]  # fmt: skip
        join = [Conv(4, 8, 1), Conv(8, 8, 1), Conv(8, 1, 1, linear=True)]
        super().__init__([Branches(wide, central), *join], passes)

    @property
    def branches(self) -> Branches:
        first = self.layers[0]
        assert isinstance(first, Branches)
        return first

    def _plain(self) -> list[nn.Module]:
        wide, central = (
            ending_in_dense(fold(branch, identity())[0])
            for branch in (self.branches.wide, self.branches.central)
        )
        join = ending_in_dense(fold(list(self.layers)[1:], identity())[0], count=3)
        return [Branches(wide, central), *join]
