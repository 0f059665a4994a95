"""The first moves: short pushes that grow until the cart goes a centimetre each way.

They trust neither the motor's strength nor the encoder. The pole is a second witness, and a push
stops growing as soon as either says that the cart went far enough.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from controller.prepare.responses import (
    CartResponse,
    Estimate,
    PoleResponse,
    cart_response,
    pole_response,
    unscaled_pole_response,
)
from controller.safety.drive import Drive, Hiccup
from controller.safety.frames import Frame
from controller.safety.servo import RATE_PER_S, Servo
from firmware_bridge.board import STOPPED
from sim.support.errors import SafetyStop

USUAL_PENDULUM_M = 0.4

_PUSH_S, _PAUSE_S = 0.15, 0.26
_LAG_S = 0.03  # from a command to the cart's answer
_STALL_S = 0.04
_FIRST_DUTY = 0.03
_GROWTH, _MOST_GROWTH_DUTY = 1.6, 0.08
_ENOUGH_M, _FAR_M = 0.011, 0.016
_CREEP_M_S, _NEARLY_STOPPED = 0.1, 0.4
_DEAD_RAD = 0.012
_MAX_PUSHES = 50
_TRIES = 3
_OBEY_S = 0.2


@dataclass(frozen=True)
class Nudge:
    """`direction` is +1 if the count grows under a positive duty. `duties` moved the cart at about
    0.1 m/s, by the sign of the push. `counts_per_m` is as believed, or as the pole says."""

    frames: list[Frame]
    direction: int
    duties: dict[int, float]
    counts_per_m: float
    pole: PoleResponse
    cart: CartResponse


def hold(drive: Drive, duty: float, seconds: float, reach_counts: float = math.inf) -> list[Frame]:
    """Hold `duty`, or brake at 0, for `seconds` or until the cart has gone `reach_counts`."""
    frames: list[Frame] = []
    while True:
        with contextlib.suppress(Hiccup):
            frames.append(frame := drive.frame())
            gone = abs(frame.position_count - frames[0].position_count)
            over = frame.tick - frames[0].tick >= drive.ticks(seconds) or gone > reach_counts
            over |= bool(duty and frame.signs & STOPPED)
            drive.push(duty) if duty and not over else drive.brake()
            if over:
                return frames


def require_obedience(drive: Drive) -> None:
    """After a command was zeroed. A limit zeroes only one sign, and the brake tries both."""
    if not any(frame.held_command for frame in hold(drive, 0.0, _OBEY_S)):
        advice = drive.profile.advice.only_zero_held
        raise SafetyStop(f"the board holds the command 0 whatever we send: {advice}")


def trapped() -> SafetyStop:
    return SafetyStop(
        "the cart is beyond the board's own limit, and as the encoder's direction is reversed, the "
        "board refuses the way back. Push the cart to the centre of the track, and reset the board."
    )


def nudge(
    drive: Drive, pendulum_m: float = USUAL_PENDULUM_M, most_counts_per_m: float | None = None
) -> Nudge:
    """Push each way in turn, and end braked near where the cart stood. The pole may show a finer
    encoder than the monitor believes in, but only up to `most_counts_per_m`."""
    counts_per_m, counts_per_turn = drive.monitor.counts_per_m, drive.profile.angle_counts_per_turn
    believed, found_at = most_counts_per_m or counts_per_m, counts_per_m
    frames = hold(drive, 0.0, _PAUSE_S)
    duty, duties = min(_FIRST_DUTY, drive.max_duty), dict[int, float]()
    sign, forward_counts, away_counts = -1, 0, 0
    zeroed = unmoved = repeats = 0
    for _ in range(_MAX_PUSHES):
        sign = sign if sign * away_counts < -_FAR_M * counts_per_m else -sign
        before = frames[-drive.ticks(_PAUSE_S) :]
        push = hold(drive, sign * duties.get(sign, duty), _PUSH_S, _FAR_M * counts_per_m)
        if drive.coasts and not drive.servo:
            push += _turn_back(drive, push, -sign * duties.get(sign, duty))
        pause = hold(drive, 0.0, _PAUSE_S)
        frames += push + pause
        if any(frame.signs & STOPPED for frame in push + pause):  # an end switch: make room
            away_counts = round(3 * sign * _FAR_M * counts_per_m)
            continue
        if not push[-1].held_command and not push[len(push) // 2].held_command:
            require_obedience(drive)
            zeroed, away_counts = zeroed + 1, 0
            continue
        if max(frame.periods for frame in push[1:] + pause[:1]) > drive.ticks(_STALL_S):
            continue  # a stall made the push longer or shorter

        after = next(frame for frame in pause if frame.tick > pause[0].tick + drive.ticks(_LAG_S))
        moved = after.position_count - push[0].position_count
        forward_counts += sign * moved
        away_counts += sign * abs(pause[-1].position_count - push[0].position_count)
        positions = [frame.position_count for frame in frames]
        pole = pole_of(drive, frames, positions)
        if pole.rad_per_count.is_clear:
            counts_per_m = min(believed, pole.counts_per_m(pendulum_m))
            drive.monitor.counts_per_m = max(drive.monitor.counts_per_m, counts_per_m)
        if counts_per_m > 1.5 * found_at:  # the moves so far were shorter than they seemed
            duties, repeats, found_at = {}, 0, counts_per_m
        if abs(moved) <= 1 and _pole_was_pushed(drive, before + push + pause, push):
            if (unmoved := unmoved + 1) >= _TRIES:
                raise SafetyStop(
                    "the pole shows that the cart moves, but the encoder does not count. Check the "
                    "encoder's cable."
                )
        elif len(duties) == 2:
            repeats += 1
        elif abs(moved) > _ENOUGH_M * counts_per_m:
            duties.setdefault(sign, duty)
        elif sign not in duties and duty < drive.max_duty:
            growth = min(_GROWTH, (_FAR_M * counts_per_m / max(abs(moved), 1)) ** 0.5)
            duty = min(growth * duty, duty + _MOST_GROWTH_DUTY, drive.max_duty)
        elif sign not in duties and abs(moved) > 0.2 * _ENOUGH_M * counts_per_m:
            duties[sign] = duty  # a low limit of the duty makes a slow rig
        elif sign not in duties and (unmoved := unmoved + 1) >= _TRIES:
            break
        sure = pole.is_sure and (pole.length_m or drive.profile.stock_rig)
        if len(duties) == 2 and repeats >= (0 if sure else 2 * _TRIES):
            direction = 1 if forward_counts > 0 else -1
            angles = np.array([frame.angle_count for frame in frames]) - pole.hanging_count
            pull = np.sin(2 * angles * math.tau / counts_per_turn)
            cart = cart_response(drive.board, frames, direction, pull)
            if drive.coasts and not drive.servo:
                drive.servo = _servo_for_arm(drive, cart, direction)
            if drive.servo:  # what later moves will feel
                strength = Estimate(abs(RATE_PER_S * drive.servo.top_counts_s), 0.0)
                cart = CartResponse(strength, Estimate(RATE_PER_S, 0.0), Estimate(0.0, 0.0))
            if drive.coasts:
                creep = _CREEP_M_S * counts_per_m * RATE_PER_S / strength.value
                duties = {way: min(own + creep, drive.max_duty) for way, own in duties.items()}
            return Nudge(frames, direction, duties, counts_per_m, pole, cart)
    if zeroed >= _TRIES:
        raise trapped()
    raise SafetyStop(
        f"the cart does not move both ways at up to {duty:.0%} duty. Check the motor's power, the "
        "encoder's cable, and that the cart slides freely."
    )


def _turn_back(drive: Drive, push: list[Frame], duty: float) -> list[Frame]:
    """Stop an arm that would roll on, by the opposite push, and for no longer than that took."""
    frames = [push[-1]]
    way = push[-1].position_count - push[0].position_count
    top_speed = abs(push[-1].counts_per_tick(push[max(len(push) - 3, 0)]))
    while frames[-1].tick - push[-1].tick < push[-1].tick - push[0].tick:
        speed = drive.last.counts_per_tick((push + frames)[-4:][0])
        if abs(way) <= 1 or math.copysign(1, way) * speed < _NEARLY_STOPPED * top_speed:
            break
        with contextlib.suppress(Hiccup):
            frames.append(drive.step(duty))
    return frames[1:]


def _servo_for_arm(drive: Drive, cart: CartResponse, direction: int) -> Servo:
    if not cart.drive_counts_s2.is_clear or cart.drive_counts_s2.value < 0:
        raise SafetyStop(
            "the arm's first moves do not show how strong its motor is. Let the pole hang still, "
            "and check that the arm turns freely."
        )
    gain = direction * cart.drive_counts_s2.value
    return Servo(gain, gain / RATE_PER_S, drive.tick_s)


def pole_of(
    drive: Drive, frames: list[Frame], positions: Sequence[float] | np.ndarray
) -> PoleResponse:
    fit = unscaled_pole_response if drive.profile.turn_is_guessed else pole_response
    return fit(drive.board, frames, positions, drive.profile.angle_counts_per_turn)


def _pole_was_pushed(drive: Drive, frames: list[Frame], push: list[Frame]) -> bool:
    """Whether the pole answered as if the cart had moved during the push."""
    ticks = [frame.tick - drive.ticks(_LAG_S) for frame in frames]
    way = np.interp(ticks, [push[0].tick, push[-1].tick], [0, 1])
    turned_rad = pole_of(drive, frames, way).rad_per_count
    return abs(turned_rad.value) > max(_DEAD_RAD, 2.5 * turned_rad.error)
