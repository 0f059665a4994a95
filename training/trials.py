"""Whole trials of a policy in simulation, many at once, scored as the controller scores them."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from sim.batch import RigBatch
from sim.lone_rig import LoneRig
from sim.plants import Engine, make_plant
from sim.rig import Rig
from sim.task import SwingUpRules
from sim.trial import TRIAL_TICKS, Score, score_trial
from training.task import Decide


@dataclass(frozen=True)
class Trial:
    """A trial's true motion and commands, one value per tick, up to where it was stopped."""

    positions_m: np.ndarray
    angles_rad: np.ndarray
    duties: np.ndarray
    score: Score

    @classmethod
    def scored(cls, rig: Rig, ticks: np.ndarray) -> "Trial":
        """From `ticks` (ticks, 3) of position, angle and duty."""
        positions_m, angles_rad, duties = ticks.T
        score = score_trial(
            positions_m,
            angles_rad,
            duties,
            stopped=len(ticks) < TRIAL_TICKS,
            half_track_m=rig.cart.track_length_m / 2,
            max_duty=rig.motor.max_duty,
        )
        return cls(positions_m, angles_rad, duties, score)


def batched_trials(
    decide: Decide, believed: Rig, history: int, actual: Sequence[Rig], seed: int
) -> list[Trial]:
    """One trial on each of `actual`, on the analytic model, for a policy made for `believed`."""
    rng = np.random.default_rng(seed)
    rules = SwingUpRules(believed, shaping=False)
    batch = RigBatch(believed, actual, len(actual))
    everyone = np.arange(len(actual))
    batch.reset(everyone, everyone, rules.draw_starts(len(actual), rng)[0])
    ticks = np.zeros((len(actual), TRIAL_TICKS, 3))
    lengths = np.full(len(actual), TRIAL_TICKS)
    for tick in range(TRIAL_TICKS):
        duties = decide(batch.observations(history)).reshape(-1)
        stopped = rules.envelope.must_brake(batch.estimates[:, 0], batch.estimates[:, 1])
        lengths[(stopped | ~np.isfinite(duties)) & (lengths > tick)] = tick
        ticks[:, tick, :2] = batch.states[:, ::2]
        ticks[:, tick, 2] = duties
        batch.step(np.where(lengths > tick, duties, 0.0), rng)
    return [
        Trial.scored(believed, trial[:length]) for trial, length in zip(ticks, lengths, strict=True)
    ]


def engine_trials(
    decide: Decide, believed: Rig, history: int, actual: Rig, engine: Engine, count: int, seed: int
) -> list[Trial]:
    """`count` trials of `actual` on one physics engine, for a policy made for `believed`."""
    rng = np.random.default_rng(seed)
    rules = SwingUpRules(believed, shaping=False)
    ticks: list[list[tuple[float, float, float]]] = [[] for _ in range(count)]
    with ExitStack() as stack:
        plants = [stack.enter_context(closing(make_plant(actual, engine))) for _ in range(count)]
        rigs = [
            LoneRig(plant, actual, believed, history, tuple(start), rng)
            for plant, start in zip(plants, rules.draw_starts(count, rng)[0].tolist(), strict=True)
        ]
        for tick in range(TRIAL_TICKS):
            duties = decide(np.vstack([rig.observer.observation for rig in rigs])).reshape(-1)
            for rig, duty, record in zip(rigs, duties.tolist(), ticks, strict=True):
                stopped = len(record) < tick or rules.envelope.must_brake(
                    *rig.observer.estimate[:2]
                )
                if not stopped and math.isfinite(duty):
                    record.append((rig.plant.state[0], rig.plant.state[2], duty))
                    rig.step(duty)
    return [Trial.scored(believed, np.reshape(record, (-1, 3))) for record in ticks]
