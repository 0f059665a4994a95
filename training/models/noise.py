"""Unit normal noise in bulk. An uncertain network needs a draw for every unit at every step."""

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16
_QUANTILES = torch.special.ndtri((torch.arange(_LEVELS) + 0.5) / _LEVELS).numpy()


def unit_normals(rows: int, columns: int, generator: torch.Generator) -> Tensor:
    """Looked up by 16 random bits each, which is several times as fast as `torch.randn`, and ends
    the tails at 4.3 σ."""
    count = rows * columns
    if not count:
        return torch.empty(rows, columns)
    bits = np.random.SFC64(int(torch.randint(2**62, (), generator=generator)))
    levels = bits.random_raw(-(-count // 4)).view(np.uint16)[:count]
    return torch.from_numpy(_QUANTILES.take(levels, mode="wrap")).view(rows, columns)
