"""How often the classical policy succeeds on rigs that its constants were not tuned on."""

import numpy as np
import pytest
from classical_trials import misjudged, plausible_rig, run_trial

TRIALS = 200
SEED = 31_415


def default(rig, rng):
    return rig


def other_pole(rig, rng):
    return rig.with_values({"pole.length_m": rng.uniform(0.15, 0.8), "pole.inertia_kg_m2": None})


@pytest.mark.parametrize("factor", [1.0, 1.15], ids=["known", "misjudged"])
@pytest.mark.parametrize("draw", [default, other_pole, plausible_rig])
def test_success(benchmark, rig, draw, factor):
    def run():
        rng = np.random.default_rng(SEED)
        rigs = [draw(rig, rng) for _ in range(TRIALS)]
        return [
            run_trial(believed, misjudged(believed, rng, factor) if factor > 1 else None, seed=seed)
            for seed, believed in enumerate(rigs)
        ]

    trials = benchmark.pedantic(run, rounds=1)
    successes = [score for score, _ in trials if score.success]
    benchmark.extra_info.update(
        success_rate=len(successes) / TRIALS,
        braked=sum(braked for _, braked in trials),
        median_upright_s=np.median([score.upright_s for score in successes]),
        median_jitter=np.median([score.jitter for score in successes]),
    )
    print(benchmark.extra_info)
    assert len(successes) > 0.8 * TRIALS
