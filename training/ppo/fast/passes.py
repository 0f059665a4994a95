"""A dense tanh network's forward and backward pass over one block of rows, for compiling.

A block stays in the core's cache from its inputs to its gradients, and is small enough to
multiply without first repacking it. Only plain loops are used, as they compile quickest.

A layer has one path for its means, and if it is uncertain a second for its variances.
"""

from typing import NamedTuple

import numpy as np

from training.ppo.fast.products import ADD, ADD_TRANSPOSED, SET, multiply

BLOCK_ROWS = 128
VALUES, GRADS, _SQUARES, _SLOPES = range(WORK_ARRAYS := 4)
_ONE, _HALF, _TWO = np.float32(1), np.float32(0.5), np.float32(2)
_SATURATED = np.float32(9)  # from here on, tanh is 1 in float32
_ODD = tuple(np.array([1, 17325 / 135135, 378 / 135135, 1 / 135135], np.float32))
_EVEN = tuple(np.array([1, 62370 / 135135, 3150 / 135135, 28 / 135135], np.float32))


class Layers(NamedTuple):
    """Each row of `shapes` is a layer's inputs, its outputs, and where its weights and noise start.

    `forward` (paths, size) holds each layer's weights as (inputs, outputs), and then its biases.
    `backward` has them as (outputs, inputs), since BLAS is slower at transposing than at copying.
    """

    shapes: np.ndarray
    forward: np.ndarray
    backward: np.ndarray
    ones: np.ndarray


def tanh(x: np.float32) -> np.float32:
    """To float32's precision, in arithmetic that vectorises. NaN stays NaN.

    Seven terms of Lambert's continued fraction give tanh(x/2) = p/q, and the double-angle formula
    both finishes the job and shrinks the fraction's error where it is largest.
    """
    x = _SATURATED if x > _SATURATED else x
    half = _HALF * (-_SATURATED if x < -_SATURATED else x)
    square = half * half
    p = half * (_ODD[0] + square * (_ODD[1] + square * (_ODD[2] + square * _ODD[3])))
    q = _EVEN[0] + square * (_EVEN[1] + square * (_EVEN[2] + square * _EVEN[3]))
    return _TWO * p * q / (p * p + q * q)


def forward_pass(
    layers: Layers, work: np.ndarray, examples: np.ndarray, noise: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The flat outputs for `rows` of `examples`. If `noise` has no columns, they are the means.

    `work` is (WORK_ARRAYS, layers + 1, BLOCK_ROWS × the widest layer), and keeps what the backward
    pass needs.
    """
    shapes, count, x, width = layers.shapes, len(rows), work[VALUES, 0], examples.shape[1]
    for i in range(count):
        for j in range(width):
            x[i * width + j] = examples[rows[i], j]
    for layer in range(len(shapes)):
        inputs, outputs, start = shapes[layer, 0], shapes[layer, 1], shapes[layer, 2]
        bias, y = start + inputs * outputs, work[VALUES, layer + 1]
        multiply(layers.ones, layers.forward[0, bias:], y, (count, 1, outputs), SET)
        multiply(x, layers.forward[0, start:], y, (count, inputs, outputs), ADD)
        if noise.shape[1]:
            squares, slopes = work[_SQUARES, layer], work[_SLOPES, layer]
            for k in range(count * inputs):
                squares[k] = x[k] * x[k]
            multiply(layers.ones, layers.forward[1, bias:], slopes, (count, 1, outputs), SET)
            multiply(squares, layers.forward[1, start:], slopes, (count, inputs, outputs), ADD)
            draws, first = work[GRADS, layer + 1], np.uint64(shapes[layer, 3])
            for i in range(count):
                row, at = rows[i], np.uint64(i * outputs)  # numba checks a signed index each time
                for j in range(outputs):
                    draws[at + np.uint64(j)] = noise[row, first + np.uint64(j)]
            for k in range(count * outputs):
                deviation = np.sqrt(slopes[k])
                y[k] += deviation * draws[k]
                slopes[k] = _HALF * draws[k] / deviation  # now d output / d variance
        if layer < len(shapes) - 1:
            for k in range(count * outputs):
                y[k] = tanh(y[k])
        x = y
    return x


def backward_pass(layers: Layers, work: np.ndarray, count: int, grads: np.ndarray) -> None:
    """Add to `grads`, laid out as `layers.forward`. `work[GRADS, -1]` has those of the outputs."""
    shapes, ones = layers.shapes, layers.ones
    for layer in range(len(shapes) - 1, -1, -1):
        inputs, outputs, start = shapes[layer, 0], shapes[layer, 1], shapes[layer, 2]
        bias, x = start + inputs * outputs, work[VALUES, layer]
        above, below = work[GRADS, layer + 1], work[GRADS, layer]
        multiply(x, above, grads[0, start:], (inputs, count, outputs), ADD_TRANSPOSED)
        multiply(ones, above, grads[0, bias:], (1, count, outputs), ADD)
        if layer:
            multiply(above, layers.backward[0, start:], below, (count, outputs, inputs), SET)
        if len(grads) > 1:
            squares, slopes = work[_SQUARES, layer], work[_SLOPES, layer]
            for k in range(count * outputs):
                slopes[k] *= above[k]
            multiply(squares, slopes, grads[1, start:], (inputs, count, outputs), ADD_TRANSPOSED)
            multiply(ones, slopes, grads[1, bias:], (1, count, outputs), ADD)
            if layer:
                multiply(slopes, layers.backward[1, start:], squares, (count, outputs, inputs), SET)
                for k in range(count * inputs):
                    below[k] = (below[k] + _TWO * x[k] * squares[k]) * (_ONE - x[k] * x[k])
        elif layer:
            for k in range(count * inputs):
                below[k] *= _ONE - x[k] * x[k]
