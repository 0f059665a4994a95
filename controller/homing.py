"""Slow moves that need no model of the rig: finding the track's ends, and going to a place."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from controller.drive import Drive, Hiccup, halt
from controller.frames import Frame
from firmware_bridge.protocol import LIMIT_MARGIN_COUNTS, UNHOMED_LIMIT_COUNTS
from sim.errors import SafetyStop
from sim.trial import RATE_HZ, TICK_S

CREEP_M_S = 0.12

_RAMP_PER_S = 0.5  # of duty, while the cart stands
_SPEED_GAIN = 0.05  # of duty, per `CREEP_M_S` too slow
_SPEED_TICKS = 4
_BLOCKED_TICKS = 25
_BLOCKED_M = 0.0015
_ZEROED_FRAMES = 8
_FIRST_PUSH, _HARDER_PUSH = 0.2, 0.12
_REAL_MOVE_M = 0.015
_LEG_TICKS = 60 * RATE_HZ
_ARRIVED_M = 0.004
_APPROACH_S = 0.25
_MAX_HIDDEN_TRACK = 0.1
_OVERRUN_COUNTS = 100

Result = TypeVar("Result")


@dataclass(frozen=True)
class Track:
    """What homing found. `counts_per_m` is negative if counts fall toward +x."""

    centre_count: float
    counts_per_m: float
    length_m: float
    creep_duty: float  # moves the cart at about `CREEP_M_S`
    hidden_m: float = 0.0  # how much of one end lies beyond the board's own limit

    def position_m(self, frame: Frame) -> float:
        return (frame.position_count - self.centre_count) / self.counts_per_m


class Leg(NamedTuple):
    """One creep: why and where it ended, and the mean duty of its faster part."""

    end: Literal["arrived", "blocked", "limit"]
    frames: list[Frame]
    duty: float

    @property
    def counts(self) -> int:
        return self.frames[-1].position_count - self.frames[0].position_count


def despite_hiccups(action: Callable[[], Result]) -> Result:
    """Start `action` again after each hiccup. The drive allows only a few."""
    while True:
        try:
            return action()
        except Hiccup:
            continue


def creep(
    drive: Drive,
    sign: int,
    push_duty: float,
    left_m: Callable[[Frame], float] = lambda _: math.inf,
) -> Leg:
    """Creep the way that a duty of `sign` pushes, whichever way the encoder counts.

    The duty grows until the cart moves, so a weak or sticky drive gets more and a strong one less.
    It ends where `left_m` reaches 0, or where the cart stands despite at least `push_duty`.
    """
    counts_per_m = drive.monitor.counts_per_m
    frames: list[Frame] = []
    fast_duties: list[float] = []
    held = deque([1], maxlen=_ZEROED_FRAMES)
    base = 0.0
    for _ in range(_LEG_TICKS):
        frames.append(frame := drive.frame())
        held.append(frame.held_command)
        before = frames[-1 - min(_SPEED_TICKS, len(frames) - 1)]
        moved_m = abs(frame.position_count - before.position_count) / counts_per_m
        speed_m_s = moved_m / (max(frame.tick - before.tick, 1) * TICK_S)
        way_m = left_m(frame)
        shortfall = min(max(way_m / _APPROACH_S / CREEP_M_S, 0.4), 1.0) - speed_m_s / CREEP_M_S
        base = min(max(base + _RAMP_PER_S * TICK_S * shortfall, 0.0), drive.max_duty)
        duty = min(max(base + _SPEED_GAIN * shortfall, 1e-6), drive.max_duty)
        if speed_m_s > 0.5 * CREEP_M_S:
            fast_duties.append(duty)

        end: Literal["arrived", "blocked", "limit"] | None = None
        if way_m <= 0.06 * speed_m_s:
            end = "arrived"
        elif not any(held):
            end = "limit"
        elif duty >= min(push_duty, drive.max_duty) and _stands(frames, counts_per_m):
            end = "blocked"
        if end:
            drive.brake()
            return Leg(end, frames, sum(fast_duties) / len(fast_duties) if fast_duties else duty)
        drive.send(sign * duty)
    raise SafetyStop("the cart found no end of the track in a minute. Check the belt.")


def _stands(frames: list[Frame], counts_per_m: float) -> bool:
    if len(frames) < _BLOCKED_TICKS:
        return False
    moved = frames[-1].position_count - frames[-_BLOCKED_TICKS].position_count
    return abs(moved) < _BLOCKED_M * counts_per_m


def there_and_back(drive: Drive, leg: Callable[[int, float], Leg]) -> dict[int, Leg]:
    """Run `leg(sign, push_duty)` each way in turn, until two in a row really moved the cart.

    A cart that stays put may be at a stop or only sticky, so each failure pushes a little harder.
    """
    legs: dict[int, Leg] = {}
    sign, push_duty = 1, _FIRST_PUSH
    while len(legs) < 2:
        result = leg(sign, push_duty)
        if abs(result.counts) > _REAL_MOVE_M * drive.monitor.counts_per_m:
            legs[sign] = result
        elif push_duty < drive.max_duty + 2 * _HARDER_PUSH:
            legs, push_duty = {}, push_duty + _HARDER_PUSH
        elif abs(drive.last.position_count) > UNHOMED_LIMIT_COUNTS - 50:
            raise _cut_short()
        else:
            raise SafetyStop(
                f"the cart does not move both ways at up to {drive.max_duty:.0%} duty. Check the "
                "motor's power, the encoder's cable, and that the cart slides freely."
            )
        sign = -sign
    return legs


def home(drive: Drive, track_length_m: float, counts_per_m: float | None = None) -> Track:
    """Touch both stops gently, and end braked at the centre.

    With `counts_per_m` known, the track's length is measured; without, the scale is.
    """
    monitor = drive.monitor
    # Another track has the stock encoder, or the stock number of counts. Guess between the two.
    stretched = drive.profile.track_counts / track_length_m
    monitor.counts_per_m = counts_per_m or math.sqrt(monitor.counts_per_m * stretched)

    def to_the_end(sign: int, push_duty: float) -> Leg:
        leg = creep(drive, sign, push_duty)
        halt(drive)
        return leg

    legs = despite_hiccups(lambda: there_and_back(drive, to_the_end))
    track = _measure(legs, track_length_m, counts_per_m)
    low, high = sorted(_limit_or_end(leg) for leg in legs.values())
    monitor.counts_per_m = abs(track.counts_per_m)
    monitor.free_counts = (low + 2 * LIMIT_MARGIN_COUNTS, high - 2 * LIMIT_MARGIN_COUNTS)
    monitor.stall_duty = min(track.creep_duty + 0.03, 0.9 * drive.max_duty)
    go_to(drive, track, 0.0)
    return track


def _limit_or_end(leg: Leg) -> int:
    return leg.frames[-_ZEROED_FRAMES if leg.end == "limit" else -1].position_count


def _measure(legs: dict[int, Leg], track_length_m: float, counts_per_m: float | None) -> Track:
    ends = {sign: float(leg.frames[-1].position_count) for sign, leg in legs.items()}
    direction = math.copysign(1.0, ends[1] - ends[-1])
    # A board that has homed itself has its limits at the stops. Only the power-up ones hide track.
    unhomed = UNHOMED_LIMIT_COUNTS - LIMIT_MARGIN_COUNTS
    cut = [
        sign
        for sign, leg in legs.items()
        if leg.end == "limit" and 0 <= abs(_limit_or_end(leg)) - unhomed < _OVERRUN_COUNTS
    ]
    hidden_m = 0.0
    if cut:
        if counts_per_m is None:
            raise _cut_short()
        hidden_m = max(track_length_m - abs(ends[1] - ends[-1]) / counts_per_m, 0.0)
        if hidden_m > _MAX_HIDDEN_TRACK * track_length_m:
            raise _cut_short()
        if len(cut) == 1:
            ends[cut[0]] += cut[0] * direction * hidden_m * counts_per_m
    span = abs(ends[1] - ends[-1])
    scale = counts_per_m or span / track_length_m
    duty = max(leg.duty for leg in legs.values())
    return Track((ends[1] + ends[-1]) / 2, direction * scale, span / scale, duty, hidden_m)


def _cut_short() -> SafetyStop:
    return SafetyStop(
        f"the board's limit of ±{UNHOMED_LIMIT_COUNTS} counts from where it was powered keeps the "
        "cart from one end. Push the cart to the centre of the track, and reset the board."
    )


def go_to(drive: Drive, track: Track, position_m: float) -> None:
    """Creep to within a few millimetres of `position_m`, and end braked."""

    def approach() -> None:
        for _ in range(4):
            error_m = position_m - track.position_m(halt(drive))
            if abs(error_m) < _ARRIVED_M:
                return
            _creep_to(drive, track, position_m, 1 if error_m > 0 else -1)
        halt(drive)

    despite_hiccups(approach)


def _creep_to(drive: Drive, track: Track, position_m: float, sign: int) -> None:
    leg = creep(
        drive, sign, drive.max_duty, lambda frame: sign * (position_m - track.position_m(frame))
    )
    if leg.end == "limit":
        raise _cut_short()
    if leg.end == "blocked":
        raise SafetyStop("the cart is stalled. Check the track, the belt and the motor's power.")
