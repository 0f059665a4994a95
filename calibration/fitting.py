"""The whole fit, from logs to a solution with its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibration.conventions import find_conventions
from calibration.estimation import Estimate, estimate
from calibration.evidence import Evidence
from calibration.layout import Layout
from calibration.log import Log
from calibration.parameters import Space, index_of
from calibration.prediction import HORIZON_S, Prediction, end_rows, predict
from calibration.solver import minimise
from calibration.survey import Survey, survey
from calibration.windows import ANGLE, Model
from sim.errors import InputError

_OPTIONAL_TERMS = ("angle_lag_s", "dead_band", "dry_asymmetry", "pivot_dry_rad_s2")
_HELD_OUT_EVERY = 4
_MAX_HELD_OUT_WINDOWS = 1500
_HOPELESS_RAD = 0.15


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
        return self.evidence.covariance()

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
        """Predictions within every fourth block, from a fit to the other blocks."""
        objective, windows = self.found.objective, self.found.objective.windows
        blocks = np.unique(windows.block)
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
    full_force = max((log.full_command for log in logs if log.command_is_force), default=1.0)
    logs = [log.with_full_command(full_force) if log.command_is_force else log for log in logs]
    surveys = [survey(log) for log in logs]
    space = _with_known_coasting(Space.of(find_conventions(logs, surveys, layout)), logs)
    found = estimate(logs, space, space.first_guess(surveys))
    if np.median(found.objective.scales[:, 0, ANGLE]) > _HOPELESS_RAD:
        raise InputError(
            "no cart-pole moves as these recordings do. Check that the columns are the right ones "
            "(--angle-column) and their units (--angle-unit deg, --position-unit mm)."
        )

    evidence = Evidence.of(space, found)
    in_radians = ["log_angle_scale"] if all(log.kind == "plain" for log in logs) else []
    dropped = evidence.useless_terms([*in_radians, *_OPTIONAL_TERMS])
    space = space.without(dropped)
    values, starts = minimise(found.objective, space, found.values, found.starts, 6)
    found = replace(found, values=values, starts=starts)
    return Solution(logs, surveys, space, found, evidence, dropped)


def _with_known_coasting(space: Space, logs: Sequence[Log]) -> Space:
    """Trials never coast, so they keep what their policy's rig knew of coasting."""
    rig = next((log.trial.rig for log in reversed(logs) if log.trial), None)
    if rig is None or not rig.cart.viscous_friction_n_s_m:
        return space
    prior = space.prior.copy()
    damping = rig.cart.viscous_friction_n_s_m + rig.motor.damping_n_s_m
    prior[index_of("coasting_share")] = rig.cart.viscous_friction_n_s_m / damping
    return replace(space, prior=prior)
