"""`networks.conformer_config` in PyTorch, as a peer for scoring and for training."""

from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.networks import CLASSES, CLIPPING, HEADS, INPUTS, TAPS


class Attention(nn.Module):  # type: ignore[misc]
    """Relative self-attention on [B, T, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.key_dim = nn.LayerNorm(width), width // HEADS
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.positions = nn.Linear(self.key_dim, 2 * CLIPPING + 1, bias=False)
        self.mix = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, distances: Tensor) -> Tensor:
        batch, frames, width = x.shape
        projected = self.project(self.norm(x)).view(batch, frames, 3, HEADS, self.key_dim)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).unbind()
        queries = queries * self.key_dim**-0.5
        shifts = self.positions(queries).gather(3, distances.expand(batch, HEADS, -1, -1))
        weights = (queries @ keys.transpose(2, 3) + shifts).softmax(-1)
        return self.mix((weights @ values).transpose(1, 2).reshape(batch, frames, width))


class Block(nn.Module):  # type: ignore[misc]
    """One Conformer block on [B, T, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(
                *(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.SiLU()),
                *(nn.Dropout(0.1), nn.Linear(4 * width, width)),
            )
            for _ in range(2)
        )
        self.attention, self.norm = Attention(width), nn.LayerNorm(width)
        self.gated = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU())
        depthwise = nn.Conv1d(width, width, TAPS, padding="same", groups=width)
        self.depthwise = nn.Sequential(depthwise, nn.BatchNorm1d(width), nn.SiLU())
        self.down = nn.Linear(width, width)

    def forward(self, x: Tensor, distances: Tensor) -> Tensor:
        x = x + 0.5 * self.first(x)
        x = x + self.attention(x, distances)
        x = x + self.down(self.depthwise(self.gated(x).transpose(1, 2)).transpose(1, 2))
        return self.norm(x + 0.5 * self.second(x))


class Conformer(nn.Module):  # type: ignore[misc]
    """Maps features [B, T, INPUTS] to log posteriors [B, T, CLASSES]."""

    def __init__(self, blocks: int, width: int) -> None:
        super().__init__()
        self.front = nn.Sequential(
            *(nn.Conv2d(1, 32, 3, padding=1), nn.SiLU(), nn.MaxPool2d((1, 2))),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.SiLU()),
            *(nn.Conv2d(64, 64, 3, padding=1), nn.SiLU()),
            *(nn.Conv2d(64, 32, 3, (3, 1), padding=1), nn.SiLU()),
        )
        self.embed = nn.Linear(32 * INPUTS // 2, width, bias=False)
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        # A transposed convolution whose stride is its size, in the form that can be quantised.
        self.upsample = nn.Sequential(nn.Linear(width, 3 * width), nn.SiLU())
        self.output = nn.Linear(width, CLASSES)

    def forward(self, features: Tensor) -> Tensor:
        x = self.embed(self.front(features[:, None]).permute(0, 2, 3, 1).flatten(2))
        frames = torch.arange(x.shape[1])
        distances = (frames - frames[:, None]).clamp(-CLIPPING, CLIPPING) + CLIPPING
        for block in self.blocks:
            x = block(x, distances)
        return self.output(self.upsample(x).view(x.shape[0], -1, x.shape[2])).log_softmax(-1)


def write_onnx(path: Path, blocks: int, width: int) -> None:
    model, sample = Conformer(blocks, width).eval(), torch.zeros(1, 30, INPUTS)
    axes = {"data": {1: "frames"}}
    torch.onnx.export(model, (sample,), path, input_names=["data"], dynamic_axes=axes, dynamo=False)
