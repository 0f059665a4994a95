"""The whole fit, from logs to a solution with its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibration.conventions import find_conventions
from calibration.estimation import Estimate, estimate
from calibration.evidence import Evidence
from calibration.layout import Layout
from calibration.log import Log, on_one_command_scale
from calibration.parameters import Space, index_of
from calibration.prediction import HORIZON_S, Prediction, end_rows, predict
from calibration.solver import minimise
from calibration.survey import Survey, survey
from calibration.windows import POSITION, Model
from sim.errors import InputError

_OPTIONAL_TERMS = ("angle_lag_s", "dead_band", "dry_asymmetry", "pivot_dry_rad_s2")
_PLAIN_SCALES = ("log_angle_scale", "log_position_scale")
_HELD_OUT_EVERY = 4
_MAX_HELD_OUT_WINDOWS = 1500
_HOPELESS_RAD, _HOPELESS_M = 0.15, 0.005


@dataclass(frozen=True, eq=False)
class Solution:
    """`evidence` is from the fit with every term, so a dropped term still widens the intervals."""

    logs: Sequence[Log]
    surveys: Sequence[Survey]
    space: Space
    found: Estimate
    evidence: Evidence
    dropped_terms: list[str]

    @cached_property
    def covariance(self) -> np.ndarray:
        dropping = self.found.values - self.evidence.values
        return self.evidence.covariance() + np.outer(dropping, dropping)

    @cached_property
    def model(self) -> Model:
        return self.space.model(self.found.values)

    @cached_property
    def main(self) -> int:
        """The log whose sensors the rig gets: the longest of the first group, driven if any is."""
        members = np.flatnonzero(self.space.conventions.group == 0).tolist()
        logs, timing = self.logs, self.space.conventions.timing
        return max(members, key=lambda n: (logs[n].is_driven, -timing[n], logs[n].duration_s))

    def held_out(self) -> Prediction | None:
        """Predictions within every fourth driven block, from a fit to the other blocks."""
        objective, windows = self.found.objective, self.found.objective.windows
        blocks = np.unique(windows.block if windows.held.all() else windows.block[~windows.held])
        chosen = blocks[min(_HELD_OUT_EVERY // 2, len(blocks) - 1) :: _HELD_OUT_EVERY]
        out = np.isin(windows.block, chosen)
        starts = []
        for block in chosen:
            mine = windows.block == block
            number, span = windows.log[mine][0], windows.row_span[mine]
            log = self.logs[number]
            rows = np.arange(span.min(), span.max(), max(round(0.1 / log.period_s), 1))
            ends = end_rows(log, rows, HORIZON_S)
            starts += [(number, row) for row in rows[(ends >= 0) & (ends <= span.max())]]
        if out.all() or not starts:
            return None
        rest = objective[~out], self.space, self.found.values, self.found.starts[~out]
        values, _ = minimise(*rest, rounds=6)
        starts = starts[:: len(starts) // _MAX_HELD_OUT_WINDOWS + 1]
        return predict(self.logs, self.space.model(values), starts)


def solve(logs: Sequence[Log], layout: Layout) -> Solution:
    """Fit one rig to all of `logs`."""
    logs, _ = on_one_command_scale(logs)
    surveys = [survey(log) for log in logs]
    space = _with_known_coasting(Space.of(find_conventions(logs, surveys, layout)), logs)
    found = estimate(logs, space, space.first_guess(surveys))
    _require_explained(found)

    evidence = Evidence.of(space, found)
    scales = _PLAIN_SCALES if all(log.kind == "plain" for log in logs) else ()
    dropped = evidence.useless_terms([*scales, *_OPTIONAL_TERMS])
    space = space.without(dropped)
    values, starts = minimise(found.objective, space, found.values, found.starts, 6)
    found = replace(found, values=values, starts=starts)
    return Solution(logs, surveys, space, found, evidence, dropped)


def _require_explained(found: Estimate) -> None:
    windows = found.objective.windows
    position_m, angle_rad = np.median(found.objective.scales[:, 0], axis=0)
    travel_m = np.ptp(windows.readings[..., POSITION], axis=1) / windows.nominal[:, POSITION]
    if angle_rad > _HOPELESS_RAD or position_m > max(
        0.1 * np.percentile(travel_m, 70), _HOPELESS_M
    ):
        raise InputError(
            "no cart-pole moves as these recordings do. Check that the columns are the right ones "
            "(--command-column, --angle-column), and their units (--angle-unit deg, "
            "--position-unit mm)."
        )


def _with_known_coasting(space: Space, logs: Sequence[Log]) -> Space:
    """Trials never coast, so they keep what their policy's rig knew of coasting."""
    rig = next((log.trial.rig for log in reversed(logs) if log.trial), None)
    if rig is None or not rig.cart.viscous_friction_n_s_m:
        return space
    prior = space.prior.copy()
    damping = rig.cart.viscous_friction_n_s_m + rig.motor.damping_n_s_m
    prior[index_of("coasting_share")] = rig.cart.viscous_friction_n_s_m / damping
    return replace(space, prior=prior)
