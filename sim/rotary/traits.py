"""An arm sits on its motor's shaft, and may have nothing but its cable to stop it."""

from sim.cartpole.traits import Traits

ROTARY = Traits(
    geared=False,
    has_stops=False,
    modest_travel_m=0.25,
    # A pole that swings through the bottom throws a light arm about, whatever its DC motor does.
    classical_dc_tuning={"track_used": 0.78, "pump": 0.8, "pump_centring": 0.8, "affordable": 6.0},
)
