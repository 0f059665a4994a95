"""The kinds of plant. Each has a folder of its name, with its traits and its default rig."""

from typing import Literal

from sim.cartpole.traits import CARTPOLE, Traits
from sim.rotary.traits import ROTARY

PlantKind = Literal["cartpole", "rotary"]
TRAITS: dict[PlantKind, Traits] = {"cartpole": CARTPOLE, "rotary": ROTARY}
