"""A network of your own, for own_network.py."""

import torch
from torch import Tensor, nn


class Gated(nn.Module):
    """Takes one (rows, features) tensor for each parent. pgmuda adds the factor's output layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = nn.LazyLinear(2 * width)

    def forward(self, *parents: Tensor) -> Tensor:
        return nn.functional.glu(self.layer(torch.cat(parents, dim=-1)))
