"""A stepper counts the steps that it sends, not those that its cart makes."""

from collections.abc import Sequence
from dataclasses import replace

from controller.prepare.homing import Track, creep, despite_hiccups, go_to
from controller.prepare.responses import unexplained_move_m
from controller.safety.drive import Drive, halt
from controller.safety.frames import Frame
from firmware_bridge.board import NO_LIMITS
from sim.rigs.plants import TRAITS
from sim.support.errors import SafetyStop

ADVICE = "Lower the duty limit (`--max-duty` of `record` and `fit`), or raise the motor's current."

_SLIPPED_M = 0.002
_BEYOND = 1.1  # track lengths, which surely reach an end


def pole_shows_lost_steps(drive: Drive, track: Track, frames: Sequence[Frame]) -> bool:
    """The pole feels the cart's true moves, so it does not follow steps that were lost."""
    if drive.profile.motor != "stepper":
        return False
    turn = drive.profile.angle_counts_per_turn
    return unexplained_move_m(drive.board, frames, turn, abs(track.counts_per_m)) > _SLIPPED_M


def home_again(drive: Drive, track: Track) -> Track:
    """Creep to one end, and measure the known track from there. Without a switch, the cart leans on
    its stop while the steps run out."""
    if not (TRAITS[drive.plant].has_stops or drive.profile.has_switches):
        raise SafetyStop(
            "the stepper has lost steps, and an arm without switches cannot find its centre "
            f"without winding up its cable. Turn it to the centre, and start again. {ADVICE}"
        )
    scale, start = abs(track.counts_per_m), despite_hiccups(lambda: halt(drive)).position_count
    sign = 1 if start > track.centre_count else -1
    drive.fence = None
    drive.limit(NO_LIMITS)
    goal = start + sign * _BEYOND * track.length_m * scale
    leg = creep(drive, sign, 1, track.creep_duty, lambda at: sign * (goal - at), lambda _: scale)
    if drive.profile.has_switches and leg.end != "blocked":
        raise SafetyStop("no end switch closed along the whole track. Check it and its wires.")
    stood = despite_hiccups(lambda: halt(drive)).position_count
    end = leg.counts[-1] if drive.profile.has_switches else stood
    track = replace(track, centre_count=end - sign * scale * track.length_m / 2)
    drive.limit(track.limits())
    go_to(drive, track, 0.0)
    return track
