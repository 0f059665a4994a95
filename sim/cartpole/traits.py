"""What the other stages need to know of a plant, so that none of them asks for its kind."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

MotorKind = Literal["dc", "stepper"]

_BY_EYE_SHARE, _BY_EYE_M = 0.05, 0.03


class Traits(NamedTuple):
    geared: bool
    """Whether a DC motor brakes it well when shorted, and it soon nears its top speed."""
    has_stops: bool
    """Whether its travel surely ends in something that homing may lean on."""
    modest_travel_m: float | None
    """What to keep to when the travel is not given. None if no guess is safe."""
    classical_dc_tuning: Mapping[str, float]
    """Where the classical policy's tuning differs, with a DC motor."""

    def holds_back(self, motor: MotorKind) -> bool:
        """Whether its own damping slows it. Otherwise it runs on, once pushed."""
        return self.geared and motor == "dc"

    def coasts(self, motor: MotorKind) -> bool:
        """Whether it must be driven against its motion, as the brake alone would hardly slow it."""
        return not self.geared and motor == "dc"

    def centring_doubt_m(self, motor: MotorKind, switches: bool, length_m: float) -> float:
        """How far off its centre may be, if it is homed by its owner's eye, and else 0.

        A stepper cannot feel a stop. Without switches or a stop to feel, a rig takes the place
        where it stands for the centre.
        """
        if switches or (self.has_stops and motor == "dc"):
            return 0.0
        return min(_BY_EYE_SHARE * length_m, _BY_EYE_M)


CARTPOLE = Traits(geared=True, has_stops=True, modest_travel_m=None, classical_dc_tuning={})
