"""Our PPO beside RLtools's, on CartPoleSwingUp with the same widths and batch settings.

RLTOOLS_PYTHON names a Python that has `rltools[mkl]`, which compiles with g++ on first use.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from benchmarks.taking_turns import cpu_timed, steps_per_cpu_s

from sim.benchmarks import ENV_IDS
from sim.benchmarks.cartpole import CartPoleSwingUp
from training.ppo.fast.products import SET, multiply
from training.ppo.fast.trainer import FastPPO
from training.ppo.plan_runner import make_task, two_threads
from training.ppo.settings import make_plan

ACTIVATIONS = ("TANH", "FAST_TANH", "RELU")  # only the first is our network; the others are cheaper
compiled_multiply = numba.njit(multiply)
pytestmark = pytest.mark.skipif(
    "RLTOOLS_PYTHON" not in os.environ or sys.platform != "linux", reason="needs rltools[mkl]"
)


@contextmanager
def rltools(plan, activation):
    ppo, hidden = plan.ppo, plan.method.hidden
    settings = {
        "interface_name": f"swing_up_{activation}",
        "N_ENVIRONMENTS": ppo.envs,
        "ON_POLICY_RUNNER_STEPS_PER_ENV": ppo.horizon,
        "N_EPOCHS": ppo.epochs,
        "BATCH_SIZE": ppo.minibatch,
        "GAMMA": ppo.discount,
        "LAMBDA": ppo.gae_lambda,
        "OPTIMIZER_ALPHA": ppo.learning_rate,
        "TOTAL_STEP_LIMIT": ppo.steps,
        "ACTION_ENTROPY_COEFFICIENT": 0.0,
    }
    for network in "ACTOR", "CRITIC":
        settings[f"{network}_HIDDEN_DIM"] = hidden[0]
        settings[f"{network}_NUM_LAYERS"] = len(hidden) + 1
        settings[f"{network}_ACTIVATION_FUNCTION"] = activation
    script = Path(__file__).parent / "rltools_peer" / "serve.py"
    line = [os.environ["RLTOOLS_PYTHON"], script, json.dumps(settings)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def ask(request=None):
            print(json.dumps(request), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        assert_the_same_task(ask)
        yield ask


def assert_the_same_task(ask):
    cases = np.random.default_rng(0).normal(0, 1.5, (20, 5))
    ours = CartPoleSwingUp(CartPoleSwingUp.nominal_values(len(cases)))
    ours.states[:] = cases[:, :4]
    rewards, _ = ours.step(cases[:, 4], np.ones(len(cases), bool))
    theirs = [ask(case) for case in cases.tolist()]
    np.testing.assert_allclose(theirs, np.column_stack([ours.states, rewards]), atol=1e-5)


def flops_per_step(plan):
    """Of the weights' products: one pass to act, and three an epoch, less the inputs' gradient."""
    sizes = [CartPoleSwingUp.INPUTS, *plan.method.hidden, 1]
    weights = [inputs * outputs for inputs, outputs in pairwise(sizes)]
    network = 2 * (sum(weights) + plan.ppo.epochs * (3 * sum(weights) - weights[0]))
    return network * (3 if plan.method.name == "snr-pun" else 2)  # an uncertain actor counts twice


@numba.njit
def cached_products(a, b, out):
    for _ in range(2048):
        compiled_multiply(a, b, out, (128, 64, 64), SET)


def test_beside_rltools(benchmark):
    plans = {
        method: make_plan(ENV_IDS["cartpole"], method, envs=512, horizon=16)
        for method in ("mlp", "snr-pun")
    }
    mlp, square, peaks = plans["mlp"], np.ones((1024, 1024), np.float32), []
    blocks = torch.zeros(3, 128 * 64).numpy()
    cached_products(*blocks)

    def timed_products():
        """Both have 1024³ terms. The BLAS may not use all of a processor that it does not know."""
        seconds = []
        for product in (lambda: square @ square), (lambda: cached_products(*blocks)):
            started = time.process_time()
            product()
            seconds.append(time.process_time() - started)
        peaks.append(2 * 1024**3 / min(seconds))

    with two_threads() as helper, ExitStack() as stack:
        trainers = {
            name: cpu_timed(FastPPO(make_task(plan), plan.method, plan.ppo, 0, helper).iterate)
            for name, plan in plans.items()
        }
        trainers |= {name: stack.enter_context(rltools(mlp, name)) for name in ACTIVATIONS}
        rates = benchmark.pedantic(steps_per_cpu_s, (trainers, mlp, 30, timed_products), rounds=1)
    print(
        f"The faster float32 product makes {(peak := np.median(peaks)) / 1e9:.0f} GFLOP/s. Of that:"
    )
    for name, rate in rates.items():
        print(f"{name:<22}{rate * flops_per_step(plans.get(name, mlp)) / peak:>8.0%}")
    assert rates["mlp"] >= rates["TANH"]
    assert rates["snr-pun"] >= rates["TANH"] / 2
