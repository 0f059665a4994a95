"""Drive a rig safely in real time, and keep what happened."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from controller.campaign import run_virtual_trials
    from controller.classical import ClassicalPolicy
    from controller.env import SerialRigEnv
    from controller.policy import load_policy

__all__ = ["ClassicalPolicy", "SerialRigEnv", "load_policy", "run_virtual_trials"]

_MODULES = {
    "ClassicalPolicy": "classical",
    "SerialRigEnv": "env",
    "load_policy": "policy",
    "run_virtual_trials": "campaign",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the log's writer starts without numpy and onnxruntime."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "SerialRigEnv":
        importlib.import_module("sim.errors").require_extra("training", "gymnasium")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
