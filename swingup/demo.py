"""`swingup demo`: the whole job, by its real commands, on a rig unknown to the fit."""

import os
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from controller.policies.onnx_file import RIG_TASK
from controller.trial_log.reading import TrialLog, prepare_log
from sim.rigs.description import Rig
from sim.rigs.file import default_rig, load_rig, save_rig
from sim.support import kinds
from sim.support.cli import print_result, say
from sim.support.errors import InputError, SafetyStop, require_extra
from sim.support.files import prepare_output
from sim.support.shell import command_line
from swingup.stages import run_stage, seconds_to_first_success, successes_since
from training.train import TRAINING_MODULES

_UNLIKE_THE_SHIPPED_RIG = {
    "notes": ["The demo's virtual rig. Only the virtual board reads this file."],
    "uncertainty": None,
    "logs": None,
    "cart.moving_mass_kg": 1.6,
    "cart.track_length_m": 0.45,
    "cart.dry_friction_forward_n": 1.8,
    "pole.mass_kg": 0.07,
    "pole.length_m": 0.34,
    "motor.force_n": 33.0,
    "motor.damping_n_s_m": 30.0,
    "motor.delay_s": 0.009,
    "sensors.angle_counts_per_turn": 4230.0,
    "sensors.hanging_count": 980.0,
    "sensors.angle_direction": 1,
    "sensors.position_counts_per_m": 10400.0,
}


@dataclass(frozen=True)
class Options:
    """Record a MuJoCo virtual rig, fit it, train a policy, and run trials on it over serial."""

    out: Path = Path("demo")
    """The folder for everything that the demo makes."""
    trials: int = 5
    """How many trials to run."""
    steps: int | None = None
    """The training budget. Default: until the policy is robust."""
    lock_step: bool = False
    """Run the virtual rig as fast as possible instead of in real time."""
    json: bool = False
    """Print the result as one JSON object."""


def _compare(truth: Rig, fitted: Rig) -> None:
    say(f"\n{'':<26}{'virtual rig':>12}{'fit':>10}")
    for label, true_value, fitted_value in (
        ("small-swing period (s)", truth.small_swing_period_s, fitted.small_swing_period_s),
        ("top speed (m/s)", truth.top_speed_m_s(), fitted.top_speed_m_s()),
        ("delay (ms)", 1000 * truth.motor.delay_s, 1000 * fitted.motor.delay_s),
    ):
        say(f"{label:<26}{true_value:>12.3f}{fitted_value:>10.3f}")


def _draw_last_success(log: Path, started_at: float, picture: Path) -> None:
    from controller.analysis.trial_pictures import draw_swing_up
    from training.tasks.simulated_trials import scored_trial

    with TrialLog(log) as reader:
        row = successes_since(reader, started_at)[-1]
        rig, ticks = reader.rig(row), reader.ticks(row["id"])
    trial = scored_trial(rig, ticks["position_m"], ticks["angle_rad"], ticks["duty"])
    draw_swing_up(trial, rig, "SNR PUN on a virtual rig (MuJoCo), over a serial device", picture)


def _check(options: Options, true_rig: Path, products: list[Path]) -> None:
    if options.trials < 1 or (options.steps is not None and options.steps < 1):
        raise InputError("--trials and --steps are at least 1.")
    if not true_rig.exists() and (found := next(filter(Path.exists, products), None)):
        raise InputError(
            f"{found} is not from an earlier demo, and a virtual rig's files must not mix with "
            "a real one's. Give the demo a folder of its own with --out."
        )


def main(options: Options) -> None:
    require_extra("training", *TRAINING_MODULES, "mujoco", "matplotlib", "pandas")
    started_at = time.time()
    true_rig, recordings, fitted_rig, policy, log, picture = (
        options.out / name
        for name in (
            "virtual-rig.toml",
            "recordings",
            "rig.toml",
            "snr.onnx",
            "trials.db",
            "swing-up.png",
        )
    )
    _check(options, true_rig, [recordings, fitted_rig, policy, log])
    for path, kind in (
        (true_rig, kinds.RIG),
        (fitted_rig, kinds.RIG),
        (options.out / "rig-report.html", kinds.CALIBRATION_REPORT),
        (policy, kinds.policy_for(RIG_TASK)),
        (picture, kinds.FIGURE),
    ):
        prepare_output(path, kind)
    if log.exists():
        prepare_log(log)
    truth = default_rig().with_values(_UNLIKE_THE_SHIPPED_RIG)
    save_rig(truth, true_rig)
    virtual = ["--rig", true_rig, "--engine", "mujoco", *["--lock-step"] * options.lock_step]

    run_stage("1/4 Record", "record", *virtual, "--out", recordings)
    run_stage("2/4 Fit", "fit", recordings, "--pole-mass", truth.pole.mass_kg, "--out", fitted_rig)
    _compare(truth, load_rig(fitted_rig))
    budget = ("--steps", options.steps) if options.steps else ()
    run_stage("3/4 Train", "train", "--rig", fitted_rig, "--out", policy, *budget)
    campaign = ["--policy", policy, "--trials", options.trials, "--log", log, "--note", "demo"]
    ran = run_stage("4/4 Run", "run", *campaign, *virtual)

    values = {
        "trials": ran["trials"],
        "successes": ran["successes"],
        "seconds_to_first_success": seconds_to_first_success(log, started_at),
    }
    text = f"\nDone in {time.time() - started_at:.0f} s, all on a virtual rig."
    if ran["successes"]:
        _draw_last_success(log, started_at, picture)
        text += f" A swing-up is drawn in {picture}."
    dashboard = command_line([*_program(), "dashboard", "--log", str(log)])
    print_result(values, f"{text}\nTo study the trials, run:\n  {dashboard}", options.json)
    if not ran["successes"]:
        raise SafetyStop(f"no trial succeeded, so there is no swing-up to draw; see {log}.")


def _program() -> list[str]:
    """How the user can start us: `make demo` activates no environment."""
    python, found = Path(sys.executable), shutil.which("swingup")
    if found and Path(found).parent == python.parent:
        return ["swingup"]
    return [str(python).removeprefix(f"{Path.cwd()}{os.sep}"), "-m", "swingup"]
