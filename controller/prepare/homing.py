"""Slow moves that need no model of the rig: finding the track's ends, and going to a place."""

import contextlib
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from controller.prepare.nudge import USUAL_PENDULUM_M, Nudge, nudge, require_obedience, trapped
from controller.prepare.rocking import with_swing_timed, with_turn_found
from controller.safety.drive import Drive, Hiccup, halt
from controller.safety.fence import Fence
from controller.safety.frames import Frame
from firmware_bridge.board import NO_LIMITS, Limits, Sign
from sim.support.errors import SafetyStop

CREEP_M_S = 0.12

_RAMP_PER_S = 3.0  # of the duty that creeps, while the cart stands
_SPEED_GAIN = 0.4  # of that duty, per `CREEP_M_S` too slow
_SPEED_S = 0.04
_BLOCKED_S, _BLOCKED_M = 0.25, 0.0015
_ZEROED_FRAMES = 8
_LEG_S = 60.0
_ARRIVED_M = 0.004
_APPROACH_S = 0.25
_LIMIT_M = 0.004  # short of each end
_FINEST_COUNTS_PER_M = 1e6
_FURTHEST = 1.4  # track lengths, in search of a switch
_SLOWEST = 0.25  # of `CREEP_M_S`
_OVERRUN_COUNTS = 100
_MAX_HIDDEN_TRACK, _MAX_HIDDEN_M = 0.12, 0.04
_REBUILT_LIMITS = 2.3  # a track longer than this many limits needs firmware with a wider limit
# An angle sensor with a half or a quarter of the usual counts overstates the pole's ruler as much.
_TRUSTED_SCALE, _DOUBTED_SCALE = 0.85, 0.42

Result = TypeVar("Result")


@dataclass(frozen=True)
class Track:
    """What homing found. `counts_per_m` is negative if counts fall toward +x."""

    centre_count: float
    counts_per_m: float
    length_m: float
    creep_duty: float  # moves the cart at about `CREEP_M_S`
    hidden_m: float = 0.0  # how much of the track lies beyond the board's own limit
    doubt_m: float = 0.0  # how far off the centre may be, if it was set by eye

    def position_m(self, frame: Frame) -> float:
        return (frame.position_count - self.centre_count) / self.counts_per_m

    def limits(self, damping_per_s: float = 0.0, deceleration_m_s2: float = 0.0) -> Limits:
        """For a board that brakes by itself, and a cart that its brake slows by this much."""
        scale = abs(self.counts_per_m)
        reach = (self.length_m / 2 - self.doubt_m - _LIMIT_M) * scale
        low, high = self.centre_count - reach, self.centre_count + reach
        return Limits(low, high, damping_per_s, deceleration_m_s2 * scale)

    def fence(self, tick_s: float) -> Fence:
        return Fence(self.centre_count, self.counts_per_m, self.length_m, tick_s)


class Leg(NamedTuple):
    """One creep: why it ended, and the mean duty of its last second at speed."""

    end: Literal["arrived", "blocked", "limit"]
    counts: list[int]
    duty: float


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
    direction: int,
    creep_duty: float,
    left_counts: Callable[[int], float],
    scale: Callable[[int], float],
) -> Leg:
    """Creep the way that a duty of `sign` pushes, until `left_counts` of the count reaches 0 or the
    cart stands. `direction` is the encoder's, and `scale` gives the counts per metre to go by.

    The duty never goes far above `creep_duty`, so the cart stays slow even if the encoder dies.
    """
    most = min(creep_duty + min(max(0.5 * creep_duty, 0.03), 0.08), drive.max_duty)
    speed_ticks, blocked_ticks = drive.ticks(_SPEED_S), drive.ticks(_BLOCKED_S)
    counts: list[int] = []
    recent: deque[Frame] = deque(maxlen=speed_ticks + 1)
    fast_duties: deque[float] = deque(maxlen=drive.ticks(1.0))
    base, zeroed, standing = 0.0, 0, 0
    give_up_tick = drive.last.tick + drive.ticks(_LEG_S)
    while drive.last.tick < give_up_tick:
        with contextlib.suppress(Hiccup):
            recent.append(frame := drive.frame())
            counts.append(count := frame.position_count)
            counts_per_m = scale(count)
            speed_m_s = sign * direction * frame.counts_per_tick(recent[0]) / drive.tick_s
            speed_m_s /= counts_per_m
            way_m = left_counts(count) / counts_per_m
            wanted = min(max(way_m / _APPROACH_S / CREEP_M_S, _SLOWEST), 1.0)
            shortfall = wanted - speed_m_s / CREEP_M_S
            base = min(max(base + _RAMP_PER_S * creep_duty * drive.tick_s * shortfall, 0.0), most)
            duty = min(max(base + _SPEED_GAIN * creep_duty * shortfall, -most), most)
            if speed_m_s > 0.5 * CREEP_M_S:
                fast_duties.append(duty)

            zeroed = 0 if frame.held_command else zeroed + 1
            standing = standing + 1 if frame.periods <= speed_ticks else 0
            last = counts[-blocked_ticks:]
            stands = max(last) - min(last) < max(_BLOCKED_M * counts_per_m, 2)
            at_switch = frame.signs & Sign.AT_SWITCH and speed_m_s > 0
            end: Literal["arrived", "blocked", "limit"] | None = None
            if way_m <= 0.06 * speed_m_s:
                end = "arrived"
            elif zeroed >= _ZEROED_FRAMES:
                end = "limit"
            elif at_switch or (duty >= most and stands and standing >= blocked_ticks):
                end = "blocked"
            if end:
                drive.brake()
                if end == "limit":
                    require_obedience(drive)
                mean = sum(fast_duties) / len(fast_duties) if fast_duties else creep_duty
                return Leg(end, counts, mean if mean > 0 else creep_duty)
            drive.push(sign * duty)
    raise SafetyStop("the cart found no end of the track in a minute. Check the belt.")


def first_nudge(drive: Drive, track_length_m: float) -> Nudge:
    """Nudge a rig of which only the board and the track's length are known."""
    if not (profile := drive.profile).stock_rig:
        nudged = nudge(drive, most_counts_per_m=profile.counts_per_m or _FINEST_COUNTS_PER_M)
        nudged = with_swing_timed(drive, nudged)
        by_eye = drive.centring_doubt_m(track_length_m)
        no_ruler = by_eye and profile.turn_is_guessed and not profile.counts_per_m
        return with_turn_found(drive, nudged) if no_ruler and nudged.pole.is_sure else nudged
    # Another track has the stock encoder, or the stock number of counts. Guess between the two.
    stretched = drive.profile.track_counts / track_length_m
    drive.monitor.counts_per_m = math.sqrt(drive.monitor.counts_per_m * stretched)
    return nudge(drive)


def home(
    drive: Drive,
    track_length_m: float,
    counts_per_m: float | None = None,
    nudged: Nudge | None = None,
) -> Track:
    """Touch both stops gently, and end braked at the centre.

    With `counts_per_m` known, the track's length is measured; without, the scale is. Where the
    board's limit hides a stop from a rig of unknown scale, the pole gives a rough one.
    """
    monitor, nudged = drive.monitor, nudged or first_nudge(drive, track_length_m)
    profile, margin = drive.profile, drive.profile.limit_margin_counts
    reach = profile.limit_counts - margin  # from where the board was powered
    direction, ruler, trust = nudged.direction, nudged.counts_per_m, _DOUBTED_SCALE
    if nudged.pole.rad_per_count.is_clear:
        ruler = nudged.pole.counts_per_m(USUAL_PENDULUM_M)
        usual = nudged.pole.hanging_count > profile.adc_counts / 4 or not profile.has_gap
        trust = _TRUSTED_SCALE if usual and not profile.turn_is_guessed else trust
    monitor.counts_per_m = counts_per_m or ruler
    if doubt_m := drive.centring_doubt_m(track_length_m):
        return _from_the_centre(drive, nudged, track_length_m, counts_per_m, doubt_m)
    seen = [drive.last.position_count] * 2

    def scale(count: int) -> float:
        """Never too large, which would be too fast. The way gone so far fits in the track."""
        seen[:] = min(seen[0], count), max(seen[1], count)
        least = (seen[1] - seen[0]) / track_length_m
        return counts_per_m or max(trust * nudged.counts_per_m, least)

    # Beyond its limit, the board would take a reversed encoder's way back for the way out.
    stock = track_length_m * monitor.counts_per_m < _REBUILT_LIMITS * profile.limit_counts
    fence = reach if stock and direction < 0 else math.inf

    def to_the_end(sign: int) -> Leg:
        start, most = drive.last.position_count, _FURTHEST * track_length_m * monitor.counts_per_m

        def left_counts(at: int) -> float:  # a stepper feels no stop, and an arm may have none
            return most - abs(at - start) if drive.servo else fence + sign * at

        leg = creep(drive, sign, direction, nudged.duties[sign], left_counts, scale)
        if drive.servo and leg.end == "arrived":
            raise SafetyStop("no end switch closed along the whole track. Check it and its wires.")
        if leg.end == "limit" and direction < 0:
            raise trapped()
        despite_hiccups(lambda: halt(drive))
        return leg

    drive.limit(NO_LIMITS)
    legs = {sign: to_the_end(sign) for sign in (1, -1)}
    cut = _cut_ends(legs, reach)
    track = _measure(legs, cut, direction, track_length_m, counts_per_m, ruler)
    monitor.counts_per_m = abs(track.counts_per_m)
    if track.hidden_m > max(_MAX_HIDDEN_TRACK * track_length_m, _MAX_HIDDEN_M):
        raise _off_centre(drive, legs, cut, track, track_length_m)
    low, high = sorted(_limit_or_end(leg) for leg in legs.values())
    monitor.free_counts = (low + 2 * margin, high - 2 * margin)
    monitor.stall_duty = min(track.creep_duty + 0.03, 0.9 * drive.max_duty)
    if profile.turn_is_guessed and nudged.pole.rad_per_count.is_clear:  # gravity now shows it
        drive.learn_turn(profile.angle_counts_per_turn * monitor.counts_per_m / ruler)
    go_to(drive, track, 0.0)
    drive.limit(track.limits())
    return track


def _from_the_centre(
    drive: Drive, nudged: Nudge, length_m: float, known: float | None, doubt_m: float
) -> Track:
    """Take the place before the first move for the centre, and go no further than that move did."""
    pole, profile = nudged.pole, drive.profile
    timed = pole.is_sure and pole.length_m and not profile.turn_is_guessed
    if not (scale := known or profile.counts_per_m or (timed and pole.counts_per_m(0.0))):
        raise SafetyStop(
            "with no ends to touch, only the pole shows how long a metre is. Let it hang free, "
            "and have the board state its sensor's counts per turn, or the counts per metre."
        )
    drive.monitor.counts_per_m, duty = scale, max(nudged.duties.values())
    if profile.turn_is_guessed and pole.rad_per_count.is_clear:
        drive.learn_turn(
            profile.angle_counts_per_turn * scale / pole.counts_per_m(USUAL_PENDULUM_M)
        )
    centre = nudged.frames[0].position_count
    track = Track(centre, nudged.direction * scale, length_m, duty, doubt_m=doubt_m)
    drive.monitor.stall_duty = min(duty + 0.03, 0.9 * drive.max_duty)
    drive.limit(track.limits())
    go_to(drive, track, 0.0)
    return track


def _limit_or_end(leg: Leg) -> int:
    return leg.counts[-_ZEROED_FRAMES if leg.end == "limit" else -1]


def _cut_ends(legs: dict[int, Leg], reach: float) -> list[int]:
    """The signs of the ends that the board's limit hides. If it has homed itself, it has a limit at
    each stop, and hides nothing."""
    cut = [sign for sign, leg in legs.items() if leg.end != "blocked"]
    beyond = abs(_limit_or_end(legs[1])) - reach
    homed = len(cut) == 2 and legs[1].end == "limit" and not 0 <= beyond < _OVERRUN_COUNTS
    return [] if homed else cut


def _measure(
    legs: dict[int, Leg],
    cut: list[int],
    direction: int,
    length_m: float,
    known: float | None,
    ruler: float,
) -> Track:
    """The track between the stops, or else the part of it in which the cart may work."""
    ends = {sign: max(sign * direction * at for at in leg.counts) for sign, leg in legs.items()}
    span = float(ends[1] + ends[-1])
    if span < 0.05 * (known or _DOUBTED_SCALE * ruler) or len(set(legs[-1].counts)) < 5:
        raise SafetyStop(
            "the cart is stalled: it went hardly any way between the ends. Check the track, the "
            "belt, the motor's power and the encoder's cable."
        )
    centre, scale = direction * (ends[1] - ends[-1]) / 2, known or span / length_m
    if cut and not known:  # a track is taken to fit within the limits of its firmware
        widest = 2 * ends[cut[0]] if len(cut) == 1 else math.inf
        scale = max(scale, min(ruler, widest / length_m))
    hidden_m = max(length_m - span / scale, 0.0 if known else 1e-6) if cut else 0.0
    if known and len(cut) == 1 and direction > 0:  # there the board only ignores outward commands
        centre += cut[0] * hidden_m * scale / 2
        span += hidden_m * scale
    duty = max(leg.duty for leg in legs.values())
    return Track(centre, direction * scale, span / scale, duty, hidden_m)


def _off_centre(
    drive: Drive, legs: dict[int, Leg], cut: list[int], track: Track, length_m: float
) -> SafetyStop:
    """Take the cart back to where the board was powered, and say how to go on from there."""
    hides = (
        f"the board's limit of ±{drive.profile.limit_counts} counts from where it was powered "
        f"hides {1e3 * track.hidden_m:.0f} mm of the track"
    )
    if len(cut) == 2:
        return SafetyStop(
            f"{hides}, at both ends. Check its length, or widen the firmware's limit."
        )
    off_m = length_m / 2 - abs(legs[-cut[0]].counts[-1] / track.counts_per_m)
    go_to(drive, track, -track.centre_count / track.counts_per_m)
    return SafetyStop(
        f"{hides}. Push the cart about {1e3 * off_m:.0f} mm away from the nearer end (toward "
        f"{'+x' if cut[0] > 0 else '−x'}), to the centre, and reset the board."
    )


def go_to(drive: Drive, track: Track, position_m: float) -> None:
    """Creep to within a few millimetres of `position_m`, and end braked."""
    goal = track.centre_count + position_m * track.counts_per_m
    scale, direction = abs(track.counts_per_m), 1 if track.counts_per_m > 0 else -1

    def approach(way: int) -> Leg:
        sign, duty = way * direction, track.creep_duty
        return creep(drive, sign, direction, duty, lambda at: way * (goal - at), lambda _: scale)

    for _ in range(4):
        error = goal - despite_hiccups(lambda: halt(drive)).position_count
        if abs(error) < _ARRIVED_M * scale:
            return
        end = approach(1 if error > 0 else -1).end
        if end == "limit":
            raise trapped()
        if end == "blocked":
            raise SafetyStop(
                "the cart is stalled. Check the track, the belt and the motor's power."
            )
    despite_hiccups(lambda: halt(drive))
