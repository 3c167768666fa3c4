"""From raw engineering values to what a network takes. These layers are exported with it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

MAX_CATEGORIES = 64  # of one input; rarer ones count as unknown


def _constant(values: NDArray[np.generic] | list[float]) -> Tensor:
    return nn.Buffer(torch.tensor(values, dtype=torch.float32))


class Features(nn.Module):
    """Scales numbers, fills gaps with the median and flags them, and gives each category a column."""

    def __init__(self, x: NDArray[np.float64], categories: dict[int, int], scaling: str) -> None:
        super().__init__()
        numeric = [at for at in range(x.shape[1]) if at not in categories]
        known = np.where(np.isnan(x).all(0), 0, x)[:, numeric]
        low, high = np.nanmin(known, 0), np.nanmax(known, 0)
        centre, spread = low, high - low
        if scaling == "standard":
            centre, spread = np.nanmean(known, 0), np.nanstd(known, 0)
        varies = high.astype(np.float32) > low.astype(np.float32)
        self.numeric = nn.Buffer(torch.tensor(numeric, dtype=torch.int64))
        self.median = _constant(np.nanmedian(known, 0))
        self.centre = _constant(centre)
        self.gain = _constant(np.divide(1, spread, out=np.zeros(len(numeric)), where=varies))
        # Nothing was learned so far outside the data, and a wild value must not overflow.
        self.low, self.high = _constant(low - (high - low)), _constant(high + (high - low))
        # A flag is "this input equals that code", where a gap counts as infinity.
        flags = [(at, np.inf) for at in numeric if np.isnan(x[:, at]).mean() >= 0.01]
        for at in categories:
            codes, counts = np.unique(x[x[:, at] >= 0, at], return_counts=True)
            commonest = codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]]
            flags += [(at, code) for code in sorted(commonest)]
        self.flagged = nn.Buffer(torch.tensor([at for at, _ in flags], dtype=torch.int64))
        self.codes = _constant([code for _, code in flags])
        self.count = len(numeric) + len(flags)

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        if len(self.numeric):
            numbers = x.index_select(1, self.numeric)
            numbers = torch.where(numbers.isnan(), self.median, numbers)
            numbers = torch.minimum(torch.maximum(numbers, self.low), self.high)
            parts.append((numbers - self.centre) * self.gain)
        if len(self.flagged):
            chosen = x.index_select(1, self.flagged)
            parts.append((torch.where(chosen.isnan(), torch.inf, chosen) == self.codes).float())
        return torch.cat(parts, 1)


def fill_order(features: int, size: int) -> Tensor:
    """The feature in each pixel, row by row and round again. More features than pixels take more channels."""
    channels = -(-features // size**2)
    return (torch.arange(channels * size**2) % features).reshape(channels, size, size)
