"""The settings that a benchmark policy is scored on, and the scoring itself."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from sim.benchmarks.base import Benchmark, Parameter
from training.ppo.plan_runner import two_threads
from training.tasks.benchmark_task import play
from training.tasks.interface import Decide

_VALIDATION_SEED = 7
_WIDER = 2**0.5


def grid_axes(parameters: Sequence[Parameter], points: int) -> list[np.ndarray]:
    return [np.geomspace(each.low, each.high, points) for each in parameters]


def grid_values(parameters: Sequence[Parameter], points: int) -> np.ndarray:
    """All (points³, 3) settings. The last parameter changes fastest."""
    return np.array(list(product(*grid_axes(parameters, points))))


def validation_values(parameters: Sequence[Parameter], count: int) -> np.ndarray:
    """Random settings over the grid's ranges, for tuning. None is a cell of any grid."""
    low, high = np.log(grid_axes(parameters, 2)).T
    return np.exp(np.random.default_rng(_VALIDATION_SEED).uniform(low, high, (count, 3)))


def widened(parameters: Sequence[Parameter], scores: Sequence[float]) -> tuple[Parameter, ...]:
    """Each range, √2 times as far out at the end where `scores` on its validation settings fall."""
    logarithms = np.log(validation_values(parameters, len(scores)))
    slopes = np.cov(logarithms.T, scores)[-1, :-1]
    return tuple(
        each._replace(low=each.low / _WIDER)
        if slope > 0
        else each._replace(high=each.high * _WIDER)
        for each, slope in zip(parameters, slopes, strict=True)
    )


def mean_scores(
    kind: type[Benchmark],
    decider: Callable[[int], Decide],
    values: np.ndarray,
    episodes: int,
    seed: int,
) -> np.ndarray:
    """Each setting's mean score. `decider` makes the policy afresh from a seed, for each batch.

    One `seed` gives every policy the same starts.
    """
    every, at_once = values.repeat(episodes, axis=0), kind.EPISODES_AT_ONCE

    def score_batch(start: int) -> np.ndarray:
        rng, batch = np.random.default_rng([seed, start]), every[start : start + at_once]
        return play(kind(batch), decider(int(rng.integers(2**62))), rng)

    with two_threads(helpers=2) as pool:
        scores = list(pool.map(score_batch, range(0, len(every), at_once)))
    return np.concatenate(scores).reshape(-1, episodes).mean(axis=1)
