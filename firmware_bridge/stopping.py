"""Stopping the motor. The controller and the guard both do it this way."""

from collections import deque
from collections.abc import Callable

from firmware_bridge.link import Link
from firmware_bridge.protocol import (
    ONBOARD,
    STATE,
    State,
    decode_state,
    encode_motor,
    encode_switch,
)

_FRAME_WAIT_S = 0.025  # covers the board's power-up period of 20 ms
_STILL_FRAMES = 8
_STILL_COUNTS = 3
_BRAKE_S = 1.0
_CONFIRM_FRAMES = 3
_CONFIRM_S = 0.5


def brake_command(position: int) -> int:
    """One count keeps the motor's damping. It points inward, since at a limit the board turns an
    outward command into 0, which coasts."""
    return -1 if position > 0 else 1


def stop_motor(link: Link, position: int = 0, wanted: Callable[[], bool] = lambda: True) -> bool:
    """Brake, turn the on-board controller off, and send 0 once the cart is still.

    Each step repeats until the board's frames agree; with no frames it is done blind. Returns
    whether the board confirmed the stop. It sends nothing more once `wanted()` is false.
    """
    brake = brake_command(position)
    positions: deque[int] = deque(maxlen=_STILL_FRAMES)
    release_s = link.clock.now() + _BRAKE_S
    step = agreed = 0
    still = False
    while wanted() and link.clock.now() < release_s + _CONFIRM_S:
        command = 0 if still or link.clock.now() > release_s else brake
        # Nothing confirms "off", so it is sent twice, and again while the command disagrees.
        turn_off = step % 4 == 2 and (step < 8 or not agreed)
        link.send(encode_switch(ONBOARD, False) if turn_off else encode_motor(command))
        step += 1
        if (state := _next_state(link)) is None:
            continue
        agreed = agreed + 1 if state.command == command else 0
        if command == 0:
            if agreed >= _CONFIRM_FRAMES:
                return True
            continue
        if state.command == 0 and step % 4 == 2:
            brake = -brake
        positions.append(state.position)
        if len(positions) == _STILL_FRAMES and max(positions) - min(positions) <= _STILL_COUNTS:
            still, agreed = True, 0
    return False


def _next_state(link: Link) -> State | None:
    end_s = link.clock.now() + _FRAME_WAIT_S
    while (left_s := end_s - link.clock.now()) > 0:
        if states := [frame for frame in link.decoder.feed(link.read(left_s)) if frame[1] == STATE]:
            return decode_state(states[-1])
    return None
