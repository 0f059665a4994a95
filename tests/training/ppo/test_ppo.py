from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal
from training_plans import METHODS, tiny_plan

from training.models.heads import CategoricalHead, GaussianHead, StateDependentHead
from training.models.networks import Actor, Normaliser
from training.models.regularisers import snr_loss
from training.ppo.algorithm import PPO
from training.ppo.fast.trainer import FastPPO
from training.ppo.objective import advantages, clipped_loss
from training.ppo.plan_runner import make_task, two_threads
from training.ppo.rollout import RolloutNoise, collect, rollout_values
from training.ppo.settings import Method
from training.tasks.gym_task import GymTask
from training.tasks.rig_task import RigTask


class Counter(gymnasium.Env):
    """Counts its steps. Odd episodes fail at 2, and even ones run into a time limit of 3."""

    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.episodes = 0, self.episodes + 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        failed = self.count == 2 and self.episodes % 2 == 1
        return np.array([self.count], np.float32), 1.0, failed, False, {}


gymnasium.register("Counter-v0", Counter, max_episode_steps=3)


class Lever(gymnasium.Env):
    """One step long, and pays as much as it is pushed."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action[0]), True, False, {}


gymnasium.register("Lever-v0", Lever)


@pytest.fixture(params=["plain", "fast"])
def start(request):
    with two_threads() as helper:
        kind = PPO if request.param == "plain" else partial(FastPPO, helper=helper)
        yield lambda plan: kind(make_task(plan), plan.method, plan.ppo, plan.seed)


def roll_out(task, method, ticks):
    actor, generator, observations = Actor(task.spaces, method), torch.Generator(), task.reset()
    envs = len(observations)
    noise = RolloutNoise(
        actor.draw_noise(ticks * envs, generator), actor.head.draw_noise(ticks, envs, generator)
    )
    return actor, collect(task, actor, observations, noise)[0]


def test_advantages_match_hand_arithmetic():
    def column(*values):
        return np.array(values)[:, None]

    result = advantages(
        rewards=column(1.0, 2.0, 3.0, 4.0, 5.0),
        values=column(10.0, 20.0, 30.0, 40.0, 50.0),
        next_values=column(20.0, 99.0, 40.0, 70.0, 60.0),
        terminated=column(False, True, False, False, False),
        truncated=column(False, False, False, True, False),
        discount=column(0.5, 0.5, 0.25, 0.5, 0.5),
        gae_lambda=0.8,
    )
    failure, time_limit = 2 - 20, 4 + 35 - 40
    expected = [1 + 0.4 * failure, failure, -17 + 0.2 * time_limit, time_limit, 5 + 30 - 50]
    assert result[:, 0] == pytest.approx(expected)


def test_the_clipped_loss_matches_hand_arithmetic():
    ratio = torch.tensor([1.1, 1.5, 0.5, 0.5, 1.5], requires_grad=True)
    loss = clipped_loss(ratio.log(), torch.tensor([1.0, 2.0, 3.0, -4.0, -5.0]), clip=0.2)
    loss.backward()
    assert loss.item() == pytest.approx(-(1.1 + 1.2 * 2 + 0.5 * 3 - 0.8 * 4 - 1.5 * 5) / 5)
    assert ratio.grad.tolist() == pytest.approx([-1 / 5, 0, -3 / 5, 0, 5 / 5])


def test_the_policy_moves_toward_the_action_that_pays(start):
    ppo = start(
        tiny_plan("Lever-v0", method="mlp", envs=8, epochs=4, hidden=(16,), learning_rate=0.01)
    )
    for _ in range(4):
        ppo.iterate()
    assert ppo.actor.decider()(np.linspace(-1, 1, 9)[:, None]).min() > 0.1


def test_training_lowers_the_snr_of_weights_that_are_over_the_limit(start):
    ppo = start(tiny_plan("Lever-v0", max_snr=2, envs=8, hidden=(16,), learning_rate=0.01))
    before = snr_loss(ppo.actor, 2).item()
    ppo.iterate()
    assert snr_loss(ppo.actor, 2).item() < 0.9 * before


def test_a_time_limit_bootstraps_from_the_true_last_observation():
    class TenTimesTheCount:
        def values(self, observations):
            return 10 * observations[:, 0]

    _, rollout = roll_out(GymTask("Counter-v0", 1, seed=0), Method(), ticks=6)
    assert rollout.observations.ravel().tolist() == [0, 1, 0, 1, 2, 0]
    assert rollout.rewards.ravel().tolist() == [1] * 6  # no step is spent on a reset
    assert rollout.terminated.ravel().tolist() == [0, 1, 0, 0, 0, 0]
    assert rollout.truncated.ravel().tolist() == [0, 0, 0, 0, 1, 0]
    _, next_values = rollout_values(rollout, TenTimesTheCount())
    assert next_values.ravel()[[0, 2, 3, 4, 5]].tolist() == [10, 10, 20, 30, 10]


def test_no_rig_transition_spans_a_reset(rig):
    plan = tiny_plan(rig, preset="paper")
    torch.manual_seed(0)
    short = rig.with_values({"cart.track_length_m": 0.12})
    _, rollout = roll_out(RigTask(short, plan.task, 64, seed=0), Method(name="mlp"), ticks=300)
    assert rollout.terminated.any()
    assert rollout.truncated.any()
    moved_m = rollout.final_observations[..., 0] - rollout.observations[..., 0]
    assert np.abs(moved_m).max() < 0.01
    restarted = rollout.observations[1:][rollout.terminated[:-1]]
    assert np.abs(restarted[:, 0]).max() <= 0.02


@pytest.mark.parametrize("name", METHODS)
def test_the_probability_ratio_is_one_before_the_first_gradient_step(rig, name):
    plan = tiny_plan(rig, **METHODS[name])
    actor, (taken, *_) = roll_out(make_task(plan), plan.method, ticks=8)
    log_probs = actor.head.log_prob(*actor(taken.inputs, taken.noise), taken.actions)
    torch.testing.assert_close(log_probs, taken.log_probs, atol=1e-4, rtol=0)


def test_fresh_noise_would_break_that_ratio(rig):
    plan = tiny_plan(rig)
    actor, (taken, *_) = roll_out(make_task(plan), plan.method, ticks=8)
    fresh = actor.draw_noise(len(taken.inputs), torch.Generator().manual_seed(1))
    log_probs = actor.head.log_prob(*actor(taken.inputs, fresh), taken.actions)
    assert (log_probs - taken.log_probs).abs().mean() > 0.1


def test_every_method_trains_differently(rig):
    outputs = set()
    for name, settings in METHODS.items():
        plan = tiny_plan(rig, max_snr=3, **settings)  # a limit that binds from the start
        assert plan.method.label == name
        with two_threads() as helper:
            ppo = FastPPO(make_task(plan), plan.method, plan.ppo, plan.seed, helper)
            ppo.iterate()
        outputs.add(tuple(torch.nn.utils.parameters_to_vector(ppo.actor.parameters()).tolist()))
    assert len(outputs) == len(METHODS)


@pytest.mark.parametrize("head", [GaussianHead(2, 0.1, 0.25), StateDependentHead(2, 8, 0.1, 0.25)])
def test_continuous_heads_sample_from_the_density_that_they_state(head):
    torch.manual_seed(0)
    output, features = torch.randn(2).expand(50_000, 2), torch.randn(8).expand(50_000, 8)
    actions = head.sample(output, features, head.draw_noise(1, 50_000, torch.Generator())[0])
    oracle = Normal(actions.mean(0), actions.std(0))
    difference = head.log_prob(output, features, actions) - oracle.log_prob(actions).sum(-1)
    assert difference.std() < 0.03
    assert head.entropy(output, features).item() == pytest.approx(
        oracle.entropy().sum().item(), abs=0.03
    )


def test_the_discrete_head_samples_from_the_density_that_it_states():
    head, logits = CategoricalHead(3), torch.tensor([0.0, 1.0, -1.0]).expand(50_000, 3)
    actions = head.sample(logits, logits, head.draw_noise(1, 50_000, torch.Generator())[0])
    oracle = Categorical(logits=logits)
    torch.testing.assert_close(actions.bincount() / 50_000, oracle.probs[0], atol=0.01, rtol=0)
    torch.testing.assert_close(head.log_prob(logits, logits, actions), oracle.log_prob(actions))
    torch.testing.assert_close(head.entropy(logits, logits), oracle.entropy().mean())


def test_the_normaliser_knows_everything_that_it_has_seen():
    rows, normaliser = torch.randn(900, 2) * 3 + torch.arange(900)[:, None] / 100, Normaliser(2)
    for batch in rows.split([100, 500, 300]):
        normaliser.update(batch)
    torch.testing.assert_close(normaliser.mean, rows.mean(0))
    torch.testing.assert_close(normaliser.deviation, rows.std(0, correction=0))


@pytest.mark.parametrize("name", ["snr-pun", "vib", "mlp+dropout"])
def test_sampling_is_fresh_once_or_not_at_all(rig, name):
    plan = tiny_plan(rig, **METHODS[name])
    torch.manual_seed(0)
    actor = Actor(make_task(plan).spaces, plan.method)
    same_rows = np.full((50, len(actor.spaces.inputs)), 0.01, np.float32)
    for sampling, varies_by_row, varies_by_step in [
        ("mean", False, False),
        ("once", True, False),
        ("fresh", True, True),
    ]:
        decide = actor.decider(sampling)
        first, second = decide(same_rows), decide(same_rows)
        assert (np.ptp(first) > 1e-6) == varies_by_row
        assert (np.abs(first - second).max() > 0) == varies_by_step
