"""The invariance paper's tasks and agents, against hand arithmetic and Gymnasium."""

import math

import gymnasium
import numpy as np
import pytest
import torch

pytest.importorskip("Box2D", reason="Box2D is not installed, as where it has no wheel")

from controller.policies.onnx_file import PolicyInfo, open_session
from sim import InputError
from training.ppo.plan_runner import two_threads
from training.studies.invariance.agents.dqn import DQN, DQNSettings
from training.studies.invariance.agents.dqn_memory import Replay, Transitions
from training.studies.invariance.agents.driver import (
    Driver,
    Recipe,
    export_driver,
    racing_network,
)
from training.studies.invariance.agents.relu_networks import ATARI_LAYERS, Convolutions
from training.studies.invariance.worlds import balancing, circuit
from training.studies.invariance.worlds import three_by_three as gridworld
from training.studies.invariance.worlds.balancing import ColourWorld, DynamicsWorld
from training.studies.invariance.worlds.render import POLE_COLOUR, render

RIGHT, UP = (1.0, 0.0), (0.0, 1.0)
ALONG_THE_BOTTOM = np.array([RIGHT, RIGHT, UP] * 3)
TINY = Convolutions(((8, 4, 2),), 16)


@pytest.fixture(autouse=True)
def one_thread():
    with two_threads():
        yield


def test_gridworld_returns_match_hand_arithmetic():
    through_fire = ALONG_THE_BOTTOM.copy()
    through_fire[1] = UP
    assert gridworld.exact_return(ALONG_THE_BOTTOM) == 1
    assert gridworld.exact_return(through_fire) == 0
    assert gridworld.exact_return((ALONG_THE_BOTTOM + through_fire) / 2) == 0.5
    assert gridworld.exact_return(np.array([RIGHT] * 9)) == -8  # two moves, and eight into the wall
    assert gridworld.greedy_path(through_fire) == [0, 1, 4, 5, 8]


def test_the_bound_matches_hand_arithmetic_and_holds_for_random_policies():
    other = ALONG_THE_BOTTOM.copy()
    other[1], other[8] = (0.75, 0.25), RIGHT  # nobody acts at the goal
    lipschitz = gridworld.lipschitz_constant(np.array([ALONG_THE_BOTTOM, other]))
    assert lipschitz == 0.025
    assert gridworld.return_bound(lipschitz) == pytest.approx(2 * (0.25 + 0.5 + 0.75 + 7))
    rng = np.random.default_rng(0)
    for spread in np.geomspace(1e-3, 1, 50):
        ups = (rng.random(9) + spread * rng.standard_normal((2, 9))).clip(0, 1)
        policies = np.stack([1 - ups, ups], axis=-1)
        gap = np.ptp([gridworld.exact_return(policy) for policy in policies])
        assert gap <= gridworld.return_bound(gridworld.lipschitz_constant(policies))


def test_regularised_reinforce_solves_a_domain_that_it_never_acted_in():
    policies = gridworld.reinforce("regularised", 1.0, 4000, seed=100)
    assert min(map(gridworld.exact_return, policies)) > 0.8


@pytest.mark.parametrize(("length_m", "gravity"), DynamicsWorld.DOMAINS)
def test_balancing_matches_gymnasium(length_m, gravity):
    peer = gymnasium.make("CartPole-v1").unwrapped
    peer.length, peer.gravity, peer.polemass_length = length_m, gravity, peer.masspole * length_m
    peer.reset(seed=0)
    stacks, failed, rng = np.array([[peer.state]]), False, np.random.default_rng(0)
    while not failed:
        actions = rng.integers(2, size=1)
        stacks, (failed,) = balancing.advance(stacks, actions, np.array([[length_m, gravity]]))
        assert failed == peer.step(actions[0])[2]
        assert stacks[0, 0] == pytest.approx(peer.state)


def test_colour_spaces_are_the_papers():
    rng = np.random.default_rng(0)
    small, big, split = (ColourWorld(s, 8, TINY).draw(2000, rng) for s in ("small", "big", "split"))
    assert small.min(axis=0) == pytest.approx([0.5] * 3, abs=0.01)
    assert big.min(axis=0) == pytest.approx([0, 0.5, 0], abs=0.01)
    dark, light = (split <= 0.2).all(axis=1), (split >= 0.8).all(axis=1)
    assert (dark ^ light).all()
    assert dark.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("x_m", "lean_rad"), [(0.0, 0.0), (2.4, 0.2), (-0.03, -0.004)])
def test_a_frame_shows_the_pole_where_it_is_to_a_fraction_of_a_pixel(x_m, lean_rad):
    states = np.array([[[0.0, 0, 0, 0], [x_m, 0, lean_rad, 0]]])
    image = render(states, np.array([[0.0, 0.0, 1.0]]), 84)[0]
    assert image[0, 0].tolist() == [0, 0, 1, 0, 0, 1]
    cover, per_m = image[..., 3] / POLE_COLOUR[0], 84 / 1.4  # only the pole has any red
    assert cover.sum() == pytest.approx(0.1 * per_m**2, rel=0.01)
    centre = np.average(np.arange(84) + 0.5, weights=cover.sum(axis=0))
    assert centre == pytest.approx(42 + per_m * (x_m / 6 + math.sin(lean_rad) / 2), abs=0.02)


def test_a_sampled_transition_stays_in_its_episode_and_in_the_memory():
    replay = Replay(DynamicsWorld(), 6, envs=1)
    for tick in range(9):  # an episode fails at tick 4, and the next runs into the time limit at 6
        replay.add(stack=tick, reached=tick + 0.5, failed=tick == 4, ended=tick in (4, 6))
    batch = replay.sample(200, 3, np.random.default_rng(0))
    columns = batch.stacks[:, 0, 0], batch.ticks, batch.reached[:, 0, 0], batch.failed
    assert set(zip(*(column.tolist() for column in columns), strict=True)) == {
        (3, 2, 4.5, True),
        (4, 1, 4.5, True),
        (5, 2, 6.5, False),
        (6, 1, 6.5, False),
        (7, 2, 8.5, False),
        (8, 1, 8.5, False),
    }


def test_a_buffer_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match="Lower --buffer"):
        Replay(DynamicsWorld(), 10**12, envs=1)


def test_dqns_target_matches_hand_arithmetic():
    dqn = DQN(DynamicsWorld(), "normal", 0.0, DQNSettings(discount=0.5), seed=0)
    for network in (dqn.network, dqn._target):
        network.head.weight.data[:], network.head.bias.data[:] = 0, torch.tensor([4.0, 8.0])
    stacks, both = np.zeros((2, 1, 4)), np.array([0, 1])
    batch = Transitions(stacks, DynamicsWorld.DOMAINS, both, 2 - both, stacks, both == 1)
    assert dqn.loss(batch).item() == ((4 - (1 + 0.5 + 0.25 * 8)) ** 2 + (8 - 1) ** 2) / 2


@pytest.mark.parametrize(("agent", "layer"), [("regularised", 1), ("output-regularised", 0)])
def test_each_penalty_brings_its_own_layer_together(agent, layer):
    world = DynamicsWorld()
    observations = world.observe(np.zeros((2, 1, 4)), world.DOMAINS)

    def distance(agent):
        dqn = DQN(world, agent, 10.0, DQNSettings(steps=200, learning_rate=1e-3), seed=0)
        dqn.train()
        return torch.dist(*dqn.network(observations)[layer]).item()

    assert distance(agent) < 0.5 * distance("normal")


def test_a_pixel_policy_exports_to_onnx():
    world, rng = ColourWorld("big", 84, Convolutions(ATARI_LAYERS, 256)), np.random.default_rng(0)
    network = DQN(world, "normal", 0.0, DQNSettings(), seed=0).network
    pixels = world.observe(4 * balancing.start(world, 16, rng), world.draw(16, rng))
    network.head.bias.data -= network(pixels)[0].mean(0).detach()  # so that both actions occur
    session = open_session(network.export_greedy(PolicyInfo("task", (), (), "dqn", 0)))
    (actions,) = session.run(None, {"observation": pixels.numpy()})
    assert actions.tolist() == network(pixels)[0].argmax(-1).tolist()
    assert set(actions) == {0, 1}


def test_the_faster_track_gives_gymnasiums_rewards_and_all_but_its_pictures():
    action, colour = np.array([0.1, 0.2, -1], np.float32), np.array([9, 8, 7], np.uint8)
    episode = circuit.drive(lambda _: action, colour, seed=3, decisions=16)  # past the first zoom
    peer = gymnasium.make(circuit.ENV_ID)
    peer.reset(seed=3)
    frames, rewards, *_ = zip(
        *(peer.step(np.float32([0.1, 0.35, 0])) for _ in range(80)), strict=True
    )
    assert episode.rewards == pytest.approx(np.reshape(rewards, (16, 5)).sum(axis=1))
    # The score that the picture shows is a frame newer in ours.
    off = np.abs(episode.frames[2:].astype(int) - np.array(frames[4::5]))
    assert off[:, 84:, 12:].max() == 0
    assert off[:, :84].mean() < 0.1
    assert off[:, :84].max() < 20

    seen = (255 * circuit.observe(episode.frames[None, -2:], colour[None])[0, 3:]).round()
    seen, frame = seen.permute(1, 2, 0).numpy(), episode.frames[-1]
    painted = (seen == colour).all(-1)
    assert painted.mean() > 0.3
    assert np.abs(frame[painted] - np.array([102, 204, 102])).max() <= 2
    assert np.array_equal(seen[~painted], frame[~painted])


def test_a_car_that_stands_still_gives_up():
    parked, colour = np.array([0, -1, 1], np.float32), np.zeros(3, np.uint8)
    episode = circuit.drive(lambda _: parked, colour, seed=3, decisions=20, patience=3)
    assert episode.terminated
    assert episode.rewards[0] > 0  # for the road under it
    assert episode.rewards[1:] == pytest.approx([-0.5] * 3)


def test_a_driver_exports_to_onnx():
    network, pixels = racing_network().cpu(), torch.rand(4, 6, 96, 96)
    (controls,) = open_session(export_driver(network, "ppo", 0)).run(
        None, {"observation": pixels.numpy()}
    )
    steering, gas, brake, _ = network(pixels)[0].detach().numpy().T
    expected = [steering.clip(-1, 1), (0.25 + gas / 2).clip(0, 1), brake.clip(0, 1)]
    assert np.abs(controls.T - expected).max() < 1e-5


def test_the_driver_moves_toward_the_action_that_pays(monkeypatch):
    def drive(decide, colour, seed, decisions, patience):
        frames = np.zeros((decisions + 2, 96, 96, 3), np.uint8)
        observation = circuit.observe(frames[None, :2], colour[None])
        actions = np.array([decide(observation) for _ in range(decisions)])
        return circuit.Episode(frames, colour, actions, 100 * (actions[:, 0] - actions[:, 1]), True)

    monkeypatch.setattr(circuit, "drive", drive)
    driver = Driver(Recipe(), seed=0, decisions=2)
    driver.train(80)
    steering, gas, *_ = driver.network(torch.zeros(1, 6, 96, 96))[0][0].tolist()
    assert steering > 0.02 > -0.02 > gas
