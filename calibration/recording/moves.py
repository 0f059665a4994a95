"""The moves of a recording. They know only the track's length, and learn the rest as they go."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from calibration.identify.survey import CartSurvey, PoleSurvey, survey
from calibration.readers.log import Log, trusted_counts
from calibration.recording.csv_file import Row
from controller.prepare.homing import CREEP_M_S, Track, despite_hiccups, go_to
from controller.prepare.nudge import USUAL_PENDULUM_M, Nudge
from controller.safety.drive import Drive, Hiccup
from controller.safety.frames import Frame
from sim.cartpole.dynamics import GRAVITY_M_S2
from sim.cartpole.motor import InverseMotor
from sim.sensing.observation import wrap_angle
from sim.support.errors import SafetyStop

BRAKE, COAST = 1e-9, None
Move = Iterator[float | None]
"""A duty for each tick. Between ticks, the move sees the newest frame in its `Routine`."""

_FENCE = 0.7  # of the half track
_PUSH_BACK_M = 0.02
_STOPPING_MARGIN = 1.4
_SPEED_GROWTH = 1.35
_MAX_SPEED_M_S = 1.2
_SPEED_S = 0.03
_STILL_M_S = 0.02
_TRACKING_PER_S = 8.0
_SWING_RAD = math.radians(115)
_WHIRL, _WHIRL_S = 1.7, 0.6  # times the small-swing rate; 2 just reaches the top
_CALM_RAD = math.radians(2)
_CALMING_S = 12.0
_CONTACT_M_S = 0.15
_USUAL_SCALE_ERROR = 0.15


class Routine:
    """Every duty passes a fence, which brakes by the stopping times measured so far. Speed may
    exceed the fastest one that was stopped from only by a step."""

    def __init__(
        self,
        drive: Drive,
        track: Track,
        nudged: Nudge,
        report: Callable[[str], None],
        brief: bool,
    ) -> None:
        self._brief = brief
        self.rows: list[Row] = []
        self.frames: list[Frame] = []
        self._efforts: list[float] = []
        self._drive, self._track, self._report = drive, track, report
        self._fence_m = _FENCE * track.length_m / 2
        self._tick_s, self._speed_ticks = drive.tick_s, drive.ticks(_SPEED_S)
        self._recent: deque[Frame] = deque(maxlen=self._speed_ticks + 1)
        self._x_m = self._v_m_s = 0.0
        self._stopping_s = 0.3  # braking distance per speed, with the delay
        self._max_speed_m_s = 1.5 * CREEP_M_S
        # Steppers and arms have the power to whirl a short pole, so they go by its own speeds.
        pendulum_m = nudged.pole.length_m or USUAL_PENDULUM_M
        self._bob_m_s = math.sqrt(GRAVITY_M_S2 * pendulum_m) if drive.servo else math.inf
        self._whirl_rad_s = _WHIRL * self._bob_m_s / pendulum_m
        # Until the survey, the first moves' rough model, at its worst for a stall.
        strength, damping, pull = nudged.cart
        self._drive_m_s2 = 25 * CREEP_M_S / track.creep_duty
        if strength.is_clear:
            self._drive_m_s2 = (strength.value + strength.error) / abs(track.counts_per_m)
        self._damping_per_s = max(damping.value - damping.error, 1.0)
        # A pole that falls from upright pulls with six times this. Can it drag the braked cart?
        pull_m_s2 = 6 * (abs(pull.value) - pull.error) / abs(track.counts_per_m)
        drive.fence = track.fence(drive.tick_s)
        drive.fence.dragged = pull_m_s2 > CREEP_M_S * (damping.value + damping.error)

    def run(self, deadline_s: float) -> None:
        """Record until done, or until the host's clock reads `deadline_s`, and leave the pole at
        rest with the cart near the centre."""
        self._deadline_s = deadline_s - _CALMING_S
        self._stage("rest", self._hold(0.3 if self._brief else 1.5))
        self._stage("motor steps", self._unless_whirling(self._steps()))
        if not self._brief:  # no policy coasts
            self._stage("coasting", self._coasts())
        pole, cart = self._survey()
        profile, off = self._drive.board.profile, abs(abs(pole.response or 1.0) - 1)
        # An analog sensor on a lower voltage than its converter's fills only a part of the range.
        vague = profile.turn_is_guessed or (profile.has_gap and off > _USUAL_SCALE_ERROR)
        if vague and not profile.stock_rig and pole.response:
            self._drive.learn_turn(self._drive.profile.angle_counts_per_turn * abs(pole.response))
            pole, cart = self._survey()
        if self._drive.servo:  # its model is ours, and a survey misjudges it where it saturates
            cart = replace(cart, drive_m_s2=self._drive_m_s2, damping_per_s=self._damping_per_s)
            cart = cart if self._drive.coasts else replace(cart, dry_m_s2=0.0)
        self._drive_m_s2, self._damping_per_s = cart.drive_m_s2, max(cart.damping_per_s, 1.0)
        dry_m_s2 = max(cart.dry_m_s2, 0.0)
        self._motor = InverseMotor(cart.drive_m_s2, max(cart.damping_per_s, 0), dry_m_s2, dry_m_s2)
        self._drive.limit(self._track.limits(self._damping_per_s, dry_m_s2))
        self._stage("sweeps", self._unless_whirling(self._sweeps()))
        if not self._brief:
            self._stage("coasting again", self._coasts())
        if pole.pendulum_length_m and pole.response:
            swing = _Swing(self._drive, pole, pole.pendulum_length_m, pole.response * cart.sign)
            self._stage("large swings", self._pump(swing))
            self._stage("free swing", self._hold(3.0 if self._brief else 9.0))
            self._stage("damping", self._damp(swing))
            if not self._brief:
                self._stage("small free swing", self._hold(4.0))
            self._deadline_s = deadline_s
            self._stage("bringing the pole to rest", self._calm(swing))
        else:
            self._report("The pole does not follow the cart, so it is not swung. Check its sensor.")
            self._stage("small free swing", self._hold(4.0))
            go_to(self._drive, self._track, 0.0)

    def _ticks(self, seconds: float) -> Iterator[int]:
        """The ticks gone at each frame of the next `seconds`, which a stall does not stretch."""
        first = self._drive.last.tick
        while (gone := self._drive.last.tick - first) < self._drive.ticks(seconds):
            yield gone

    def _stage(self, name: str, move: Move) -> None:
        self._report(f"Recording: {name}")
        for steps in move, self._stop():
            while self._drive.last.host_time_s < self._deadline_s:
                try:
                    if not self._tick(steps):
                        break
                except Hiccup:  # the cart is braking, and the rows show a hole
                    self._recent.clear()
        while not self._drive.braked:
            despite_hiccups(lambda: self._tick(iter([BRAKE]), fenced=False))

    def _tick(self, move: Move, fenced: bool = True) -> bool:
        """Answer one frame. A move that has ended brakes, and gives False."""
        drive, frame = self._drive, self._drive.frame()
        self._x_m = self._track.position_m(frame)
        self._recent.append(frame)
        while len(self._recent) > 2 and frame.tick - self._recent[0].tick > 2 * self._speed_ticks:
            self._recent.popleft()  # what came before a stall says little about the speed now
        self._v_m_s = (
            frame.counts_per_tick(self._recent[0]) / self._track.counts_per_m / self._tick_s
        )
        wanted = next(move, math.inf)
        duty = BRAKE if wanted == math.inf else wanted
        duty = self._fenced(duty) if fenced else duty
        command = (
            drive.coast() if duty is None else drive.brake() if duty == BRAKE else drive.push(duty)
        )
        self.frames.append(frame)
        self._efforts.append(duty or 0.0)
        self.rows.append(
            Row(
                frame.host_time_s,
                frame.board_time_s,
                frame.angle_count,
                round(frame.position_count - self._track.centre_count),
                command,
                frame.held_command,
                drive.sent_s - frame.host_time_s,
            )
        )
        return wanted != math.inf

    def _stopping_point_m(self) -> float:
        return self._x_m + self._v_m_s * (_STOPPING_MARGIN * self._stopping_s + self._tick_s)

    def _fenced(self, duty: float | None) -> float | None:
        """Past the fence, push back: a heavy pole can drag a cart that only brakes."""
        point_m = self._stopping_point_m()
        side, beyond_m = math.copysign(1.0, point_m), abs(point_m) - self._fence_m
        if beyond_m > 0:
            back = self._track.creep_duty * min(beyond_m / _PUSH_BACK_M, 3.0)
            return -side * max(back, -side * (duty or 0.0))
        too_fast = abs(self._v_m_s) > self._max_speed_m_s and (duty or 0.0) * self._v_m_s >= 0
        if too_fast:
            return BRAKE
        return self._safe_in_a_stall(duty) if self._drive.stall_allowance_s else duty

    def _safe_in_a_stall(self, duty: float | None) -> float | None:
        """Weaken a command that would take the cart to a stop at speed if it stayed in force."""
        held_s, half_m = self._drive.stall_allowance_s + 2 * self._tick_s, self._track.length_m / 2
        if duty is None:
            end_m = self._stopping_point_m() + self._v_m_s * held_s
            return COAST if abs(end_m) < half_m else BRAKE
        # Under a duty the speed nears a steady one, and braking takes back what was gained.
        side, response_s = math.copysign(1.0, duty), 1 / self._damping_per_s
        room_m = half_m - side * (self._x_m + self._v_m_s * _STOPPING_MARGIN * response_s)
        steady_m_s = max(room_m / held_s / _STOPPING_MARGIN, _CONTACT_M_S)
        most = steady_m_s * self._damping_per_s / self._drive_m_s2
        return duty if abs(duty) <= most else side * most

    def _unless_whirling(self, move: Move) -> Move:
        """Brake instead, for as long as the pole swings fast enough to go over the top."""
        calm_tick, per_rad = 0, self._drive.profile.angle_counts_per_turn / math.tau
        for duty in move:
            before, now = self._recent[0], self._recent[-1]
            turned_rad = abs(wrap_angle((now.angle_count - before.angle_count) / per_rad))
            if turned_rad > self._whirl_rad_s * self._tick_s * max(now.tick - before.tick, 1):
                calm_tick = now.tick + self._drive.ticks(_WHIRL_S)
            yield BRAKE if now.tick < calm_tick else duty

    def _hold(self, seconds: float) -> Move:
        for _ in self._ticks(seconds):
            yield BRAKE

    def _stop(self) -> Move:
        for tick in self._ticks(1.0):
            if tick > 2 * self._speed_ticks and abs(self._v_m_s) < _STILL_M_S:
                return
            yield BRAKE

    def _dash(self, duty: float, seconds: float, reach: float) -> Move:
        """Drive from the nearer end, up to the speed limit or `reach` of the way to the fence."""
        side = -math.copysign(1.0, self._x_m)
        for _ in self._ticks(seconds):
            arriving = side * self._stopping_point_m() > reach * self._fence_m
            if arriving or side * self._v_m_s > 0.9 * self._max_speed_m_s:
                return
            yield side * duty

    def _steps(self) -> Move:
        """Ever stronger steps, each braked to measure how the cart stops."""
        creep, top = self._track.creep_duty, self._drive.max_duty
        duties = np.geomspace(min(0.7 * creep, top), top, 7)
        for duty in np.repeat([*duties, top], 2).tolist():
            yield from self._dash(duty, 0.8, 0.85)
            from_m, speed_m_s, stalls = self._x_m, self._v_m_s, self._drive.stalls.count
            whole = not self._drive.stall
            yield from self._stop()
            whole &= stalls == self._drive.stalls.count
            if whole and abs(speed_m_s) > 0.4 * self._max_speed_m_s:
                measured_s = max((self._x_m - from_m) / speed_m_s, 0.04)
                self._stopping_s = max(measured_s, 0.7 * self._stopping_s)
                grown_m_s = min(_SPEED_GROWTH * abs(speed_m_s), _MAX_SPEED_M_S, 0.4 * self._bob_m_s)
                self._max_speed_m_s = max(self._max_speed_m_s, grown_m_s)

    def _coasts(self) -> Move:
        creep, top = self._track.creep_duty, self._drive.max_duty
        for seconds in 0.1, 0.2, 0.3, 0.15:
            if abs(self._x_m) < 0.4 * self._fence_m:  # make room
                yield from self._dash(min(2 * creep, top), 1.5, 0.85)
                yield from self._stop()
            yield from self._dash(top, seconds, 0.2)
            side = math.copysign(1.0, self._v_m_s)
            for tick in self._ticks(0.9):
                stopped = tick > self._drive.ticks(0.1) and abs(self._v_m_s) < _STILL_M_S / 4
                if stopped or side * self._stopping_point_m() > 0.9 * self._fence_m:
                    break
                yield COAST
            yield from self._stop()

    def _survey(self) -> tuple[PoleSurvey, CartSurvey]:
        """A rough model from the rows so far, with the position toward +x."""
        _, _, angle, position, command, _, latency_s = np.array(self.rows).T
        time_s = self._tick_s * np.array([f.tick for f in self.frames])  # board time may stick
        board = self._drive.profile
        duty = np.array(self._efforts) if self._drive.servo else command / board.full_duty_counts
        found = survey(
            Log(
                name="the recording",
                kind="swingup",
                time_s=time_s,
                angle=angle,
                angle_ok=trusted_counts(angle, board),
                position=position / self._track.counts_per_m,
                command_time_s=time_s + latency_s,
                duty=duty,
                board=board,
            )
        )
        if found.cart is None or found.cart.sign < 0:
            raise SafetyStop("the cart does not follow the motor. Check the belt and the encoder.")
        return found.pole, found.cart

    def _follow(self, speed_m_s: float) -> float:
        """The duty that brings the cart to a speed, plus a drift toward the centre."""
        speed_m_s -= 1.5 * self._x_m
        push_m_s2 = _TRACKING_PER_S * (speed_m_s - self._v_m_s)
        return self._motor.duty(push_m_s2, speed_m_s, math.tanh(speed_m_s / _STILL_M_S))

    def _sweeps(self) -> Move:
        """A rising sine shows inertia and dead band. Sharp random steps then show the delay."""
        push_m_s2 = min(8.0, 0.2 * self._bob_m_s * self._damping_per_s)
        strong = min(self._drive.max_duty, self._motor.duty(push_m_s2, 0.0, 1.0))
        rise_s, steps = (2.5, 40) if self._brief else (5.0, 70)
        for tick in self._ticks(rise_s):
            phase = (
                math.tau * 3.0 * rise_s / math.log(3) * (3 ** (tick * self._tick_s / rise_s) - 1)
            )
            yield strong * math.sin(phase) + 0.5 * self._follow(0.0)
        rng = np.random.default_rng(0)
        for step in range(steps):
            duty = (-1) ** step * strong * rng.uniform(0.2, 1.0)
            for _ in self._ticks(0.01 * int(rng.integers(3, 9))):
                yield duty + 0.5 * self._follow(0.0)

    def _swing_speed_m_s(self, swing: "_Swing") -> float:
        """The speed of a cart that shuttles with the pole, and keeps well within the fence."""
        shuttle_m_s = 0.6 * self._fence_m / (0.33 * swing.period_s)
        return min(shuttle_m_s, 0.8 * self._max_speed_m_s, swing.bottom_speed_m_s(_SWING_RAD) / 8)

    def _pump(self, swing: "_Swing") -> Move:
        speed_m_s = self._swing_speed_m_s(swing)
        for _ in self._ticks(13.0):
            lean = swing.lean()
            if swing.last_speed_m_s + speed_m_s > swing.bottom_speed_m_s(_SWING_RAD):
                return
            yield self._follow(-speed_m_s * lean)

    def _damp(self, swing: "_Swing") -> Move:
        speed_m_s = self._swing_speed_m_s(swing)
        swing.last_speed_m_s = math.inf
        for _ in self._ticks(10.0):
            lean = swing.lean()
            if swing.last_speed_m_s < swing.bottom_speed_m_s(0.3):
                return
            yield self._follow(min(speed_m_s, swing.last_speed_m_s / 4) * lean)

    def _calm(self, swing: "_Swing") -> Move:
        """A cart that moves toward the side on which the pole hangs takes its energy."""
        most_m_s, gain_m_s = self._swing_speed_m_s(swing), 0.7 * swing.bottom_speed_m_s(1.0)
        angles_rad: deque[float] = deque(maxlen=self._drive.ticks(swing.period_s))
        for _ in self._ticks(_CALMING_S):
            angles_rad.append(angle_rad := swing.angle_rad())
            if len(angles_rad) == angles_rad.maxlen and np.ptp(angles_rad) < _CALM_RAD:
                return
            speed_m_s = min(max(gain_m_s * math.sin(angle_rad), -most_m_s), most_m_s)
            yield self._follow(speed_m_s)


class _Swing:
    """Follows the pole near the bottom only, where the sensor has no gap."""

    def __init__(self, drive: Drive, pole: PoleSurvey, length_m: float, response: float) -> None:
        self.period_s = math.tau * math.sqrt(length_m / GRAVITY_M_S2)
        self.last_speed_m_s = 0.0  # of the equivalent pendulum's bob, at its last pass
        self._drive, self._length_m, self._hanging_rad = drive, length_m, pole.hanging_rad
        self._direction = math.copysign(1.0, response)
        self._tick, self._angle_rad, self._lean = 0, 0.0, 0.0

    def bottom_speed_m_s(self, amplitude_rad: float) -> float:
        return math.sqrt(2 * GRAVITY_M_S2 * self._length_m * (1 - math.cos(amplitude_rad)))

    def angle_rad(self) -> float:
        """From hanging toward +x, in the newest frame."""
        turns = self._drive.last.angle_count / self._drive.profile.angle_counts_per_turn
        return self._direction * wrap_angle(math.tau * turns - self._hanging_rad)

    def lean(self) -> float:
        """Take in the newest frame, and say to which side the pole hangs, from -1 to +1 (+x)."""
        frame, angle_rad = self._drive.last, self.angle_rad()
        step_rad = angle_rad - self._angle_rad
        if frame.tick == self._tick + 1 and abs(angle_rad) < 0.8 and abs(step_rad) < 0.5:
            self._lean = math.tanh(angle_rad / 0.15)
            if angle_rad * self._angle_rad < 0:
                self.last_speed_m_s = self._length_m * abs(step_rad) / self._drive.tick_s
        self._tick, self._angle_rad = frame.tick, angle_rad
        return self._lean
