"""Rounds a dense layer's weights to integers.

Each output gets its own scale and only 7 bits: without VNNI, x86 adds two products of a byte and a weight
in 16 bits, which 2 x 255 x 127 overflows and 2 x 255 x 64 does not. The lost bit is more than won back by
letting the weights not yet rounded make up for the error so far, the method known as GPTQ.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from millside.bundle.engines import Floats

LARGEST = 64
GROUP = 256  # inputs that make up for each other; the work grows with its square
DAMPING = 0.05  # keeps the result near plain rounding for inputs unlike the samples


class Rounded(NamedTuple):
    weights: NDArray[np.int8]
    scales: NDArray[np.float32]
    bias: NDArray[np.float32]


def round_layer(weights: Floats, bias: Floats, seen: Floats) -> Rounded:
    """`weights` is [inputs, outputs], and `seen` holds samples of the layer's input."""
    scales = (np.maximum(np.abs(weights).max(0), 1e-20) / LARGEST).astype(np.float32)
    mean = seen.mean(0, dtype=np.float64)
    groups = [slice(start, start + GROUP) for start in range(0, len(weights), GROUP)]
    whole = np.concatenate([_round_group(weights[at] / scales, seen[:, at] - mean[at]) for at in groups])
    bias = bias + mean @ (weights - whole * scales)
    return Rounded(whole.astype(np.int8), scales, bias.astype(np.float32))


def _round_group(weights: Floats, centred: Floats) -> Floats:
    covariance = centred.T @ centred
    covariance += (DAMPING * covariance.diagonal().mean() or 1.0) * np.eye(len(weights))
    factor = np.linalg.cholesky(np.linalg.inv(covariance))
    whole, errors = np.empty(weights.shape), np.empty(weights.shape)
    for at, row in enumerate(weights):
        wanted = row - factor[at, :at] @ errors[:at]
        whole[at] = np.clip(np.rint(wanted), -LARGEST, LARGEST)
        errors[at] = (wanted - whole[at]) / factor[at, at]
    return whole
