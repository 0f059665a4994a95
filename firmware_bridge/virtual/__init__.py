"""A virtual board on a pseudo-terminal, with the real one's dangerous behaviours left in."""

from firmware_bridge.virtual.rigs import VirtualRig

__all__ = ["VirtualRig"]
