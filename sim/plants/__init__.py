"""One rig in motion, on a choice of physics engines."""

from typing import Literal

from sim.errors import require_extra
from sim.plants.analytic import AnalyticPlant
from sim.plants.base import Plant
from sim.rig import Rig

Engine = Literal["analytic", "mujoco", "pybullet"]


def make_plant(rig: Rig, engine: Engine = "analytic") -> Plant:
    """A plant at time 0, with the cart at the centre and the pole hanging."""
    if engine == "analytic":
        return AnalyticPlant(rig)
    require_extra(engine, engine)
    if engine == "mujoco":
        from sim.plants.mujoco_plant import MujocoPlant

        return MujocoPlant(rig)
    from sim.plants.pybullet_plant import PybulletPlant

    return PybulletPlant(rig)
