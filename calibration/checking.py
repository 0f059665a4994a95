"""Score a rig on recordings as it stands, then ask whether they show another rig."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibration.conventions import directions, nearest_hanging
from calibration.evidence import Z95
from calibration.fitting import solve
from calibration.layout import Layout
from calibration.log import Log
from calibration.prediction import HORIZON_S, every_start, final_errors, median_errors
from calibration.quantities import Quantity, describer, quantities
from calibration.survey import survey
from calibration.windows import Model, Reading
from sim.errors import InputError
from sim.observation import wrap_angle
from sim.rig import FittedLogs, Rig

_DRIFT_TRIALS = 12
_SAME_ZERO_RAD = 0.1


@dataclass(frozen=True)
class Change:
    """A quantity in the rig file and in the recordings. It has `drifted` if they differ by more
    than matters to a policy, and by more than both are uncertain."""

    name: str
    in_file: float
    now: float
    drifted: bool


@dataclass(frozen=True)
class CheckResult:
    """`changes` is empty if the recordings identify nothing."""

    median_angle_error_deg: float
    median_position_error_mm: float
    windows: int
    changes: list[Change]
    left_out: list[str]

    @property
    def drifted(self) -> bool | None:
        return any(change.drifted for change in self.changes) if self.changes else None

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        changes = [vars(change) for change in self.changes]
        return vars(self) | {"changes": changes, "drifted": self.drifted}


def check(logs: Sequence[Log], refused: list[str], rig: Rig, layout: Layout) -> CheckResult:
    physics = rig.physics()
    if forces := [log.full_command for log in logs if log.command_is_force]:
        fitted = rig.logs.full_command if rig.logs else None
        full = max(*forces, fitted or rig.motor.force_n)
        logs = [log.with_full_command(full) if log.command_is_force else log for log in logs]
        physics = physics._replace(
            motor_force_n=full * (rig.motor.force_n / fitted if fitted else 1)
        )
    readings = np.array([_reading(log, rig, layout) for log in logs])
    model = Model(physics, np.full(len(logs), rig.motor.delay_s), readings)
    starts = every_start(logs)
    if not starts:
        raise InputError(f"the recordings are too short: a check needs {HORIZON_S} s and more.")
    errors = median_errors(final_errors(logs, model, starts))
    changes = _changes(_latest(logs), rig, layout)
    return CheckResult(**errors, windows=len(starts), changes=changes, left_out=refused)


def _reading(log: Log, rig: Rig, layout: Layout) -> Reading:
    """How the rig says that `log` reads. Only a foreign log's conventions come from its motion."""
    fitted = rig.logs if rig.logs and rig.logs.kind == log.kind else FittedLogs(kind=log.kind)
    sensors = rig.calibration()
    hanging = log.trial.hanging_count if log.trial else sensors.hanging_count
    if log.kind == "swingup":
        return Reading(hanging, sensors.counts_per_rad, sensors.counts_per_m, fitted.angle_lag_s)
    found = survey(log)
    forward, handed = directions(found, layout)
    if log.kind == "ini":  # the lab's drivers differ in the command's sign
        mirror = forward * rig.sensors.position_direction or 1
        per_rad, per_m = mirror * sensors.counts_per_rad, mirror * sensors.counts_per_m
        return Reading(hanging, per_rad, per_m, fitted.angle_lag_s)
    seen = found.pole.hanging_rad
    zeros = [0.0, math.pi] if fitted.hanging_rad is None else [fitted.hanging_rad, 0.0, math.pi]
    if layout.angle_zero:
        seen = 0.0 if layout.angle_zero == "hanging" else math.pi
    zero = next((z for z in zeros if abs(wrap_angle(z - seen)) < _SAME_ZERO_RAD), seen)
    return Reading(
        hanging=nearest_hanging(log, zero),
        per_rad=(forward or 1) * (handed or 1) * (fitted.angle_scale or 1.0),
        per_m=(forward or 1) * (fitted.position_scale or 1.0),
        angle_lag_s=fitted.angle_lag_s,
    )


def _latest(logs: Sequence[Log]) -> Sequence[Log]:
    """Old trials would hide a drift, so only the last of the last run count."""
    last = logs[-1].trial
    if last is None:
        return logs
    return [log for log in logs if log.trial and log.trial.campaign == last.campaign][
        -_DRIFT_TRIALS:
    ]


def _changes(logs: Sequence[Log], rig: Rig, layout: Layout) -> list[Change]:
    """Fit the logs apart, at the rig's own pole mass, and compare."""
    try:
        solution = solve(logs, layout)
    except InputError:
        return []
    found = quantities(solution, describer(solution, lambda _: rig.pole.mass_kg))
    uncertainty = rig.uncertainty
    errors = (
        dict(zip(uncertainty.parameters, uncertainty.standard_errors, strict=True))
        if uncertainty
        else {}
    )
    weight_n = 9.81 * rig.physics().total_mass_kg
    turn = rig.sensors.angle_counts_per_turn
    matters = {
        "small_swing_period_s": 0.015 * rig.small_swing_period_s,
        "top_speed_m_s": 0.08 * rig.top_speed_m_s(),
        "motor.delay_s": 0.004,
        "cart.moving_mass_kg": 0.25 * rig.cart.moving_mass_kg,
        "cart.dry_friction_forward_n": 0.06 * weight_n,
        "cart.dry_friction_backward_n": 0.06 * weight_n,
        "sensors.angle_counts_per_turn": 0.015 * turn,
        "sensors.hanging_count": turn * 2 / 360,
        "sensors.position_counts_per_m": 0.05 * rig.sensors.position_counts_per_m,
    }
    in_file = {
        "small_swing_period_s": rig.small_swing_period_s,
        "top_speed_m_s": rig.top_speed_m_s(),
    }
    changes = [
        _change(
            name,
            rig.value(name) if "." in name else in_file[name],
            errors.get(name, 0.0),
            found[name],
            size,
        )
        for name, size in matters.items()
        if name in found and found[name].known_value is not None
    ]
    if logs[-1].kind == "swingup" and solution.space.conventions.directions_seen:
        reading = Reading(*solution.model.readings[solution.main])
        for key, scale in ("angle", reading.per_rad), ("position", reading.per_m):
            was, now = rig.value(f"sensors.{key}_direction"), math.copysign(1, scale)
            changes += [Change(f"sensors.{key}_direction", was, now, True)] * (was != now)
    return changes


def _change(name: str, in_file: float, error: float, now: Quantity, matters: float) -> Change:
    margin = max(matters, 3 * math.hypot(error, (now.high - now.value) / Z95))
    return Change(name, in_file, now.value, bool(abs(now.value - in_file) > margin))
