"""Gymnasium's CarRacing as the paper plays it: 5 frames to an action, and any background colour."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.envs.box2d.car_racing import CarRacing
from torch import Tensor

ENV_ID = "CarRacing-v3"
BACKGROUND = (102, 204, 102)
PIXELS, FRAMES, DECISIONS = 96, 2, 200
CONTROLS = ("steering", "gas", "brake")
CENTRE, SCALE, LOW, HIGH = np.array([(0, 0.5, 0), (1, 0.5, 1), (-1, 0, 0), (1, 1, 1)], np.float32)
"""From the network's actions to the controls. An action of 0 is half gas and no brake."""

_SKIP = 5
_SCALING_ERROR = 2  # pygame's smooth scaling darkens a flat colour by up to this much


class Episode(NamedTuple):
    """`frames` are on the original background. Observation t is frames t and t + 1."""

    frames: np.ndarray
    colour: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


class Track(CarRacing):
    """Drawing takes most of a frame's time, so the frames that nobody sees are not drawn."""

    _unseen = False

    def _render(self, mode: str) -> Any:
        return None if self._unseen else super()._render(mode)

    def hold(self, controls: np.ndarray) -> tuple[np.ndarray, float, bool]:
        """One decision's last frame, its reward, and whether it ended the episode."""
        total, self._unseen = 0.0, True
        for _ in range(_SKIP):
            _, reward, terminated, _, _ = self.step(controls)
            total += reward
            if terminated:
                break
        self._unseen = False
        return self._render("state_pixels"), total, terminated


def draw_colours(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(256, size=(count, 3), dtype=np.uint8)


def observe(frames: np.ndarray, colours: np.ndarray) -> Tensor:
    """`frames` (batch, 2, rows, columns, 3) on `colours` (batch, 3), as a network's input."""
    red, green, blue = (
        (value - _SCALING_ERROR <= frames[..., index]) & (frames[..., index] <= value)
        for index, value in enumerate(BACKGROUND)
    )
    painted = np.where((red & green & blue)[..., None], colours[:, None, None, None], frames)
    return torch.from_numpy(np.concatenate(painted.swapaxes(0, 1), -1)).permute(0, 3, 1, 2) / 255


def drive(
    decide: Callable[[Tensor], np.ndarray], colour: np.ndarray, seed: int, decisions: int
) -> Episode:
    """One episode on the track of `seed`. `decide` maps a batch of one observation to an action."""
    track, actions, rewards = Track(), [], []
    frames = [track.reset(seed=seed)[0]] * FRAMES
    for _ in range(decisions):
        actions.append(decide(observe(np.array([frames[-FRAMES:]]), colour[None])))
        frame, reward, terminated = track.hold(np.clip(CENTRE + SCALE * actions[-1], LOW, HIGH))
        frames.append(frame)
        rewards.append(reward)
        if terminated:
            break
    return Episode(np.array(frames), colour, np.array(actions), np.array(rewards), terminated)
