"""dm_control's walker-walk."""

import math

import mujoco
import numpy as np

from sim.benchmarks.base import Parameter
from sim.benchmarks.locomotion import Locomotion, speed_reward, suite_spec

_TORSO, _XX, _XZ, _ZZ = 1, 0, 2, 8
_STANDING_M, _SPEED_M_S = 1.2, 1.0


class Walker(Locomotion):
    """It observes each body's orientation, the torso's height and every joint's velocity.

    `thigh_length_m` is the half length of the thigh's capsule.
    """

    PARAMETERS = (
        Parameter("thigh_length_m", 0.225, 0.1, 0.7),
        Parameter("joint_damping_n_m_s", 0.1, 0.1, 10.0),
        Parameter("contact_friction", 0.7, 0.01, 2.0),
    )
    INPUTS, LOW, HIGH = 24, (-1.0,) * 6, (1.0,) * 6
    SUBSTEPS, OUTPUTS = 10, ("xmat", "xpos", "sensordata")

    @staticmethod
    def _compile(length_m: float) -> mujoco.MjModel:
        spec = suite_spec("walker.xml")
        for side in ("left", "right"):
            thigh = spec.geom(f"{side}_thigh")
            thigh.size[1], thigh.pos[2] = length_m, -length_m
            spec.body(f"{side}_leg").pos[2] = -0.25 - 2 * length_m
        return spec.compile()

    def _draw_poses(self, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        ranges = self.models[0].jnt_range.copy()  # the two slides have none, and stay at 0
        ranges[2] = -math.pi, math.pi
        return rng.uniform(ranges[:, 0], ranges[:, 1], (len(which), len(ranges)))

    def _observe(self) -> np.ndarray:
        batch = self.batch
        orientations = batch.xmat[:, _TORSO:, [_XX, _XZ]].reshape(batch.nsim, -1)
        return np.hstack([orientations, batch.xpos[:, _TORSO, 2:], batch.qvel])

    def _rewards(self) -> np.ndarray:
        batch = self.batch
        shortfall = np.maximum(_STANDING_M - batch.xpos[:, _TORSO, 2], 0) / (_STANDING_M / 2)
        standing = 0.75 * 0.1 ** (shortfall**2) + 0.125 * (1 + batch.xmat[:, _TORSO, _ZZ])
        moving = speed_reward(batch.sensordata[:, 0], _SPEED_M_S, _SPEED_M_S / 2)
        return standing * (5 * moving + 1) / 6
