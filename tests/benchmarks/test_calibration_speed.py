"""The whole `fit` command on a minute of data and on ten, in one run. Run with -s."""

import os
import subprocess
import sys
import time

from random_rigs import as_ini_log, saved, simulate


def timed_fit(path):
    """Seconds, and peak memory in MB."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "calibration.fit", path]
    process = subprocess.Popen(command, cwd=path.parent, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def test_ten_times_the_data(benchmark, rig, tmp_path):
    log = as_ini_log(simulate(rig, 600), rig)
    minute, ten = saved(log[:6000], tmp_path / "1.csv"), saved(log, tmp_path / "10.csv")
    timed_fit(saved(log[:300], tmp_path / "compile.csv"))
    minute_s, minute_mb = benchmark.pedantic(timed_fit, [minute], rounds=1)
    ten_s, ten_mb = timed_fit(ten)
    figures = {"1 min": (minute_s, minute_mb), "10 min": (ten_s, ten_mb), "ratio": ten_s / minute_s}
    benchmark.extra_info.update(figures)
    print(figures)
    assert ten_s <= 10 * minute_s
    assert ten_mb < 1000
