"""dm_control's quadruped-walk, started upright. Standing still earns half of the reward."""

import math
from functools import cached_property

import mujoco
import numpy as np

from sim.benchmarks.base import Parameter
from sim.benchmarks.locomotion import Locomotion, speed_reward, suite_spec

_TORSO, _ZZ = 1, 8
_IMU, _VELOCITY, _TOE_LOADS = slice(0, 6), slice(6, 9), slice(9, 33)  # in sensordata
_SPEED_M_S = 0.5
_LEGS = ("front_left", "front_right", "back_right", "back_left")
_SCENERY = ("wall_px", "wall_py", "wall_nx", "wall_ny", "terrain")


def _clear_height_m(model: mujoco.MjModel) -> float:
    """The lowest whole centimetre at which the torso holds the toes off the floor."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    toe = f"toe_{_LEGS[0]}"
    return (
        math.floor(100 * (data.qpos[2] - data.geom(toe).xpos[2] + model.geom(toe).size[0]) + 1)
        / 100
    )


class Quadruped(Locomotion):
    """It observes its joints, actuators, velocity, tilt, inertial sensors and the toes' loads."""

    PARAMETERS = (
        Parameter("shin_length_m", 0.25, 0.25, 2.0),
        Parameter("joint_damping_n_m_s", 30.0, 10.0, 150.0),
        Parameter("contact_friction", 1.5, 0.1, 4.5),
    )
    INPUTS, LOW, HIGH = 78, (-1.0, -1.0, -0.8) * 4, (1.0, 1.1, 0.8) * 4
    SUBSTEPS, OUTPUTS = 4, ("xmat", "sensordata")

    @staticmethod
    def _compile(length_m: float) -> mujoco.MjModel:
        spec = suite_spec("quadruped.xml")
        rangefinders = [sensor for sensor in spec.sensors if sensor.name.startswith("rf_")]
        for part in (*rangefinders, *map(spec.geom, _SCENERY), *spec.hfields, spec.body("ball")):
            spec.delete(part)
        for leg in _LEGS:
            spec.geom(f"shin_{leg}").fromto[3:] = length_m, 0, -length_m
            spec.body(f"ankle_{leg}").pos = length_m, 0, -length_m
        return spec.compile()

    @cached_property
    def _heights_m(self) -> np.ndarray:
        return np.array([_clear_height_m(model) for model in self.models])

    def _draw_poses(self, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        poses = np.tile(self.models[0].qpos0, (len(which), 1))
        half_yaws = rng.uniform(0, math.pi, len(which))
        poses[:, 2] = self._heights_m[which]
        poses[:, 3], poses[:, 6] = np.cos(half_yaws), np.sin(half_yaws)
        return poses

    def _observe(self) -> np.ndarray:
        batch, sensors = self.batch, self.batch.sensordata
        body = [sensors[:, _VELOCITY], batch.xmat[:, _TORSO, _ZZ:], sensors[:, _IMU]]
        joints = [batch.qpos[:, 7:], batch.qvel[:, 6:], batch.act]
        return np.hstack([*joints, *body, np.arcsinh(sensors[:, _TOE_LOADS])])

    def _rewards(self) -> np.ndarray:
        upright = (1 + self.batch.xmat[:, _TORSO, _ZZ]) / 2
        forward_m_s = self.batch.sensordata[:, _VELOCITY.start]
        return upright * speed_reward(forward_m_s, _SPEED_M_S, _SPEED_M_S)
