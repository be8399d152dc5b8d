"""PyTorch peers for the input pipeline and for inference.

python torch_peers.py loader FOLDER    # prints pairs a second, from FOLDER's left/ and right/
python torch_peers.py onnx FILE        # writes monodepth2's network as ONNX
"""

from __future__ import annotations

import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn


class Pairs(torch.utils.data.Dataset):
    """Decodes, resizes and jitters each time it is read."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.names = folder, sorted(path.name for path in (folder / "left").iterdir())

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Tensor:
        paths = (self.folder / side / self.names[index] for side in ("left", "right"))
        views = [Image.open(p).resize((512, 256), Image.Resampling.BILINEAR) for p in paths]
        pair = torch.from_numpy(np.array(views)) / 255
        if random.random() < 0.5:
            gain = random.uniform(0.5, 2) * torch.empty(3).uniform_(0.8, 1.2)
            pair = (pair ** random.uniform(0.8, 1.2) * gain).clamp(0, 1)
        return pair


def loader_pairs_per_s(folder: Path) -> float:
    pairs = Pairs(folder)
    workers = os.cpu_count() or 1
    loader = torch.utils.data.DataLoader(
        pairs, 8, True, num_workers=workers, persistent_workers=True
    )
    for _ in range(2):  # the second epoch counts
        start = time.perf_counter()
        count = sum(len(batch) for batch in loader)
    return count / (time.perf_counter() - start)


def normed(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = normed(inputs, outputs, 3, stride), normed(outputs, outputs, 3, 1)
        self.shortcut = normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


class DepthNetwork(nn.Module):
    """ResNet-18 and a decoder of monodepth2's shape, with the full-size head alone."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = normed(3, 64, 7, 2)
        widths = (64, 64), (64, 128), (128, 256), (256, 512)
        self.stages = nn.ModuleList(
            nn.Sequential(Residual(a, b), Residual(b, b)) for a, b in widths
        )
        levels = (512, 256, 256), (256, 128, 128), (128, 64, 64), (64, 32, 64), (32, 16, 0)
        self.before = nn.ModuleList(self.conv(inputs, width) for inputs, width, _ in levels)
        self.after = nn.ModuleList(self.conv(width + skip, width) for _, width, skip in levels)
        self.head = self.conv(16, 1)

    @staticmethod
    def conv(inputs: int, outputs: int) -> nn.Module:
        return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.stem((image - 0.45) / 0.225).relu_()]
        x = F.max_pool2d(skips[0], 3, 2, 1)
        for stage in self.stages:
            skips.append(x := stage(x))
        skips.pop()
        for before, after in zip(self.before, self.after, strict=True):
            x = F.interpolate(F.elu_(before(x)), scale_factor=2.0)
            x = F.elu_(after(torch.cat([x, skips.pop()], 1) if skips else x))
        return self.head(x).sigmoid()


def write_onnx(path: str) -> None:
    example = (torch.rand(1, 3, 192, 640),)
    torch.onnx.export(DepthNetwork().eval(), example, path, input_names=["image"], dynamo=False)


if __name__ == "__main__":
    if sys.argv[1] == "loader":
        print(loader_pairs_per_s(Path(sys.argv[2])))
    else:
        write_onnx(sys.argv[2])
