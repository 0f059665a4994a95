"""`swingup auto` on rigs that it has never seen, and against the clock.

`python tests/benchmarks/test_auto.py FIRST [COUNT]`, with `tests` on the path, runs other seeds.
"""

import json
import subprocess
import sys

from bringing_up import bring_up_all, seeds_asked_for
from native_rigs import bought_rig


def test_twenty_bought_rigs(benchmark):
    rows = benchmark.pedantic(bring_up_all, [bought_rig, range(20)], rounds=1)
    assert not any(row["harmed"] for row in rows)
    assert sum(row["successes"] >= 9 for row in rows) >= 19


def test_seconds_to_the_first_success_in_real_time(benchmark, tmp_path):
    words = [sys.executable, "-m", "swingup", "auto", "--trials", "1", "--json", "--out", tmp_path]
    options = {"stdout": subprocess.PIPE, "check": True}
    values = json.loads(benchmark.pedantic(subprocess.run, [words], options, rounds=1).stdout)
    print(values)
    benchmark.extra_info.update(values)
    assert values["successes"] == 1
    assert values["policy"].endswith("snr.onnx")


if __name__ == "__main__":
    bring_up_all(bought_rig, seeds_asked_for())
