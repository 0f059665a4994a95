"""From a solution to a rig, with all that is known about it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from calibration import findings
from calibration.fitting import Solution
from calibration.log import KIT_TRACK_LENGTH_M
from calibration.noise import rate_noise, sensor_noise
from calibration.parameters import ASSUMED_POLE_MASS_KG, bare_rig
from calibration.prediction import Prediction, median_errors
from calibration.quantities import (
    Quantity,
    describer,
    joint_uncertainty,
    quantities,
    rig_values,
    rounded,
)
from calibration.report import write_report
from calibration.survey import at_ends
from calibration.windows import Reading
from sim.boards import ADC_COUNTS, BOARDS
from sim.rig import Rig

_POOR_DEG, _POOR_MM = 12.0, 25.0


@dataclass(frozen=True, eq=False)
class FitResult:
    """`noise` has the standard deviation of each observed signal, and `held_out` is None if the
    data is too short to spare any."""

    rig: Rig
    quantities: dict[str, Quantity]
    noise: dict[str, float]
    warnings: list[str]
    facts: list[str]
    left_out: list[str]
    held_out: Prediction | None
    solution: Solution

    def write_report(self, path: Path | str) -> None:
        """Write the self-contained HTML report."""
        write_report(self, Path(path))

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        known = {name: quantity.known_value for name, quantity in self.quantities.items()}
        return {
            "small_swing_period_s": known["small_swing_period_s"],
            "top_speed_m_s": known["top_speed_m_s"],
            "angle_counts_per_turn": known.get("sensors.angle_counts_per_turn"),
            "delay_s": known["motor.delay_s"],
            **self.noise,
            "held_out": median_errors(self.held_out.final_errors) if self.held_out else None,
            "parameters": {
                name: {"value": q.value, "interval": [q.low, q.high], "status": q.status}
                for name, q in self.quantities.items()
            },
            "warnings": self.warnings,
            "left_out": self.left_out,
        }


def conclude(
    solution: Solution, refused: Sequence[str], pole_mass_kg: float | None, track_m: float | None
) -> FitResult:
    pole_mass, mass_warnings = _pole_mass(solution, pole_mass_kg)
    describe = describer(solution, pole_mass)
    found = quantities(solution, describe)
    track_m, track_warnings = (track_m, []) if track_m else _track_length_m(solution)
    rig = _rig(solution, rig_values(found), rounded(pole_mass(solution.found.values)), track_m)

    held_out = solution.held_out()
    warnings = [
        *findings.other_rig_warnings(solution),
        *_poor_fit_warnings(held_out),
        *mass_warnings,
        *findings.parameter_warnings(found, solution),
        *track_warnings,
    ]
    facts = list(findings.facts(solution, rig))
    seconds = sum(log.duration_s for log in solution.logs)
    origin = f"Fitted to {seconds:.0f} s of data in {len(solution.logs)} log(s)."
    uncertainty = joint_uncertainty(solution, describe).model_dump()
    rig = rig.with_values({"notes": [origin, *facts, *warnings], "uncertainty": uncertainty})
    velocity_m_s, spin_rad_s = rate_noise(rig)
    noise = {
        "angle_noise_rad": rig.sensors.angle_noise_rad,
        "position_noise_m": rig.sensors.position_noise_m,
        "velocity_noise_m_s": velocity_m_s,
        "angular_velocity_noise_rad_s": spin_rad_s,
    }
    left_out = [*refused, *findings.left_out(solution)]
    return FitResult(rig, found, noise, warnings, facts, left_out, held_out, solution)


def _rig(solution: Solution, fitted: dict[str, float], pole_mass_kg: float, track_m: float) -> Rig:
    """Logs in physical units get the sensors of a nominal board, so that the rig can be run."""
    main, reading = solution.logs[solution.main], Reading(*solution.model.readings[solution.main])
    board = main.board or BOARDS["stm32"]
    same_sensors = solution.space.conventions.group[solution.found.objective.windows.log] == 0
    noise = sensor_noise(solution.found, solution.model, main, same_sensors)
    values: dict[str, Any] = {
        "board": board.name,
        "logs": {"kind": main.kind},
        "pole.mass_kg": pole_mass_kg,
        "cart.track_length_m": rounded(track_m, 4),
        "sensors.position_counts_per_m": rounded(board.track_counts / track_m),
        "sensors.angle_counts_per_turn": ADC_COUNTS,
        "sensors.angle_noise_rad": rounded(min(noise.angle_rad, 0.1), 3),
        "sensors.position_noise_m": rounded(min(noise.position_m, 0.01), 3),
    }
    if main.board:
        values["sensors.angle_direction"] = int(np.sign(reading.per_rad))
        values["sensors.position_direction"] = int(np.sign(reading.per_m))
    else:
        values["logs.full_command"] = main.full_command
    rig = bare_rig(solution.found.values)
    if main.trial:
        values["motor.max_duty"] = main.trial.rig.motor.max_duty
    elif not main.board:
        used = max(np.abs(log.duty).max() for log in solution.logs)
        values["motor.max_duty"] = rounded(np.clip(used, rig.motor.max_duty, 0.95), 2)
    return rig.with_values(values | fitted)


def _pole_mass(
    solution: Solution, given_kg: float | None
) -> tuple[Callable[[np.ndarray], float], list[str]]:
    """The pole's mass for a vector of values, and a warning if nothing weighed sets the scale."""
    main = solution.logs[solution.main]
    if given_kg:
        return lambda _: given_kg, []
    warning = "Without --pole-mass, masses and forces are only known up to scale"
    if main.command_is_force and main.duty.any():
        return (
            lambda values: ASSUMED_POLE_MASS_KG * main.full_command / bare_rig(values).motor.force_n
        ), [f"{warning}: the commanded force is taken as true newtons."]
    mass_kg = main.trial.rig.pole.mass_kg if main.trial else ASSUMED_POLE_MASS_KG
    source = ", as in the trials' rig" if main.trial else ""
    return lambda _: mass_kg, [
        f"{warning}: the pole is taken as {mass_kg:g} kg{source}. The motion is the same."
    ]


def _track_length_m(solution: Solution) -> tuple[float, list[str]]:
    """What the logs state, else the way between two stops that were hit, else the travel seen."""
    main = solution.logs[solution.main]
    per_m = abs(Reading(*solution.model.readings[solution.main]).per_m)
    if main.track_length_m:
        return main.track_length_m * main.position_per_m / per_m, []
    members = np.flatnonzero(solution.space.conventions.group == 0).tolist()
    positions = np.concatenate([solution.logs[n].position for n in members])
    low, high = np.percentile(positions, [0.05, 99.95])
    touched = []
    for number in members:
        log = solution.logs[number]
        ends = np.array([log.position.min(), log.position.max()])
        hit = findings.stops_hit(solution, number).any(axis=0)
        touched += [*ends[hit], *log.position[at_ends(log)[1]]]
    travel_m = (high - low) / per_m
    if travel_m >= 0.1 and touched and np.ptp(touched) > 0.98 * (high - low):
        return travel_m, []
    track_m = math.ceil(110 * travel_m) / 100 if travel_m > 0.1 else KIT_TRACK_LENGTH_M
    return track_m, [
        f"The track is taken as {track_m:g} m: the cart covered {travel_m:.2f} m, and did not "
        "hit both stops. Give --track-length."
    ]


def _poor_fit_warnings(held_out: Prediction | None) -> list[str]:
    if held_out is None:
        return ["The data is too short to test the fit on a held-out part."]
    degrees, millimetres = median_errors(held_out.final_errors).values()
    if degrees < _POOR_DEG and millimetres < _POOR_MM:
        return []
    return ["The rig predicts held-out data poorly. Check the columns and units before training."]
