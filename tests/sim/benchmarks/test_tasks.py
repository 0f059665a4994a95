import math
import os

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv
from gymnasium.utils.env_checker import check_env

from sim.benchmarks import ENV_IDS, benchmark
from training.studies.snr_pun.parameter_grid import grid_values
from training.tasks.benchmark_task import play


def make(task, **parameters):
    return gymnasium.make(f"sim.envs:{ENV_IDS[task]}", **parameters)


def wander(task, steps=20, **parameters):
    env = make(task, **parameters)
    env.reset(seed=0), env.action_space.seed(0)
    return [env.step(env.action_space.sample())[0] for _ in range(steps)][-1]


@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("task", ENV_IDS)
def test_each_passes_gymnasiums_checks_and_lasts_1000_steps(task):
    env = make(task)
    check_env(env.unwrapped, skip_close_check=True)
    assert env.spec.max_episode_steps == 1000


@pytest.mark.parametrize("task", ENV_IDS)
def test_every_parameter_changes_the_motion_and_bad_ones_are_refused(task):
    nominal = wander(task, 40)
    for parameter in benchmark(task).PARAMETERS:
        np.testing.assert_array_equal(
            wander(task, 40, **{parameter.name: parameter.nominal}), nominal
        )
        changed = wander(task, 40, **{parameter.name: 0.5 * parameter.nominal})
        assert np.abs(changed - nominal).max() > 1e-3
        with pytest.raises(ValueError, match="positive"):
            make(task, **{parameter.name: 0})
    with pytest.raises(TypeError, match="no gravity"):
        make(task, gravity=1)


@pytest.mark.parametrize("task", ENV_IDS)
def test_the_grids_corners_give_scores_in_range(task):
    kind, rng = benchmark(task), np.random.default_rng(0)

    def flail(observations):
        if kind.DISCRETE:
            return rng.integers(3, size=len(observations))
        return rng.uniform(kind.LOW, kind.HIGH, (len(observations), len(kind.LOW)))

    scores = play(kind(grid_values(kind.PARAMETERS, 2)), flail, rng)
    assert ((scores >= 0) & (scores <= 1000)).all()


@pytest.mark.parametrize(("length", "mass", "force"), [(0.6, 0.5, 10.0), (0.3, 1.2, 20.0)])
def test_cartpole_solves_the_equations_of_a_rod_on_a_cart(length, mass, force):
    env = make("cartpole", pole_length_m=length, pole_mass_kg=mass, force_n=force).unwrapped
    env.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-1.5, 1.5, 150):
        x, velocity, angle, spin = state = env.simulation.states[0].copy()
        coupling, sin = -mass * length / 2 * math.cos(angle), math.sin(angle)
        push = force * np.clip(action, -1, 1) - 0.1 * velocity - mass * length / 2 * spin**2 * sin
        linear, angular = np.linalg.solve(
            [[0.5 + mass, coupling], [coupling, mass * length**2 / 3]],
            [push, mass * 9.82 * length / 2 * sin],
        )
        x, velocity, angle, spin = state + 0.01 * np.array([velocity, linear, spin, angular])
        seen, reward, _, _, _ = env.step([action])
        assert seen == pytest.approx(
            [x, velocity, math.cos(angle), math.sin(angle), spin], abs=1e-5
        )
        assert reward == pytest.approx(
            (1 + math.cos(angle)) / 2 * math.cos(x * math.pi / 4.8), abs=1e-6
        )


def test_cartpole_ends_past_the_track_and_never_resets_itself():
    env = make("cartpole")
    env.reset(seed=0)
    positions = [0.0]
    while positions[-1] <= 2.4:
        seen, _, terminated, _, _ = env.step(np.ones(1, np.float32))
        positions.append(seen[0])
        assert terminated == (seen[0] > 2.4)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.ones(1, np.float32))


@pytest.mark.parametrize(("length", "mass", "torque"), [(1.0, 1.0, 1.0), (0.7, 2.0, 1.5)])
def test_acrobot_follows_gymnasiums_to_the_goal(length, mass, torque):
    reference = AcrobotEnv()
    reference.LINK_LENGTH_1, reference.LINK_MOI = length, mass * length**2
    reference.LINK_COM_POS_1 = reference.LINK_COM_POS_2 = length / 2
    reference.LINK_MASS_1 = reference.LINK_MASS_2 = mass
    reference.AVAIL_TORQUE = [-torque, 0.0, torque]
    ours = make("acrobot", link_length_m=length, link_mass_kg=mass, torque_n_m=torque).unwrapped
    seen, _ = ours.reset(seed=0)
    rewards = []
    while len(rewards) < 500 and 0.0 not in rewards:
        reference.state = ours.simulation.states[0].copy()  # chaos would magnify rounding
        action = 2 if seen[5] > 0 else 0  # pumps energy
        (seen, *outcome), (expected, *expected_outcome) = ours.step(action), reference.step(action)
        assert seen == pytest.approx(expected, abs=1e-4)
        assert outcome == expected_outcome
        rewards.append(outcome[0])
    assert outcome[1]
    assert ours.simulation.scores(sum(rewards), True) == 1000 - len(rewards)


@pytest.mark.parametrize("task", ["walker", "quadruped"])
def test_locomotion_follows_dm_control(task):
    os.environ.setdefault("MUJOCO_GL", "disable")
    from dm_control import suite

    ours, reference = make(task).unwrapped, suite.load(task, "walk")
    ours.reset(seed=1), ours.action_space.seed(0), reference.reset()
    with reference.physics.reset_context():
        reference.physics.data.qpos[:] = ours.simulation.batch.qpos[0]
    assert task == "walker" or reference.physics.data.ncon == 0
    for _ in range(40):
        action = ours.action_space.sample()
        (seen, reward, *_), expected = ours.step(action), reference.step(action)
        assert seen == pytest.approx(np.hstack(list(expected.observation.values())), abs=1e-4)
        assert reward == pytest.approx(expected.reward, abs=1e-6)


@pytest.mark.needs("dm_control")
def test_a_longer_limb_weighs_more_and_moves_what_hangs_from_it():
    (walker,) = make("walker", thigh_length_m=0.5).unwrapped.simulation.models
    capsule_m3 = math.pi * 0.05**2 * (2 * 0.5 + 4 / 3 * 0.05)
    assert walker.body("left_thigh").mass == pytest.approx(1000 * capsule_m3)
    assert walker.body("left_leg").pos == pytest.approx([0, 0, -1.25])
    (quadruped,) = make("quadruped", shin_length_m=1.0).unwrapped.simulation.models
    capsule_m3 = math.pi * 0.065**2 * (math.sqrt(2) + 4 / 3 * 0.065)
    assert quadruped.body("knee_back_left").mass == pytest.approx(500 * capsule_m3)
    assert quadruped.body("ankle_back_left").pos == pytest.approx([1, 0, -1])


@pytest.mark.needs("dm_control")
def test_a_quadruped_that_does_nothing_scores_500():
    kind = benchmark("quadruped")
    values, rng = kind.nominal_values(2), np.random.default_rng(0)
    assert play(kind(values), lambda _: kind.idle_actions(2), rng) == pytest.approx(500, abs=5)
