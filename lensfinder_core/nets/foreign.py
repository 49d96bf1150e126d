"""A network of the user's own as a committee member."""

from torch import Tensor, nn


class Foreign(nn.Module):
    """Hides `network` from the scoring path's rewriting, which not every module survives."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images.float().contiguous())
        if logits.shape not in ((len(images),), (len(images), 1)):
            raise ValueError(
                f"expected one logit for each of {len(images)} stamps, got {logits.shape}"
            )
        return logits.flatten()
