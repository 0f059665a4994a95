"""Say how the world behaves: the rig's description, equations, sensors and observation."""

from sim.errors import InputError, SafetyStop, SwingupError
from sim.rig import Rig, default_rig, load_rig, save_rig

__all__ = [
    "InputError",
    "Rig",
    "SafetyStop",
    "SwingupError",
    "default_rig",
    "load_rig",
    "save_rig",
]
