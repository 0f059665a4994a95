"""A controller that needs no training: energy swing-up, then LQR, both derived from the rig.

Both laws ask for an acceleration of the cart, so they depend on the pole only through its length.
The rig's model carries the state over the delay, and turns that acceleration into a duty.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.braking import BrakingEnvelope
from sim.dynamics import GRAVITY_M_S2, State, advance, motor_force_n
from sim.observation import MAX_HISTORY, STATE_INPUTS, wrap_angle
from sim.rig import Rig
from sim.trial import TICK_S

_LEAST_DUTY = 1e-3  # a duty of 0 would open the bridge, and the cart would coast
_START = 1e-3  # picks a side for the first push when the pole hangs exactly still
_SLIDING_M_S = 0.01  # dry friction is made up in full from this speed


class _Tuning(NamedTuple):
    """Pure numbers, the same for every rig. docs/classical.md says what each one scales."""

    pump_track: float = 1.0
    pump_speed: float = 1.0
    pump_sharpness: float = 4.0
    energy_gain: float = 3.0
    centring: float = 0.3
    centring_damping: float = 0.5
    catch_angle_rad: float = 0.5
    catch_speed: float = 1.0
    lqr_position: float = 0.5
    lqr_speed: float = 0.5
    lqr_angle_rad: float = 0.2
    lqr_acceleration: float = 0.3
    track_used: float = 0.9
    approach: float = 0.5


_TUNING = _Tuning()


class ClassicalPolicy:
    """Stands in for a `controller.policy.Policy`, without a file."""

    name = "classical"
    model = b""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.sha256 = hashlib.sha256(rig.to_toml().encode()).hexdigest()
        self._physics = physics = rig.physics()
        self._envelope = BrakingEnvelope.of(rig)
        self._max_duty = rig.motor.max_duty

        # Both measured speeds are differences, so they are half a tick old.
        ahead_s = rig.motor.delay_s + TICK_S / 2
        self.history = min(math.ceil(ahead_s / TICK_S - 1e-9), MAX_HISTORY)
        self._holds_s = [ahead_s - (self.history - 1) * TICK_S] + [TICK_S] * (self.history - 1)

        self._length_m = rig.pendulum_length_m
        self._rate_rad_s = rate = math.sqrt(GRAVITY_M_S2 / self._length_m)
        self._room_m = room_m = _TUNING.track_used * self._envelope.limit_m
        push_m_s2 = motor_force_n(self._max_duty, physics) / physics.total_mass_kg
        speed_m_s = min(rig.top_speed_m_s(self._max_duty), push_m_s2 / rate, self._safe_speed())
        self._speed_m_s = speed_m_s = max(speed_m_s, _SLIDING_M_S)
        self._pump_m_s2 = rate * min(
            _TUNING.pump_track * room_m * rate, _TUNING.pump_speed * speed_m_s
        )
        self._gains = balance_gains(
            self._length_m,
            (_TUNING.lqr_position * room_m, _TUNING.lqr_speed * speed_m_s, _TUNING.lqr_angle_rad),
            _TUNING.lqr_acceleration * min(push_m_s2, GRAVITY_M_S2),
        )

    def act(self, observations: np.ndarray) -> np.ndarray:
        """Duties (n,) for float32 `observations` (n, inputs)."""
        duties = np.array([self._duty(row) for row in observations.tolist()], np.float32)
        return duties

    def _safe_speed(self) -> float:
        """The speed at the centre from which braking just stays in the room that we use."""
        speeds_m_s = np.linspace(0.0, 10.0, 2001)
        stops_m = self._envelope.stopping_point_m(0.0 * speeds_m_s, speeds_m_s)
        return float(np.interp(self._room_m, stops_m, speeds_m_s))

    def _duty(self, observation: Sequence[float]) -> float:
        if not math.isfinite(sum(observation)):
            return math.nan
        state = self._predict(observation)
        wanted_m_s2 = self._balance(state) if self._can_catch(state) else self._swing(state)
        return self._drive(state, self._keep_on_track(state, wanted_m_s2))

    def _predict(self, observation: Sequence[float]) -> State:
        """The state at the moment when the next command takes effect."""
        x, v, cos, sin, spin = observation[: len(STATE_INPUTS)]
        state = (x - v * TICK_S / 2, v, math.atan2(sin, cos) - spin * TICK_S / 2, spin)
        for hold_s, duty in zip(self._holds_s, reversed(observation), strict=False):
            state = advance(state, duty, hold_s, self._physics)
        return state[0], state[1], wrap_angle(state[2]), state[3]

    def _can_catch(self, state: State) -> bool:
        """Whether the pole is high, and a change of speed that the cart has would stop its fall."""
        _, _, angle, spin = state
        needed_m_s = self._length_m * abs(self._rate_rad_s * angle + spin)
        high = abs(angle) < _TUNING.catch_angle_rad
        return high and needed_m_s < _TUNING.catch_speed * self._speed_m_s

    def _balance(self, state: State) -> float:
        return -sum(gain * value for gain, value in zip(self._gains, state, strict=True))

    def _swing(self, state: State) -> float:
        """Pump the pole's energy to what just reaches the top, and lean toward the centre.

        In units of its weight times its arm, the energy changes at θ̇ cos θ ẍ / g.
        """
        x, v, angle, spin = state
        rate, cos = self._rate_rad_s, math.cos(angle)
        energy = 0.5 * (spin / rate) ** 2 + cos + 1.0  # 0 hanging still, 2 upright
        lacking = 2.0 + self._friction_loss(angle, spin) - energy
        phase = (spin / rate * cos + _START) / (math.sqrt(2.0 * energy) + _START)
        pump = _clip(
            _TUNING.pump_sharpness * phase * _clip(_TUNING.energy_gain * lacking, 1.0), 1.0
        )
        centring = rate * (_TUNING.centring * rate * x + _TUNING.centring_damping * v)
        return self._pump_m_s2 * pump - centring

    def _friction_loss(self, angle: float, spin: float) -> float:
        """The energy that the pivot takes on the rest of a swing that just reaches the top."""
        physics = self._physics
        way_rad = abs(angle) if angle * spin < 0.0 else math.tau - abs(angle)
        viscous_j = physics.pivot_viscous_n_m_s * 4 * self._rate_rad_s * (1 - math.cos(way_rad / 2))
        dry_j = physics.pivot_dry_n_m * way_rad
        return (viscous_j + dry_j) / (physics.pole_moment_kg_m * GRAVITY_M_S2)

    def _keep_on_track(self, state: State, wanted_m_s2: float) -> float:
        """Let the cart's stopping point close only a part of its room to each end, per tick."""
        x, v = state[:2]
        stop_m = self._envelope.stopping_point_m(x, v)
        faster = abs(v) + 0.1 * self._speed_m_s
        stop_m_per_m_s = (self._envelope.stopping_point_m(0.0, faster) - abs(stop_m - x)) / (
            faster - abs(v)
        )
        closing = _TUNING.approach / self._envelope.lag_s
        most = (closing * (self._room_m - stop_m) - v) / stop_m_per_m_s
        least = (closing * (-self._room_m - stop_m) - v) / stop_m_per_m_s
        return min(max(wanted_m_s2, least), most)

    def _drive(self, state: State, acceleration_m_s2: float) -> float:
        """The duty that gives the cart this acceleration over the next tick."""
        _, v, angle, spin = state
        physics, sin, cos = self._physics, math.sin(angle), math.cos(angle)
        v += acceleration_m_s2 * TICK_S / 2
        pole_rad_s2 = (GRAVITY_M_S2 * sin + cos * acceleration_m_s2) / self._length_m
        dry_n = physics.cart_dry_forward_n if v > 0.0 else physics.cart_dry_backward_n
        force_n = (
            physics.total_mass_kg * acceleration_m_s2
            + physics.pole_moment_kg_m * (sin * spin * spin - cos * pole_rad_s2)
            + (physics.cart_viscous_n_s_m + physics.motor_damping_n_s_m) * v
            + dry_n * _clip(v / _SLIDING_M_S, 1.0)
        )
        dead = physics.motor_dead_band
        duty = dead + (1.0 - dead) * abs(force_n) / physics.motor_force_n
        return math.copysign(min(max(duty, _LEAST_DUTY), self._max_duty), force_n)


def balance_gains(
    length_m: float, sizes: tuple[float, float, float], acceleration_m_s2: float
) -> list[float]:
    """LQR gains from the upright state to the cart's acceleration, held for one tick.

    A position, velocity and angle of `sizes` each cost as much as `acceleration_m_s2` does.
    """
    rate = math.sqrt(GRAVITY_M_S2 / length_m)
    cosh, sinh = math.cosh(rate * TICK_S), math.sinh(rate * TICK_S)
    a = np.array(
        [[1, TICK_S, 0, 0], [0, 1, 0, 0], [0, 0, cosh, sinh / rate], [0, 0, rate * sinh, cosh]]
    )
    b = np.array([TICK_S**2 / 2, TICK_S, (cosh - 1) / GRAVITY_M_S2, rate * sinh / GRAVITY_M_S2])
    # Doubling: each pass doubles the horizon whose cost is in `cost`.
    step, reach = a, np.outer(b, b)
    cost = np.diag([(acceleration_m_s2 / size) ** 2 for size in sizes] + [0.0])
    for _ in range(16):
        mixed = np.linalg.inv(np.eye(4) + reach @ cost)
        step, reach, cost = (
            step @ mixed @ step,
            reach + step @ mixed @ reach @ step.T,
            cost + step.T @ cost @ mixed @ step,
        )
    return (b @ cost @ a / (1.0 + b @ cost @ b)).tolist()


def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
