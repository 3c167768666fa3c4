"""ViTNR: a vision transformer that reads a row of numbers as an image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from millside_compile.nets.features import fill_order
from millside_compile.nets.settings import NetSettings


class Attention(nn.Module):
    def __init__(self, settings: NetSettings, tokens: int) -> None:
        super().__init__()
        self.shape = (-1, tokens, 3, settings.heads, settings.width // settings.heads)
        self.dropout = settings.attention_dropout
        self.qkv = nn.Linear(settings.width, 3 * settings.width)

    def forward(self, x: Tensor) -> Tensor:
        _, tokens, _, heads, size = self.shape
        query, key, value = self.qkv(x).reshape(self.shape).permute(2, 0, 3, 1, 4).unbind()
        weights = (query @ key.transpose(2, 3) * size**-0.5).softmax(-1)
        mixed: Tensor = functional.dropout(weights, self.dropout, self.training) @ value
        return mixed.transpose(1, 2).reshape(-1, tokens, heads * size)


class Block(nn.Module):
    """Equations 4 and 5 of the paper: each half normalises its input and adds to it."""

    def __init__(self, settings: NetSettings, tokens: int) -> None:
        super().__init__()
        width = settings.width
        self.attend = nn.Sequential(nn.LayerNorm(width), Attention(settings, tokens), nn.Linear(width, width))
        self.mix = nn.Sequential(nn.LayerNorm(width), *_mlp(width, settings, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(x)
        return torch.add(x, self.mix(x))


def _mlp(inputs: int, settings: NetSettings, outputs: int) -> list[nn.Module]:
    hidden, dropout = settings.mlp_size, settings.mlp_dropout
    return [nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)]


class ViTNR(nn.Module):
    def __init__(self, features: int, settings: NetSettings) -> None:
        super().__init__()
        patch, width = settings.patch_size, settings.width
        image = fill_order(features, settings.image_size)
        # Filling the image and cutting it into patches only moves values, so one look-up does both.
        patches = image.unfold(1, patch, patch).unfold(2, patch, patch).permute(1, 2, 0, 3, 4)
        self.patches = nn.Buffer(patches.flatten(2).flatten(0, 1).contiguous())
        tokens, pixels = self.patches.shape
        self.embed = nn.Linear(pixels, width)
        self.position = nn.Parameter(torch.randn(tokens, width) * 0.02)
        self.blocks = nn.Sequential(*(Block(settings, tokens) for _ in range(settings.blocks)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Flatten(), *_mlp(tokens * width, settings, 1))

    def forward(self, x: Tensor) -> Tensor:
        answer: Tensor = self.head(self.blocks(self.embed(x[:, self.patches]) + self.position))
        return answer
