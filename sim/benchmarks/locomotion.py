"""What Walker and Quadruped share: dm_control's models, on MuJoCo's batched stepping."""

import copy
from abc import abstractmethod
from importlib import resources
from typing import ClassVar

import mujoco
import numpy as np
from mujoco.batch import Batch

from sim.benchmarks.base import Benchmark

_THREADS = 2


def suite_spec(file_name: str) -> mujoco.MjSpec:
    """One of dm_control's models, without the textures that would fill memory on a grid."""
    spec = mujoco.MjSpec.from_file(str(resources.files("dm_control") / "suite" / file_name))
    spec.compiler.discardvisual = True
    return spec


def speed_reward(speeds_m_s: np.ndarray, wanted_m_s: float, margin_m_s: float) -> np.ndarray:
    """1 from the wanted speed up, falling in a line to ½ at `margin_m_s` below it, and on to 0."""
    return np.clip(1 - 0.5 * (wanted_m_s - speeds_m_s) / margin_m_s, 0, 1)


class Locomotion(Benchmark):
    """The parameters are a limb's length, the joints' damping and the contact friction. Episodes
    never terminate. As in dm_control, force and acceleration sensors lag by one substep."""

    EPISODES_AT_ONCE = 1000  # each holds a whole MjData
    SUBSTEPS: ClassVar[int]
    OUTPUTS: ClassVar[tuple[str, ...]]
    """The derived fields of MjData that the task reads."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(values)
        settings, kinds = np.unique(self.values, axis=0, return_inverse=True)
        shapes = {length: self._compile(length) for length in set(settings[:, 0])}
        models = [copy.copy(shapes[length]) for length in settings[:, 0]]
        for model, (_, damping, friction) in zip(models, settings, strict=True):
            model.dof_damping[model.dof_damping > 0] = damping
            model.geom_friction[:, 0] = friction
        self.models = [models[kind] for kind in kinds]
        self.batch = Batch(models[0], len(values), min(_THREADS, len(values)), persistent=True)
        self.batch.set_models(self.models)
        for name in self.OUTPUTS:
            self.batch.bind(name)
        self.states = self.batch.state

    def reset(self, which: np.ndarray, rng: np.random.Generator) -> None:
        self.batch.reset(which, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        self.batch.qpos[which] = self._draw_poses(which, rng)
        self.batch.forward(which)
        self.observations[which] = self._observe()[which]

    def step(self, actions: np.ndarray, running: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.batch.ctrl[:] = actions
        self.batch.step(running, self.SUBSTEPS, mujoco.mjtStage.mjSTAGE_VEL.value)
        self.observations[running] = self._observe()[running]
        return self._rewards() * running, np.zeros(len(running), bool)

    @staticmethod
    @abstractmethod
    def _compile(length_m: float) -> mujoco.MjModel:
        """The model with this limb length, compiled anew so that the masses follow."""

    @abstractmethod
    def _draw_poses(self, which: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def _observe(self) -> np.ndarray: ...

    @abstractmethod
    def _rewards(self) -> np.ndarray: ...
