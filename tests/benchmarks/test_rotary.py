"""Rotary pendulums over serial, on MuJoCo in lock step.

`python tests/benchmarks/test_rotary.py FIRST [COUNT]`, with `tests` on the path, brings up other
random rigs.
"""

import pytest
from bringing_up import bring_up_all, seeds_asked_for
from plant_kinds import random_rotary_rig

from calibration.api import fit_rig
from calibration.readers.layout import Layout
from controller.trials.campaign import Campaign
from firmware_bridge.virtual import VirtualRig
from sim import default_rig
from training.api import train_policy

TRIALS = 30


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["stepper", "qube"])
def test_trained_policies(benchmark, request, tmp_path, name, seed):
    rig = default_rig("rotary")
    if name == "stepper":
        log = request.getfixturevalue("real_recordings") / "rotary-stepper" / "swinging.csv"
        rig = fit_rig(log, layout=Layout(kind="rotary")).rig

    def run():
        campaign = Campaign([train_policy(rig, tmp_path / "snr.onnx", seed=seed)], TRIALS)
        with VirtualRig(rig, "mujoco", seed=seed, lock_step=True) as virtual:
            campaign.run(virtual)
            return [result.score for result in campaign.results], virtual.truth().stop_contacts

    scores, contacts = benchmark.pedantic(run, rounds=1)
    times_s = [score.upright_s for score in scores if score.success]
    benchmark.extra_info.update(
        successes=len(times_s), slowest_s=max(times_s, default=None), contacts=len(contacts)
    )
    print(name, seed, benchmark.extra_info)
    assert (len(times_s), contacts) == (TRIALS, [])


def faultless(seed):
    return random_rotary_rig(seed), ()


def test_ten_random_rigs(benchmark):
    rows = benchmark.pedantic(bring_up_all, [faultless, range(10)], rounds=1)
    assert not any(row["contacts"] for row in rows)
    assert sum(row["successes"] >= 9 for row in rows) >= 9


if __name__ == "__main__":
    bring_up_all(faultless, seeds_asked_for())
