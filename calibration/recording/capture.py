"""Connect to a board, home the cart, run the routine and keep what it recorded."""

import contextlib
import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from calibration.readers.layout import require_within
from calibration.readers.log import KIT_TRACK_LENGTH_M, trusted_counts
from calibration.recording.csv_file import Setting, write_recording
from calibration.recording.moves import Routine
from controller.prepare.connection import Connection, connect
from controller.prepare.homing import Track, first_nudge, home
from controller.prepare.lost_steps import ADVICE, pole_shows_lost_steps
from controller.prepare.responses import pole_response
from controller.prepare.rig_match import upright_in_gap
from controller.safety.frames import Frame
from firmware_bridge.board import Board, BoardProfile
from firmware_bridge.boards.catalogue import USUAL_BOARD
from firmware_bridge.virtual import VirtualRig
from sim.rigs.description import USUAL_RATE_HZ, BoardName
from sim.rigs.plants import TRAITS, PlantKind
from sim.support.cli import say
from sim.support.errors import InputError, SafetyStop
from sim.support.files import prepare_output

MAX_RIG_TIME_S = 90.0

_PARKING_S = 2.0
_MIN_ROUTINE_S = 57.0
_ROOM_BYTES = 1_000_000  # the longest recording


def record_rig(
    target: str | VirtualRig,
    out: Path | str = "recordings",
    *,
    board: BoardName = USUAL_BOARD,
    kind: PlantKind | None = None,
    track_length_m: float | None = KIT_TRACK_LENGTH_M,
    max_duty: float = 0.65,
    ask: bool = False,
    brief: bool = False,
) -> Path:
    """Record the rig on a port, or a running virtual one, and return the new file.

    `out` is a folder, or a CSV file that does not exist yet. Rows are kept even after a fault.
    `board` is needed only for a Zynq, as any other is recognised, and `kind` only for an arm whose
    board does not state it. A `brief` recording takes half as long, and leaves friction vaguer.
    A `track_length_m` of None is the usual one for the kind.
    """
    require_within("--track-length", track_length_m, 0.1, 20, "metres")
    require_within("--max-duty", max_duty, 0.05, 0.95, "shares of full duty")
    path = _new_file(Path(out))
    routine = None
    try:
        with (
            _holding_room(path),
            connect(target, board, max_duty, USUAL_RATE_HZ, ask=ask, stop_key=True) as link,
        ):
            drive, began_s = link.drive, link.drive.clock.now()
            drive.plant = _plant(drive.profile, kind)
            length_m = track_length_m or _usual_length_m(drive.plant)
            if like := drive.board.check_profile():
                say(like.note)
            nudged = first_nudge(drive, length_m)
            turn = drive.profile.angle_counts_per_turn
            if problem := upright_in_gap(drive.profile, nudged.pole.hanging_count, turn):
                say(f"Warning: {problem}")
            say(
                "Homing: where it stood is the centre."
                if drive.centring_doubt_m(length_m)
                else "Homing: the cart touches both ends."
            )
            track = home(drive, length_m, nudged=nudged)
            if track.hidden_m:
                say(
                    "The board's own limit hides one end, so the pole's swing will measure a metre."
                )
            routine = Routine(drive, track, nudged, say, brief)
            soonest_s = drive.last.host_time_s + _MIN_ROUTINE_S
            routine.run(max(began_s + MAX_RIG_TIME_S - _PARKING_S, soonest_s))
            if drive.steps_are_lost or pole_shows_lost_steps(drive, track, routine.frames):
                raise SafetyStop(
                    f"the stepper has lost steps. Centre it, and record again. {ADVICE}"
                )
    except BaseException:
        if routine and len(routine.rows) >= USUAL_RATE_HZ:
            with contextlib.suppress(InputError):  # the fault is the thing to tell
                path = _keep(path, routine, track, link, length_m)
                say(f"Kept the {len(routine.rows) * drive.tick_s:.0f} s recorded so far in {path}.")
        raise
    return _keep(path, routine, track, link, length_m)


def _plant(profile: BoardProfile, kind: PlantKind | None) -> PlantKind:
    if kind and profile.plant not in (None, kind):
        raise InputError(
            f"the board says that its rig is of --kind {profile.plant}, so nothing was moved. "
            f"Leave out --kind {kind}, or flash the board for it."
        )
    return kind or profile.plant or "cartpole"


def _usual_length_m(plant: PlantKind) -> float:
    if travel_m := TRAITS[plant].modest_travel_m:
        say(f"No --track-length given, so the pole's pivot keeps to a travel of {travel_m} m.")
    return travel_m or KIT_TRACK_LENGTH_M


def _keep(path: Path, routine: Routine, track: Track, link: Connection, length_m: float) -> Path:
    """Write the recording to `path`, or to another disk if that one has filled up meanwhile."""
    rows, frames, board = routine.rows, routine.frames, link.drive.board
    profile, counts = board.refold([row.angle_count for row in rows])
    if profile is not board.profile:
        say(
            f"The angle's counts show that the board is a {profile.name}, so the recording says so."
        )
        rows = [row._replace(angle_count=n) for row, n in zip(rows, counts, strict=True)]
        frames = [frame._replace(angle_count=n) for frame, n in zip(frames, counts, strict=True)]
    track_counts = abs(track.counts_per_m) * track.length_m
    if track.hidden_m:
        ruler = _gravitys_ruler(board, frames, profile) or abs(track.counts_per_m)
        track_counts = max(track_counts, ruler * length_m)
    turn = (profile if profile.stock_rig else link.drive.profile).angle_counts_per_turn
    setting = Setting(
        int(link.virtual),
        round(track_counts, 1),
        length_m,
        link.drive.max_duty,
        link.drive.plant,
        "eye" if track.doubt_m else "switches" if profile.has_switches else "stops",
        profile.motor,
        profile.top_speed_counts_s,
        profile.angle_kind,
        0 if profile.turn_is_guessed else profile.adc_counts,
        round(turn, 1),
        profile.name,
    )
    try:
        write_recording(path, rows, setting)
    except InputError as error:
        for folder in Path.home(), Path(tempfile.gettempdir()):
            with contextlib.suppress(InputError):
                write_recording(spare := _new_file(folder / "swingup-recordings"), rows, setting)
                say(f"Warning: {error} The recording is in {spare} instead.")
                return spare
        raise
    return path


def _gravitys_ruler(board: Board, frames: list[Frame], profile: BoardProfile) -> float | None:
    """Counts per metre by the pole's answer to the cart, at the angle's scale that fits best."""
    trusted = trusted_counts(np.array([frame.angle_count for frame in frames]), profile)
    if len(frames := list(itertools.compress(frames, trusted))) < USUAL_RATE_HZ:
        return None
    positions = [frame.position_count for frame in frames]
    fits = (pole_response(board, frames, positions, turn) for turn in profile.sensor_turn_counts)
    best = min(fits, key=lambda fit: fit.rad_per_count.error)
    return best.counts_per_m(0.0) if best.length_m and best.rad_per_count.is_clear else None


@contextlib.contextmanager
def _holding_room(path: Path) -> Iterator[None]:
    """Keep the recording's share of the disk from whatever else may fill it meanwhile."""
    with tempfile.TemporaryFile(dir=path.parent, buffering=0) as ballast:
        with contextlib.suppress(OSError):  # it has just fitted, and `_keep` has other disks
            ballast.write(os.urandom(_ROOM_BYTES))
        yield


def _new_file(out: Path) -> Path:
    if out.suffix.lower() != ".csv":
        stamp = time.strftime("%Y-%m-%d-%H%M%S")
        names = (f"{stamp}{f'-{n}' if n > 1 else ''}.csv" for n in itertools.count(1))
        out = next(out / name for name in names if not (out / name).exists())
    elif out.exists():
        raise InputError(f"{out} exists, and a recording is never replaced. Give another name.")
    prepare_output(out, room_bytes=_ROOM_BYTES)
    return out
