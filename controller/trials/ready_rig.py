"""A connected rig between trials: checked, homed, rested and brought to a trial's start."""

import math
import time
from collections.abc import Sequence
from functools import partial

from controller.prepare.connection import Report
from controller.prepare.homing import despite_hiccups, go_to, home
from controller.prepare.lost_steps import ADVICE, home_again, pole_shows_lost_steps
from controller.prepare.nudge import nudge
from controller.prepare.rig_match import check_board, check_nudge, check_track, wiring
from controller.prepare.rocking import with_swing_timed
from controller.prepare.settling import settle
from controller.safety.drive import Drive, halt
from controller.trial_log.sender import LogSender
from controller.trials.exercise import Exercise
from controller.trials.identity import Identity
from controller.trials.trial import Sensing, Trial
from sim.rigs.description import Rig
from sim.sensing.observation import wrap_angle
from sim.sensing.upright import NO_SKEW
from sim.support.errors import SafetyStop

DUTY_BUDGET = 0.5

_SPIN_LIMIT = 3.5  # times the small-swing rate; a fall from upright reaches 2
_MOST_SLIPS = 3
_NOISY_COUNTS = 0.6
_MAX_HANGING_SHIFT_RAD = math.radians(10)


class ReadyRig:
    """Checks the rig against `rigs` and homes it. The first guides the moves between trials.

    `duty_budget` bounds the root mean square of the duty over about a minute, as the motor's
    heating follows its square.
    """

    def __init__(
        self,
        drive: Drive,
        rigs: Sequence[Rig],
        sender: LogSender,
        report: Report,
        duty_budget: float = DUTY_BUDGET,
    ) -> None:
        check_board(drive.profile, rigs)
        self._drive = drive
        rig = rigs[0]
        self._sender = sender
        self._report = report
        self._duty_budget = duty_budget
        drive.on_wait = sender.pulse
        self._slips_in_a_row = 0
        drive.plant, drive.braking_duty = rig.kind, max(each.motor.max_duty for each in rigs)
        drive.monitor.counts_per_m = rig.sensors.position_counts_per_m
        drive.monitor.max_spin_rad_s = _SPIN_LIMIT * math.tau / rig.small_swing_period_s

        self.announce("checking")
        like = None if drive.last.tick else drive.board.check_profile()
        if drive.profile.has_gap or drive.profile.turn_is_guessed:
            drive.learn_turn(rig.sensors.angle_counts_per_turn)
        nudged = with_swing_timed(drive, nudge(drive, rig.pendulum_length_m))
        check_nudge(drive, nudged, rigs, like)
        self._wiring = partial(wiring, drive.board.profile, nudged)
        self._rig = rig = rig.with_values(differences := self._wiring(rig))
        self._trial: Trial | None = None
        if like:
            report(like.note)
        if any(name.endswith("direction") for name in differences):
            report("The rig is wired another way than the policy's, which is allowed for. Homing.")
        else:
            report("Motor, encoder and angle directions match. Homing.")
        self.announce("homing")
        counts_per_m = rig.sensors.position_counts_per_m
        self.track = home(drive, rig.cart.track_length_m, counts_per_m, nudged)
        for note in dict.fromkeys(filter(None, (check_track(self.track, each) for each in rigs))):
            report(note)
        self.announce("settling")
        hanging_count = nudged.pole.hanging_count
        self.rest = self._first_rest = settle(drive, self.track, rig, hanging_count, swings=2)
        drive.monitor.angle_is_noisy = self.rest.noise_counts > _NOISY_COUNTS
        report(
            f"The track is {self.track.length_m:.3f} m long, and the pole hangs still at count "
            f"{self.rest.hanging_count:.1f} (the rig's file has {rig.sensors.hanging_count:.1f})."
        )
        self._at_rest = True

    def announce(self, state: str) -> None:
        """Log what the rig does next, and make sure that the log still works."""
        self._sender.add("set_state", state)
        self._sender.sync()

    def halt(self) -> None:
        """Brake after a trial, until slow work is safe."""
        self._at_rest = False
        while not self._drive.braked:
            despite_hiccups(lambda: halt(self._drive))

    def prepare(self) -> None:
        """Bring the rig to a trial's start."""
        drive = self._drive
        drive.max_duty = self._rig.motor.max_duty
        if drive.monitor.mean_square_duty > self._duty_budget**2:
            self._rest_motor()
        if not self._at_rest:
            self._find_lost_steps()
            self.announce("settling")
            self.rest = settle(drive, self.track, self._rig, self.rest.hanging_count)
            self._check_hanging()
            self._at_rest = True

    def start_trial(self, rig: Rig, history: int, exercise: Exercise | None = None) -> Trial:
        """Take the first frame of a trial for a policy made for `rig`."""
        skew = self._trial.senses.skew if self._trial else NO_SKEW
        seen = Sensing(self._wiring(rig), self.rest.hanging_count, skew)
        self._trial = Trial(self._drive, self.track, rig, history, seen, self._sender, exercise)
        return self._trial

    def start_logged_trial(self, policy: Identity, history: int, exercise: Exercise) -> Trial:
        """The same for a policy that the log has been given."""
        start = *policy.key, self.rest.hanging_count, self.track.centre_count
        self.announce("trial")
        trial = self.start_trial(policy.rig, history, exercise)
        limits = trial.track_length_m, trial.stall_allowance_s, exercise.ticks / policy.rig.rate_hz
        self._sender.add("start_trial", *start, time.time(), *limits)
        self._sender.add("describe_trial", trial.sensing.columns())
        return trial

    def park(self) -> None:
        """Leave a rig that is homed by eye where the next run will take it to be."""
        if self.track.doubt_m and not self._at_rest:
            self._find_lost_steps()
            go_to(self._drive, self.track, 0.0)

    def _find_lost_steps(self) -> None:
        drive = self._drive
        lost = drive.steps_are_lost or pole_shows_lost_steps(drive, self.track, drive.history)
        self._slips_in_a_row = self._slips_in_a_row + 1 if lost else 0
        if lost and self._rig.has_limits:
            self._report(message := f"The stepper has lost steps, so it is homed again. {ADVICE}")
            self._sender.add("add_event", "lost steps", message)
            self.announce("homing")
            self.track = home_again(drive, self.track)
        if self._slips_in_a_row >= _MOST_SLIPS:
            raise SafetyStop(f"the stepper lost steps in {_MOST_SLIPS} trials in a row. {ADVICE}")
        drive.steps_are_lost = False
        drive.history.clear()

    def _rest_motor(self) -> None:
        drive = self._drive
        message = (
            f"The sustained duty is {math.sqrt(drive.monitor.mean_square_duty):.0%}, over its "
            f"budget of {self._duty_budget:.0%}. Resting the motor."
        )
        self._report(message)
        self._sender.add("add_event", "rest", message)
        self.announce("resting")
        while drive.monitor.mean_square_duty > (0.9 * self._duty_budget) ** 2:
            despite_hiccups(lambda: halt(drive))
        self._at_rest = False

    def _check_hanging(self) -> None:
        counts = self.rest.hanging_count - self._first_rest.hanging_count
        shift_rad = abs(wrap_angle(counts / self._rig.calibration().counts_per_rad))
        if shift_rad > _MAX_HANGING_SHIFT_RAD:
            raise SafetyStop(
                f"the pole now rests {math.degrees(shift_rad):.0f}° from where it first hung. "
                "Check that it hangs free, and that it has not slipped on the angle sensor's shaft."
            )
        if self._rig.sensors.angle_kind == "quadrature":  # a fitted turn's error adds up
            self._first_rest = self.rest
