"""Before the first trial: is this the rig that the policy was made for?"""

import math
from collections.abc import Sequence
from typing import Any

from controller.prepare.homing import CREEP_M_S, Track
from controller.prepare.nudge import Nudge
from controller.safety.drive import Drive
from firmware_bridge.board import BoardProfile, Lookalike
from sim.rigs.description import Rig
from sim.support.errors import InputError, SafetyStop

_CLEAR_RESPONSE = 0.3
_FROZEN_S = 0.4
_FEWEST_COUNTS = 0.62  # of the rig's, per metre
# Training reaches 1.3 times the force and 0.7 times the damping.
_MOST_DRIVE, _LEAST_DAMPING, _LOOKALIKE_DRIVE = 1.8, 0.5, 0.8
_ARM_DRIVE = 4.0  # weaker than this, the motor could not stop its arm in time
_LEAST_CREEP_DUTY = 0.42
_ERRORS = 2.5
_GAP_MARGIN_RAD = math.radians(3)
_TRACK_NOTE, _TRACK_REFUSAL = 0.03, 0.25

_REFIT = "record and fit the rig again (`swingup record`), and train on that"


def check_board(profile: BoardProfile, rigs: Sequence[Rig]) -> None:
    """Before anything moves: refuse a board with another kind of motor or sensor."""
    for rig in rigs:
        if difference := profile.unlike(rig):
            raise InputError(
                f"the policy was made for another rig, so nothing was moved: {difference}. Use "
                f"this rig's policy, or {_REFIT}."
            )


def wiring(profile: BoardProfile, nudged: Nudge, rig: Rig) -> dict[str, Any]:
    """The values in which the connected rig differs from `rig`, with no need for a new policy."""
    found: dict[str, Any] = {
        "sensors.position_direction": nudged.direction,
        "sensors.angle_direction": _angle_direction(nudged),
    }
    if not profile.has_gap and not profile.turn_is_guessed:
        found["sensors.angle_counts_per_turn"] = turn = profile.angle_counts_per_turn
        found["sensors.hanging_count"] = rig.sensors.hanging_count % turn
    changed = {name: value for name, value in found.items() if value != rig.value(name)}
    return changed if profile.name == rig.board else changed | {"board": profile.name}


def _angle_direction(nudged: Nudge) -> int:
    return nudged.direction * (1 if nudged.pole.rad_per_count.value > 0 else -1)


def check_nudge(drive: Drive, nudged: Nudge, rigs: Sequence[Rig], like: Lookalike | None) -> None:
    """Refuse a rig whose sensors or motor answered the first moves unlike any of `rigs`."""
    response = nudged.pole.rad_per_count
    frozen = len({frame.angle_count for frame in nudged.frames[-drive.ticks(_FROZEN_S) :]}) == 1
    for rig in rigs:
        believed = rig.sensors.position_counts_per_m
        weak = abs(response.value) * rig.pendulum_length_m * believed < _CLEAR_RESPONSE
        if frozen or weak or not response.is_clear:
            raise SafetyStop(
                "the angle does not follow small moves of the cart. Let the pole hang still and "
                "free, away from the angle sensor's gap, and check that sensor's cable."
            )
        if drive.profile.angle_kind == "quadrature" and not nudged.pole.length_m:
            raise SafetyStop(
                "the pole does not swing about where it rests, so it may not be hanging, and its "
                "encoder has no other zero. Let the pole hang free."
            )
        if drive.profile.stock_rig:  # its limits and its own homing depend on the directions
            _compare_directions(drive.profile, rig, nudged.direction, _angle_direction(nudged))
        found = nudged.pole.counts_per_m(rig.pendulum_length_m)
        if found < _FEWEST_COUNTS * believed:
            raise SafetyStop(
                f"by the pole's answer to the cart, the encoder gives about {found:.0f} counts per "
                f"metre, and the policy's rig has {believed:.0f}. Check the encoder, or {_REFIT}."
            )
        if found * _FEWEST_COUNTS < believed:  # or else homing names the scale
            _compare_servo(drive, rig) if drive.servo else _compare_motor(nudged, rig, like)
        turn = rig.sensors.angle_counts_per_turn
        if problem := upright_in_gap(drive.profile, nudged.pole.hanging_count, turn):
            raise SafetyStop(problem)


def upright_in_gap(
    profile: BoardProfile, hanging_count: float, counts_per_turn: float
) -> str | None:
    """What to tell the owner if the angle sensor cannot read an upright pole."""
    gap = counts_per_turn - profile.adc_counts
    from_middle = hanging_count - (profile.adc_counts + gap / 2 - counts_per_turn / 2)
    if (
        not profile.has_gap
        or gap < 10
        or abs(from_middle) > gap / 2 + _GAP_MARGIN_RAD * counts_per_turn / math.tau
    ):
        return None
    return (
        f"the pole hangs at count {hanging_count:.0f}, which puts upright in the angle sensor's "
        "gap, where it cannot be balanced. Turn the sensor on its shaft until the pole hangs near "
        f"count {round(profile.angle_counts_per_turn / 200) * 50}, and record the rig again."
    )


def _compare_motor(nudged: Nudge, rig: Rig, like: Lookalike | None) -> None:
    """Only a motor that is stronger or brakes worse than believed is a danger."""
    physics, (drive, damping, _) = rig.physics(), nudged.cart
    # A hanging pole does not follow a brief push, so most of its mass does not count.
    mass_kg = physics.total_mass_kg - physics.pole_moment_kg_m**2 / physics.pivot_inertia_kg_m2
    own_damping = (physics.motor_damping_n_s_m + physics.cart_viscous_n_s_m) / mass_kg
    own_drive = physics.motor_force_n / (1 - physics.motor_dead_band) / mass_kg
    own_drive *= rig.sensors.position_counts_per_m
    if max(damping.value, 0.0) + _ERRORS * damping.error < _LEAST_DAMPING * own_damping:
        raise SafetyStop(
            f"the motor brakes far worse than in the policy's rig: its damping is about "
            f"{max(damping.value, 0.0) / own_damping:.0%} of that. Check the motor's driver, or "
            f"{_REFIT}."
        )
    if drive.value - _ERRORS * drive.error > _MOST_DRIVE * own_drive:
        raise SafetyStop(
            f"the motor is about {drive.value / own_drive:.1f} times as strong as in the policy's "
            f"rig. Check its supply voltage, or {_REFIT}."
        )
    if like and drive.is_clear and drive.value < _LOOKALIKE_DRIVE * own_drive:
        raise SafetyStop(like.refusal)


def _compare_servo(drive: Drive, rig: Rig) -> None:
    """A stepper's board has stated its strength. An arm's is measured, and its damping is ours."""
    if not (drive.servo and drive.coasts):
        return
    own = rig.motor.force_n / rig.cart.moving_mass_kg * rig.sensors.position_counts_per_m
    if not 1 / _ARM_DRIVE < (ratio := abs(drive.servo.gain_counts_s2) / own) < _MOST_DRIVE:
        raise SafetyStop(
            f"the motor is about {ratio:.2g} times as strong as in the policy's rig. Check its "
            f"supply voltage, or {_REFIT}."
        )


def _compare_directions(
    profile: BoardProfile, rig: Rig, encoder_direction: int, angle_direction: int
) -> None:
    encoder_differs = encoder_direction != rig.sensors.position_direction
    angle_differs = angle_direction != rig.sensors.angle_direction
    if encoder_differs and angle_differs:
        raise SafetyStop(
            "the motor's direction is reversed: encoder and angle both answer it the other way "
            f"than in the policy's rig. To store its directions, {_REFIT}."
        )
    if encoder_differs:
        advice = profile.advice.encoder_reversed[encoder_direction]
        raise SafetyStop(
            "the encoder's direction is reversed: the policy's rig has position_direction = "
            f"{rig.sensors.position_direction}. {advice} Otherwise {_REFIT}."
        )
    if angle_differs:
        raise SafetyStop(
            "the angle's direction is reversed: the policy's rig has angle_direction = "
            f"{rig.sensors.angle_direction}. To store its directions, {_REFIT}."
        )


def check_track(track: Track, rig: Rig) -> str | None:
    """Refuse a rig whose homing went far from `rig`'s. Returns a note on a smaller difference."""
    error = track.length_m / rig.cart.track_length_m - 1
    found = (
        f"by the encoder the track is {track.length_m:.3f} m long, and the policy's rig has "
        f"{rig.cart.track_length_m:.3f} m"
    )
    if abs(error) > _TRACK_REFUSAL:
        raise SafetyStop(f"{found}. Clear the track, or {_REFIT}.")
    # A coarse encoder can hide from the nudge what steady creeping shows.
    if rig.traits.geared and rig.top_speed_m_s(track.creep_duty / _LEAST_CREEP_DUTY) < CREEP_M_S:
        raise SafetyStop(
            f"the cart creeps at only {track.creep_duty:.0%} duty, so its motor is far stronger or "
            f"brakes far worse than in the policy's rig. Check the motor's driver, or {_REFIT}."
        )
    if track.hidden_m > 0.001:
        return (
            f"The board's own limit hides {1e3 * track.hidden_m:.0f} mm of one end. To use it, "
            "push the cart to the centre and reset the board."
        )
    return f"Note: {found}." if abs(error) > _TRACK_NOTE else None
