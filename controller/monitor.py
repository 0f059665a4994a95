"""Faults that show only over several frames. These checks run after each command has gone out."""

import math
from collections import deque

from controller.frames import Frame
from sim.boards import ADC_COUNTS, BoardProfile
from sim.errors import SafetyStop
from sim.trial import TICK_S

_ECHO_COMMANDS = 5
_DISAGREEING_FRAMES = 7  # a damaged length byte swallows four commands, and may come twice
_STALL_M = 0.002
_STALL_TICKS = 25
_FROZEN_TICKS = 20
_FROZEN_IN_GAP_TICKS = 50
_FROZEN_NOISY_TICKS = 60
_FROZEN_SPEED_CHANGE_M_S = 0.1
_SPEED_TICKS = 4
_GAP_COUNTS = 30  # the Zynq firmware folds the top count to 26
_DUTY_SMOOTHING = 0.2
_SPIN_SMOOTHING = 0.07
_HEAT_MEMORY_S = 60.0


class Monitor:
    """Raises `SafetyStop` for a rig that misbehaves. Its limits tighten as the rig gets known."""

    def __init__(self, profile: BoardProfile, counts_per_m: float) -> None:
        self.counts_per_m = counts_per_m
        self.stall_duty = math.inf  # a duty that surely moves a free cart
        self.max_spin_rad_s = 50.0
        self.angle_is_noisy = False
        self.free_counts = (math.inf, -math.inf)  # where the board is known to zero no command
        self.mean_square_duty = 0.0  # over about the last minute
        self._turn = profile.angle_counts_per_turn
        self._full_duty_counts = profile.full_duty_counts
        self._sent = deque([0], maxlen=_ECHO_COMMANDS)
        self._positions: deque[int] = deque(maxlen=_FROZEN_TICKS)
        self._disagreeing = self._frozen = self._anchor = 0
        self._angle_count: int | None = None
        self._duty = self._stalled = self._spin_rad_s = 0.0

    def check(self, frame: Frame, command: int) -> None:
        """Take in a frame and the command that answered it."""
        duty = command / self._full_duty_counts
        self.mean_square_duty += (duty * duty - self.mean_square_duty) * TICK_S / _HEAT_MEMORY_S
        self._check_echo(frame, command)
        self._check_stall(frame.position_count, duty)
        self._check_angle(frame)

    def expect(self, command: int) -> None:
        """Note a command that the board took while nothing was checked."""
        self._sent.append(command)

    def _check_echo(self, frame: Frame, command: int) -> None:
        held, (low, high) = frame.held_command, self.free_counts
        agrees = held in self._sent or (held == 0 and not low < frame.position_count < high)
        self._disagreeing = 0 if agrees else self._disagreeing + 1
        if self._disagreeing >= _DISAGREEING_FRAMES:
            raise SafetyStop(
                f"the board holds the command {held}, and we sent {self._sent[-1]}: its on-board "
                "controller has taken over, or our commands do not arrive. Leave the board's "
                "button alone, and check the cable."
            )
        self._sent.append(command)

    def _check_stall(self, position_count: int, duty: float) -> None:
        self._duty += _DUTY_SMOOTHING * (duty - self._duty)
        if abs(position_count - self._anchor) > _STALL_M * self.counts_per_m:
            self._anchor, self._stalled = position_count, 0.0
        elif abs(self._duty) < self.stall_duty:
            self._stalled *= 0.95
        else:  # counted with its sign, since a cart that is only shaken also stays in place
            self._stalled += math.copysign(1.0, self._duty)
            if abs(self._stalled) >= _STALL_TICKS:
                raise SafetyStop(
                    f"the cart is stalled: it stands still at {abs(self._duty):.0%} duty. Check "
                    "the track, the belt, the motor's power and the encoder's cable."
                )

    def _check_angle(self, frame: Frame) -> None:
        count, turn = frame.angle_count, self._turn
        last = count if self._angle_count is None else self._angle_count
        self._angle_count = count
        step = (count - last + turn / 2) % turn - turn / 2
        # The bound keeps one wild reading, as in the sensor's gap, from looking like a spin.
        most = 1.5 * self.max_spin_rad_s
        seen_rad_s = min(max(step / turn * math.tau / (frame.periods * TICK_S), -most), most)
        self._spin_rad_s += _SPIN_SMOOTHING * (seen_rad_s - self._spin_rad_s)
        spin_rad_s = abs(self._spin_rad_s)
        if spin_rad_s > self.max_spin_rad_s:
            raise SafetyStop(
                f"the pole is spinning at {spin_rad_s:.0f} rad/s, far faster than a swing-up "
                "needs. Check that the policy was made for this rig, and the angle sensor's cable."
            )
        self._positions.append(frame.position_count)
        self._frozen = 0 if step else self._frozen + 1
        if self._frozen >= _FROZEN_TICKS and self._angle_should_have_changed(count):
            raise SafetyStop(
                f"the angle is frozen: it has read {count} for {self._frozen * TICK_S:.2f} s. "
                "Check the angle sensor's cable, and that the pole turns its shaft."
            )

    def _angle_should_have_changed(self, count: int) -> bool:
        if self.angle_is_noisy and self._frozen >= _FROZEN_NOISY_TICKS:
            return True
        in_gap = not _GAP_COUNTS <= count < ADC_COUNTS - _GAP_COUNTS
        if in_gap and self._frozen < _FROZEN_IN_GAP_TICKS:
            return False
        positions = list(self._positions)
        moves = [b - a for a, b in zip(positions, positions[_SPEED_TICKS:], strict=False)]
        change_m_s = (max(moves) - min(moves)) / self.counts_per_m / (_SPEED_TICKS * TICK_S)
        return change_m_s > _FROZEN_SPEED_CHANGE_M_S
