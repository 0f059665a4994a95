from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from training_plans import tiny_plan

from sim.benchmarks import ENV_IDS
from training.models.noise import unit_normals
from training.ppo.fast.trainer import FastPPO
from training.ppo.plan_runner import make_task, two_threads
from training.ppo.settings import make_plan
from training.studies.common.dask_jobs import Runner
from training.studies.common.tables import verdict
from training.studies.snr_pun import ablation, sizes
from training.studies.snr_pun.ablation import BASE, EACH_AT_ITS_BEST, MLP, SNR_PUN, Arm
from training.studies.snr_pun.comparison import Comparison


def test_both_methods_have_as_many_arms_and_each_is_another_plan():
    arms = ablation.arms(1000)
    assert Counter(arm.method for arm in arms) == {MLP: 8, SNR_PUN: 8}
    plans = {arm: make_plan(ENV_IDS["cartpole"], **settings) for arm, settings in arms.items()}
    assert len({plan.fingerprint for plan in plans.values()}) == 16
    for arm, plan in plans.items():
        assert plan.method.min_action_noise + plan.method.first_spread == 1
        assert plan.method.min_action_noise == (0.5 if arm.name == "noise floor" else 0)


@pytest.mark.parametrize("reuse", [True, False])
def test_only_reused_noise_leaves_the_first_ratio_at_one(reuse):
    plan = tiny_plan(ENV_IDS["cartpole"], reuse_noise=reuse, epochs=1, minibatch=512)
    with two_threads() as helper:
        kl = FastPPO(make_task(plan), plan.method, plan.ppo, 0, helper).iterate()["kl"]
    assert kl < 1e-8 if reuse else kl > 0.01


def test_the_weights_noise_is_unit_normal_and_repeatable():
    generator = torch.Generator().manual_seed(0)
    first, second = (unit_normals(3001, 67, generator).numpy().ravel() for _ in range(2))
    assert stats.kstest(first, "norm").pvalue > 0.01
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.01
    assert np.array_equal(unit_normals(3001, 67, generator.manual_seed(0)).ravel(), first)


def test_the_best_arms_are_confirmed_and_so_is_the_surest_lead():
    def pairs(**means):
        runs = {
            Arm(method, name): [{"atp": mean + off} for off in (-1, 0, 1)]
            for name, both in means.items()
            for method, mean in zip((MLP, SNR_PUN), both, strict=True)
        }
        found = ablation.pairs_to_confirm(runs)
        return {name: [arm.name for arm in pair] for name, pair in found.items()}

    assert pairs(a=(90, 50), b=(60, 61)) == {EACH_AT_ITS_BEST: ["a", "b"]}
    assert pairs(a=(90, 50), b=(60, 70), c=(10, 30))["c"] == ["c", "c"]
    assert pairs(a=(60, 90), b=(50, 55)) == {EACH_AT_ITS_BEST: ["a", "a"]}


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((5, 200), "held"),
        ((5, 50), "a smaller gain"),
        ((-50, 50), "not reproduced"),
        ((-50, 200), "undecided"),
        ((np.nan, np.nan), "undecided"),
    ],
)
def test_a_verdict_follows_the_interval(interval, expected):
    assert verdict(*interval, claimed=100) == expected


@pytest.mark.usefixtures("short_episodes")
def test_it_chooses_and_then_confirms_on_other_seeds(client, tmp_path, monkeypatch):
    bases = {arm: settings for arm, settings in ablation.arms(1).items() if arm.name == BASE}
    monkeypatch.setattr(ablation, "arms", lambda steps: bases)
    monkeypatch.setattr("training.studies.snr_pun.comparison.make_plan", partial(make_plan, envs=4))
    size = sizes.Size(seeds=1, steps=1, points=2, episodes=1)
    rows = ablation.run(Comparison(Runner(client, tmp_path), "cartpole", size), tmp_path)
    assert [(row["stage"], row["method"], row["seeds"]) for row in rows] == [
        ("choosing", MLP, 1),
        ("choosing", SNR_PUN, 1),
        ("confirming", MLP, 2),
        ("confirming", SNR_PUN, 2),
    ]
    raw = pd.read_csv(tmp_path / "ablation-cartpole-scores.csv")
    assert raw.seed.tolist() == [0, 0, 1000, 1001, 1000, 1001]
    lead = stats.ttest_ind(raw.atp[4:], raw.atp[2:4], equal_var=False).confidence_interval()
    assert (rows[-1]["lead_low"], rows[-1]["lead_high"]) == pytest.approx(lead)
    assert (raw.sampled_atp == raw.atp).tolist() == (raw.method == MLP).tolist()
    assert (tmp_path / "ablation-cartpole.png").stat().st_size > 10_000
