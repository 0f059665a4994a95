"""ReLU networks that give their last hidden features too, and their export to ONNX."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from controller.policies.onnx_file import PolicyInfo
from training.export.mean_policy import Chain

_HIDDEN = 100
_MID_GREY = 0.5


class Convolutions(NamedTuple):
    """Each layer's channels, kernel and stride; then the width of one dense layer."""

    layers: tuple[tuple[int, int, int], ...]
    width: int


ATARI_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))


class _FirstConvolution(nn.Conv2d):
    """A processor's kernels want more channels than a picture has. So each stride's pixels of a row
    are read as one pixel, which copies nothing and gives the same sums."""

    def forward(self, pictures: Tensor) -> Tensor:
        stride = self.stride[0]
        pictures, weight = (
            each.permute(0, 2, 3, 1).unflatten(2, (-1, stride)).flatten(3).permute(0, 3, 1, 2)
            for each in (pictures, self.weight)
        )
        return nn.functional.conv2d(pictures, weight, self.bias, (stride, 1))


class Network(nn.Module):
    """`shape` is that of one observation, from which `centre` is subtracted."""

    def __init__(
        self, shape: Sequence[int], centre: float, body: list[nn.Module], head: nn.Linear
    ) -> None:
        super().__init__()
        self.shape, self.centre = tuple(shape), centre
        self.body, self.head = nn.Sequential(*body), head

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the last hidden features, on the network's own device."""
        features = self.body(observations.to(self.head.weight.device) - self.centre)
        return self.head(features), features

    def to_chain(self) -> Chain:
        """An ONNX graph from observations to outputs."""
        chain = Chain()
        chain.then("Sub", np.array(self.centre, np.float32))
        for layer in (*self.body, self.head):
            if isinstance(layer, nn.Conv2d):
                chain.then("Conv", *layer.parameters(), strides=list(layer.stride))
            elif isinstance(layer, nn.Linear):
                chain.then("Gemm", *layer.parameters(), transB=1)
            else:
                chain.then("Relu" if isinstance(layer, nn.ReLU) else "Flatten")
        return chain

    def export_greedy(self, info: PolicyInfo) -> bytes:
        """The policy that takes the action with the largest output."""
        chain = self.to_chain()
        chain.then("ArgMax", axis=1, keepdims=0)
        return chain.to_model(self.shape, None, info)


def perceptron(inputs: int, outputs: int) -> Network:
    body = [nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()]
    return Network([inputs], 0.0, body, nn.Linear(_HIDDEN, outputs))


def pixel_network(frames: int, pixels: int, design: Convolutions, outputs: int) -> Network:
    """For stacked RGB frames (3 × frames, pixels, pixels) from 0 to 1. It goes to a GPU, if any."""
    body: list[nn.Module] = []
    channels, side = 3 * frames, pixels
    for wider, kernel, stride in design.layers:
        kind = nn.Conv2d if body else _FirstConvolution
        body += [kind(channels, wider, kernel, stride), nn.ReLU(inplace=True)]
        channels, side = wider, (side - kernel) // stride + 1
    body += [nn.Flatten(), nn.Linear(channels * side**2, design.width), nn.ReLU()]
    for layer in body:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    head = nn.Linear(design.width, outputs)
    network = Network((3 * frames, pixels, pixels), _MID_GREY, body, head)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
