"""`record` then `fit` on random MuJoCo rigs, and the figures on real recordings. Run with -s."""

import numpy as np
from random_rigs import assert_recovers, random_rig, record_virtual, truth

from calibration import check_rig, fit_rig
from calibration.recorder import MAX_RIG_TIME_S

SEEDS = range(20)  # tests use 500 and up, and the method was developed on 1000 and up
TOLERANCES = {"small_swing_period_s": 0.005, "top_speed_m_s": 0.03, "motor.delay_s": 0.002}


def test_random_rigs(benchmark, tmp_path):
    def record_and_fit(seed):
        rig = random_rig(seed)
        path, seconds, hits = record_virtual(rig, tmp_path, seed=seed)
        return rig, fit_rig(path, pole_mass_kg=rig.pole.mass_kg), seconds, len(hits)

    runs = benchmark.pedantic(lambda: [record_and_fit(seed) for seed in SEEDS], rounds=1)
    held, errors, widths = {}, {}, {}
    for rig, result, _, _ in runs:
        for name, found in result.quantities.items():
            true = truth(rig, name)
            held.setdefault(name, []).append(found.low <= true <= found.high)
            if name in TOLERANCES:
                unit = 1.0 if name == "motor.delay_s" else true
                errors[name] = max(errors.get(name, 0), abs(found.value - true) / unit)
                widths[name] = max(widths.get(name, 0), (found.high - found.value) / unit)
    headline = np.ravel([held[name] for name in TOLERANCES])
    every = np.ravel(list(held.values()))
    figures = {
        "worst errors": errors,
        "widest half-widths": widths,
        "intervals that hold the truth": f"{headline.sum()} of {headline.size}",
        "of all parameters": f"{every.sum()} of {every.size}",
        "longest rig time (s)": max(run[2] for run in runs),
        "stops struck": sum(run[3] for run in runs),
    }
    benchmark.extra_info.update(figures)
    print(figures)

    for rig, result, seconds, hits in runs:
        assert_recovers(result, rig)
        assert seconds <= MAX_RIG_TIME_S
        assert hits == 0
    assert all(widths[name] < tolerance for name, tolerance in TOLERANCES.items())
    assert 0.88 <= headline.mean() <= 0.99
    assert 0.88 <= every.mean() <= 0.99


def test_every_real_file_alone(benchmark, real_recordings):
    """Each log that can be read gives its machine's period by itself, or says that it cannot."""
    files = [path for path in real_recordings.rglob("*.csv") if "no-raw" not in path.name]
    results = benchmark.pedantic(lambda: [fit_rig(path) for path in files], rounds=1)
    for path, result in zip(files, results, strict=True):
        period_s = result.summary()["small_swing_period_s"]
        errors = check_rig(path, result.rig)
        print(path.name, period_s, result.summary()["top_speed_m_s"], errors.median_angle_error_deg)
        if period_s is None:
            assert path.name == "hanging-still.csv"
        else:
            assert abs(period_s / (0.92 if "quanser" in path.parts else 1.025) - 1) < 0.015
