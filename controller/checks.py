"""Before the first trial: is this the rig that the policy was made for?"""

import math
from collections.abc import Sequence

import numpy as np

from controller.drive import Drive, halt
from controller.frames import Frame
from controller.homing import Leg, Track, creep, despite_hiccups, there_and_back
from sim.boards import ADC_COUNTS
from sim.errors import SafetyStop
from sim.rig import Rig
from sim.trial import TICK_S

_NUDGE_M = 0.02
_PAUSE_TICKS = 30
_NUDGES = 3
_CLEAR_RESPONSE = 0.3
_RAIL_COUNTS = 6
_INVENTED_TICKS = 8
_WILD_RAD = 0.15
_TRACK_NOTE, _TRACK_REFUSAL = 0.03, 0.25

_REFIT = "record and fit the rig again (`python -m calibration.record`), and train on that"


def check_directions(drive: Drive, rigs: Sequence[Rig]) -> float:
    """Nudge the cart 2 cm each way, and refuse a rig whose encoder or angle counts the other way
    than in any of `rigs`. Returns a rough hanging count, even for a pole that swings."""
    for _ in range(_NUDGES):
        encoder_direction, frames = despite_hiccups(lambda: _nudge(drive))
        if np.ptp([frame.angle_count for frame in frames]) < 2:
            break
        hanging_count, response = _pole_response(frames, rigs[0], encoder_direction)
        if abs(response) > _CLEAR_RESPONSE:
            for rig in rigs:
                _compare_directions(rig, encoder_direction, 1 if response > 0 else -1)
            return hanging_count
    raise SafetyStop(
        "the angle does not follow small moves of the cart. Let the pole hang still and free, and "
        "check the angle sensor's cable."
    )


def _nudge(drive: Drive) -> tuple[int, list[Frame]]:
    frames: list[Frame] = []
    nudge_counts = _NUDGE_M * drive.monitor.counts_per_m

    def leg(sign: int, push_duty: float) -> Leg:
        start = drive.last.position_count

        def left_m(frame: Frame) -> float:  # full speed to the end, for a sharp stop
            return math.inf if abs(frame.position_count - start) < nudge_counts else 0.0

        result = creep(drive, sign, push_duty, left_m)
        frames.extend(result.frames)
        for _ in range(_PAUSE_TICKS):
            frames.append(drive.frame())
            drive.brake()
        return result

    halt(drive)
    legs = there_and_back(drive, leg)
    halt(drive)
    return 1 if legs[1].counts > legs[-1].counts else -1, frames


def _pole_response(frames: list[Frame], rig: Rig, encoder_direction: int) -> tuple[float, float]:
    """The hanging count, and how the pole answers the cart: near +1 if counts grow with the angle,
    near −1 if they fall. It fits  L φ̈ = −g sin φ − cos φ ẍ,  with φ measured from hanging."""
    seen = [frame.tick for frame in frames]
    ticks = np.arange(seen[0], seen[-1] + 1)
    counts = np.array([frame.angle_count for frame in frames])
    rad_per_count = math.tau / rig.sensors.angle_counts_per_turn
    angle = np.interp(ticks, seen, np.unwrap(counts * rad_per_count))
    x_m = np.interp(ticks, seen, [frame.position_count for frame in frames])
    x_m *= encoder_direction / rig.sensors.position_counts_per_m

    # A second difference over `span` ticks is the acceleration under a triangular window.
    span = int(np.clip(rig.small_swing_period_s / TICK_S / 16, 4, 12))
    window = (span - np.abs(np.arange(-span, span + 1))) / span**2
    at_rail = np.interp(ticks, seen, np.minimum(counts, ADC_COUNTS - 1 - counts) < _RAIL_COUNTS)
    wild = np.pad(np.abs(np.diff(angle, 2)) > _WILD_RAD, 1)
    near_gap = np.convolve(at_rail + wild, np.ones(4 * span + 2 * _INVENTED_TICKS + 1), "same")
    usable = near_gap[2 * span : -2 * span] == 0
    if usable.sum() < 4 * span:
        return 0.0, 0.0

    def smooth(values: np.ndarray) -> np.ndarray:
        return np.convolve(values, window, "valid")

    def acceleration(values: np.ndarray) -> np.ndarray:
        second = values[2 * span :] - 2 * values[span:-span] + values[: -2 * span]
        return second / (span * TICK_S) ** 2

    def fit(*terms: np.ndarray) -> np.ndarray:
        # Smoothing both sides again keeps a noisy encoder from hiding the response.
        sides = np.column_stack([smooth(term) for term in (acceleration(angle), *terms)])[usable]
        return np.linalg.lstsq(sides[:, 1:], sides[:, 0])[0]

    by_sin, by_cos = fit(smooth(np.sin(angle)), smooth(np.cos(angle)))
    hanging_rad = math.atan2(by_cos, -by_sin) % math.tau
    sin, cos = smooth(np.sin(angle - hanging_rad)), smooth(np.cos(angle - hanging_rad))
    by_cart = fit(cos * acceleration(x_m), sin, cos)[0]
    return hanging_rad / rad_per_count, -by_cart * rig.pendulum_length_m


def _compare_directions(rig: Rig, encoder_direction: int, angle_direction: int) -> None:
    encoder_differs = encoder_direction != rig.sensors.position_direction
    angle_differs = angle_direction != rig.sensors.angle_direction
    if encoder_differs and angle_differs:
        raise SafetyStop(
            "the motor's direction is reversed: encoder and angle both answer it the other way "
            f"than in the policy's rig. Swap the motor's two leads, or {_REFIT}."
        )
    if encoder_differs:
        raise SafetyStop(
            "the encoder's direction is reversed: the policy's rig has position_direction = "
            f"{rig.sensors.position_direction}. Swap the encoder's A and B wires, or {_REFIT}."
        )
    if angle_differs:
        raise SafetyStop(
            "the angle's direction is reversed: the policy's rig has angle_direction = "
            f"{rig.sensors.angle_direction}. Swap the angle sensor's outer wires, or {_REFIT}."
        )


def check_track(track: Track, rig: Rig) -> str | None:
    """Refuse a track that is far from the rig's. Returns a note on a smaller difference."""
    error = track.length_m / rig.cart.track_length_m - 1
    found = (
        f"by the encoder the track is {track.length_m:.3f} m long, and the policy's rig has "
        f"{rig.cart.track_length_m:.3f} m"
    )
    if abs(error) > _TRACK_REFUSAL:
        raise SafetyStop(f"{found}. Clear the track, or {_REFIT}.")
    if track.hidden_m > 0.001:
        return (
            f"The board's own limit hides {1e3 * track.hidden_m:.0f} mm of one end. To use it, "
            "push the cart to the centre and reset the board."
        )
    return f"Note: {found}." if abs(error) > _TRACK_NOTE else None
