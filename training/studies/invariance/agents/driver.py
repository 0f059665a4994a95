"""An agent that drives from CarRacing's pixels, and learns by `training.ppo.objective`.

What is its own: one convolutional network for the policy and the value, which may be on a GPU,
and rounds of whole episodes, of which EPOpt keeps the worst.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from controller.policies.onnx_file import PolicyInfo
from training.models.networks import seeded
from training.models.regularisers import invariance_loss
from training.models.stages import Dropout
from training.ppo.objective import advantages, clipped_loss, standardised
from training.studies.invariance.agents.relu_networks import (
    ATARI_LAYERS,
    Convolutions,
    Network,
    pixel_network,
)
from training.studies.invariance.worlds import circuit
from training.studies.invariance.worlds.race_track import PIXELS

_DESIGN = Convolutions(ATARI_LAYERS, 512)
_SIGMA, _LEARNING_RATE, _CLIP = 0.2, 1e-4, 0.2
_ROUND_EPISODES = 4  # a round has as many decisions as this many whole episodes
_EPOCHS, _MINIBATCH, _MAX_GRAD_NORM = 4, 64, 0.5
_PATIENCE = 12  # otherwise, early training spends nearly all of its steps lost on the grass
_DISCOUNT, _GAE_LAMBDA, _REWARD_SCALE = 0.97, 0.9, 0.05
_VALUE = len(circuit.CONTROLS)  # the output that follows the actions' means
_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class Recipe:
    """With `epopt`, only the episodes that scored at most their round's mean are learned from."""

    randomised: bool = False
    invariance: float = 0.0
    dropout: float = 0.0
    weight_decay: float = 0.0
    epopt: bool = False


class _Played(NamedTuple):
    """An episode, with each decision's outputs and the dropout noise that they had."""

    episode: circuit.Episode
    outputs: np.ndarray
    noise: np.ndarray


def racing_network() -> Network:
    return pixel_network(circuit.FRAMES, PIXELS, _DESIGN, _VALUE + 1)


def export_driver(network: Network, method: str, seed: int) -> bytes:
    """The mean policy, from pixels to bounded controls."""
    chain = network.to_chain()
    chain.then("Gather", np.arange(_VALUE), axis=1)
    chain.then_bounded(circuit.CENTRE, circuit.SCALE, circuit.LOW, circuit.HIGH)
    info = PolicyInfo(circuit.ENV_ID, ("pixels",), circuit.CONTROLS, method, seed)
    return chain.to_model(network.shape, _VALUE, info)


class Driver:
    def __init__(self, recipe: Recipe, seed: int, decisions: int = circuit.DECISIONS) -> None:
        self._recipe, self._decisions = recipe, decisions
        self._rng, self._copy_rng = np.random.default_rng(seed).spawn(2)
        with seeded(seed):
            self.network = racing_network()
        # Features start small. At full size, the penalty switches them all off within one round.
        with torch.no_grad():
            for parameter in self.network.body[-2].parameters():
                parameter.mul_(0.1)
        self._dropout = Dropout(_DESIGN.width, recipe.dropout) if recipe.dropout else None
        self._optimiser = torch.optim.Adam(
            self.network.parameters(), _LEARNING_RATE, weight_decay=recipe.weight_decay, fused=True
        )

    def train(self, steps: int) -> list[tuple[int, float]]:
        """Return the decisions so far and the mean score, for each round of episodes."""
        curve, done = [], 0
        while done < steps:
            played, enough = [], done + _ROUND_EPISODES * self._decisions
            while done < enough:
                played.append(self._play())
                done += len(played[-1].episode.actions)
            scores = np.array([each.episode.rewards.sum() for each in played])
            curve.append((done, float(scores.mean())))
            if self._recipe.epopt:
                worst = np.flatnonzero(scores <= max(scores.mean(), scores.min()))
                played = [played[index] for index in worst]
            self._learn(played)
        return curve

    def _forward(self, observations: Tensor, noise: np.ndarray) -> tuple[Tensor, Tensor]:
        features = self._features(observations)
        kept = self._dropout(features, features.new_tensor(noise)) if self._dropout else features
        return self.network.head(kept), features

    def _features(self, observations: Tensor) -> Tensor:
        """Minibatches are over twice as fast in bfloat16, on a processor that has it."""
        with torch.autocast("cpu", enabled=_HAS_BFLOAT16 and len(observations) > 1):
            features: Tensor = self.network(observations)[1]
        return features.float()

    @torch.no_grad()
    def _play(self) -> _Played:
        rng = self._rng
        outputs: list[np.ndarray] = []
        noise = rng.standard_normal((self._decisions + 1, _DESIGN.width), np.float32)

        def decide(observation: Tensor) -> np.ndarray:
            outputs.append(self._forward(observation, noise[len(outputs)])[0][0].numpy(force=True))
            return outputs[-1][:_VALUE] + _SIGMA * rng.standard_normal(_VALUE, np.float32)

        drawn = circuit.draw_colours(1, rng)[0]
        colour = drawn if self._recipe.randomised else np.array(circuit.BACKGROUND, np.uint8)
        track = int(rng.integers(2**31))
        episode = circuit.drive(decide, colour, track, self._decisions, _PATIENCE)
        decide(circuit.observe(episode.frames[None, -circuit.FRAMES :], colour[None]))  # its value
        return _Played(episode, np.array(outputs), noise)

    def _learn(self, played: list[_Played]) -> None:
        gains = np.concatenate([_gains(each) for each in played])
        old = np.concatenate([each.outputs[:-1] for each in played])
        actions = np.concatenate([each.episode.actions for each in played])
        returns, gains = gains + old[:, _VALUE], standardised(gains)
        places = [(each, tick) for each in played for tick in range(len(each.episode.actions))]
        for _ in range(_EPOCHS):
            order = self._rng.permutation(len(places))
            for rows in np.array_split(order, max(len(order) // _MINIBATCH, 1)):
                chosen = [places[row] for row in rows]
                columns = (column[rows] for column in (actions, old[:, :_VALUE], gains, returns))
                self._optimiser.zero_grad()
                self._loss(chosen, *map(self.network.head.bias.new_tensor, columns)).backward()
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRAD_NORM)
                self._optimiser.step()

    def _loss(
        self,
        chosen: list[tuple[_Played, int]],
        actions: Tensor,
        old_means: Tensor,
        gains: Tensor,
        returns: Tensor,
    ) -> Tensor:
        frames = np.array([each.episode.frames[at : at + circuit.FRAMES] for each, at in chosen])
        colours = np.array([each.episode.colour for each, _ in chosen])
        noise = np.array([each.noise[at] for each, at in chosen])
        outputs, features = self._forward(circuit.observe(frames, colours), noise)
        closer = (actions - old_means).square() - (actions - outputs[:, :_VALUE]).square()
        loss = clipped_loss(closer.sum(-1) / (2 * _SIGMA**2), gains, _CLIP)
        loss = loss + 0.5 * (outputs[:, _VALUE] - returns).square().mean()
        if self._recipe.invariance:
            copies = circuit.observe(frames, circuit.draw_colours(len(frames), self._copy_rng))
            penalty = invariance_loss(features, self._features(copies))
            loss = loss + self._recipe.invariance * penalty
        return loss


def _gains(played: _Played) -> np.ndarray:
    values, rewards = played.outputs[:, _VALUE], _REWARD_SCALE * played.episode.rewards
    last = np.arange(len(rewards)) == len(rewards) - 1
    terminated, discounts = last & played.episode.terminated, np.full(len(rewards), _DISCOUNT)
    return advantages(rewards, values[:-1], values[1:], terminated, last, discounts, _GAE_LAMBDA)
