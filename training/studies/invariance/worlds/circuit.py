"""Gymnasium's CarRacing as the paper plays it: 5 frames to an action, and any background colour."""

from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from training.studies.invariance.worlds.race_track import PIXELS, Track

ENV_ID = "CarRacing-v3"
BACKGROUND = (102, 204, 102)
FRAMES, DECISIONS = 2, 200
CONTROLS = ("steering", "gas", "brake")
CENTRE, SCALE, LOW, HIGH = np.array([(0, 0.25, 0), (1, 0.5, 1), (-1, 0, 0), (1, 1, 1)], np.float32)
"""From the network's actions to the controls. An action of 0 is quarter gas and no brake."""

_PER_LEVEL = np.float32(1 / 255)
_SCALING_ERROR = 2  # pygame's smooth scaling darkens a flat colour by up to this much


class Episode(NamedTuple):
    """`frames` are on the original background. Observation t is frames t and t + 1."""

    frames: np.ndarray
    colour: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


def draw_colours(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(256, size=(count, 3), dtype=np.uint8)


def observe(frames: np.ndarray, colours: np.ndarray) -> Tensor:
    """`frames` (batch, 2, rows, columns, 3) on `colours` (batch, 3), as a network's input."""
    return torch.from_numpy(_paint(frames, colours)).permute(0, 3, 1, 2)


@numba.njit(cache=True, nogil=True)
def _paint(frames: np.ndarray, colours: np.ndarray) -> np.ndarray:
    painted = np.empty((len(frames), PIXELS, PIXELS, 3 * FRAMES), np.float32)
    for item, frame in np.ndindex(frames.shape[:2]):
        levels, out = frames[item, frame].ravel(), painted[item].ravel()[3 * frame :]
        for pixel in range(PIXELS * PIXELS):
            colour = levels[3 * pixel], levels[3 * pixel + 1], levels[3 * pixel + 2]
            is_background = True
            for channel in range(3):
                is_background &= 0 <= BACKGROUND[channel] - colour[channel] <= _SCALING_ERROR
            if is_background:
                colour = colours[item, 0], colours[item, 1], colours[item, 2]
            for channel in range(3):
                out[3 * FRAMES * pixel + channel] = colour[channel] * _PER_LEVEL
    return painted


def drive(
    decide: Callable[[Tensor], np.ndarray],
    colour: np.ndarray,
    seed: int,
    decisions: int,
    patience: int = DECISIONS,
) -> Episode:
    """One episode on the track of `seed`. `decide` maps a batch of one observation to an action.

    The car gives up after `patience` decisions in a row that reach no new piece of road.
    """
    track, actions, rewards = Track(), [], []
    frames = [track.reset(seed=seed)[0]] * FRAMES
    for _ in range(decisions):
        actions.append(decide(observe(np.array([frames[-FRAMES:]]), colour[None])))
        frame, reward, terminated = track.hold(np.clip(CENTRE + SCALE * actions[-1], LOW, HIGH))
        frames.append(frame)
        rewards.append(reward)
        terminated |= len(rewards) >= patience and max(rewards[-patience:]) < 0
        if terminated:
            break
    return Episode(np.array(frames), colour, np.array(actions), np.array(rewards), terminated)
