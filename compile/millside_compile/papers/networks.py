"""The networks that the induction heating paper compares ViTNR with.

It gives the DNN's layers and only the outline of the other three, so their sizes are ours.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from millside_compile.nets.features import fill_order
from millside_compile.nets.settings import NetSettings


class Image(nn.Module):
    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        self.order = nn.Buffer(fill_order(features, size))

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.order].contiguous(memory_format=torch.channels_last)


class Branches(nn.ModuleList):
    """Gives every branch the same input, and joins their outputs."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


def _convolve(width: int, *kernels: tuple[int, int]) -> nn.Module:
    layers = (nn.LazyConv2d(width, kernel, padding=(kernel[0] // 2, kernel[1] // 2)) for kernel in kernels)
    return nn.Sequential(*layers, nn.ReLU())


def _dense(width: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(width), nn.ReLU())


def _inception(width: int, *more: nn.Module) -> nn.Module:
    return Branches([_convolve(width // 2 or 1, (1, 1)), _convolve(width // 2 or 1, (3, 3)), *more])


def dnn(features: int, settings: NetSettings) -> nn.Module:
    sizes = [features] + [settings.width] * settings.blocks
    hidden = (layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU()))
    return nn.Sequential(*hidden, nn.Linear(settings.width, 1))


def cnn(features: int, settings: NetSettings) -> nn.Module:
    """Inception modules with 1 x 1, 3 x 3, 5 x 5 and pooling branches."""
    part = settings.width // 4 or 1

    def module() -> nn.Module:
        pooled = nn.Sequential(nn.MaxPool2d(3, 1, 1), _convolve(part, (1, 1)))
        return _inception(2 * part, _convolve(part, (5, 5)), pooled)

    modules = (module() for _ in range(settings.blocks))
    head = (nn.AvgPool2d(2), _dense(settings.mlp_size), nn.LazyLinear(1))
    return nn.Sequential(Image(features, settings.image_size), *modules, *head)


def multiscale_cnn(features: int, settings: NetSettings) -> nn.Module:
    """Asymmetric kernels of two sizes side by side, with each module's input handed on as well."""
    half = settings.width // 2 or 1
    modules = (
        Branches([_convolve(half, (1, 3), (3, 1)), _convolve(half, (1, 5), (5, 1)), nn.Identity()])
        for _ in range(settings.blocks)
    )
    head = (nn.AvgPool2d(2), _dense(settings.mlp_size), nn.LazyLinear(1))
    return nn.Sequential(Image(features, settings.image_size), *modules, *head)


def cnpmp(features: int, settings: NetSettings) -> nn.Module:
    """Figure 5 of the paper: an image branch and a plain branch, joined by a dense layer."""
    width, dense = settings.width, settings.mlp_size
    image = nn.Sequential(
        Image(features, settings.image_size),
        *(_inception(width) for _ in range(settings.blocks)),
        nn.AvgPool2d(2),
        _convolve(width, (3, 3)),
        _convolve(width, (3, 3)),
        _dense(dense),
    )
    return nn.Sequential(Branches([image, _dense(dense)]), _dense(dense), nn.LazyLinear(1))


BODIES = {"dnn": dnn, "cnn": cnn, "multiscale-cnn": multiscale_cnn, "cnpmp": cnpmp}
