"""The checks before arming, and the way back to a trial's start."""

import math

import numpy as np
import pytest
from rigging import Scripted, driving, with_pole

from controller.bench import Bench
from controller.journal import Journal
from sim import SafetyStop
from sim.observation import wrap_angle


def bench_for(drive, rig):
    return Bench(drive, [rig], Journal(), lambda _: None)


def flipped(rig, *names):
    return rig.with_values({f"sensors.{name}": -rig.value(f"sensors.{name}") for name in names})


def lift(virtual, angle_deg):
    """Let the pole go from `angle_deg` above hanging, as a hand would."""
    plant = virtual._terminal.board.plant
    plant.state = (plant.state[0], 0.0, math.pi + math.radians(angle_deg), 0.0)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["angle_direction"], "the angle's direction"),
        (["position_direction"], "the encoder's direction"),
        (["angle_direction", "position_direction"], "the motor's direction"),
    ],
)
@pytest.mark.parametrize("length_m", [0.1, 1.0])
def test_wrong_directions_are_refused_after_small_slow_moves(rig, names, cause, length_m):
    rig = with_pole(rig, length_m)
    with driving(flipped(rig, *names)) as (virtual, drive):
        start_m = virtual.truth().state[0]
        with pytest.raises(SafetyStop, match=cause):
            bench_for(drive, rig)
        truth = virtual.truth()
    assert truth.stop_contacts == []
    assert abs(truth.state[0] - start_m) < 0.04
    assert max(abs(counts) for _, counts in truth.commands) < 0.3 * 7200


@pytest.mark.parametrize("amplitude_deg", [45, 100, 170])
def test_directions_are_found_while_the_pole_swings_widely(rig, amplitude_deg):
    with driving(rig) as (virtual, drive):
        lift(virtual, amplitude_deg)
        with pytest.raises(SafetyStop, match="the angle's direction"):
            bench_for(drive, flipped(rig, "angle_direction"))
        lift(virtual, amplitude_deg)
        rest = bench_for(drive, rig).rest
    assert rest.hanging_count == pytest.approx(rig.sensors.hanging_count, abs=3)


def test_a_dead_angle_sensor_is_refused(rig):
    with driving(rig, "frozen-angle@0.5") as (_, drive), pytest.raises(SafetyStop, match="cable"):
        bench_for(drive, rig)


def test_another_track_is_refused(rig):
    shorter = rig.with_values({"cart.track_length_m": 0.25})
    with driving(shorter) as (_, drive), pytest.raises(SafetyStop, match=r"0\.250 m long"):
        bench_for(drive, rig)


@pytest.mark.parametrize(
    ("length_m", "friction", "force"), [(0.1, 1, 1), (0.4, 2, 0.77), (0.4, 0.4, 1.3), (1.0, 1, 1)]
)
def test_an_upright_pole_is_damped_to_a_trials_start_within_15_s(rig, length_m, friction, force):
    rig = with_pole(rig, length_m)
    true = rig.with_values(
        {
            "sensors.hanging_count": 950.0,
            "cart.dry_friction_forward_n": friction * rig.cart.dry_friction_forward_n,
            "cart.dry_friction_backward_n": friction * rig.cart.dry_friction_backward_n,
            "motor.force_n": force * rig.motor.force_n,
        }
    )
    with driving(true) as (virtual, drive):
        bench = bench_for(drive, rig)
        lift(virtual, 180)  # the pivot's friction holds it there
        start_s = virtual.time_s
        bench.halt()
        bench.prepare()
        assert virtual.time_s - start_s < 15
        assert bench.rest.hanging_count == pytest.approx(950, abs=3)
        for _ in range(round(100 * rig.small_swing_period_s)):
            virtual.clock.sleep(0.01)
            x, _, angle, _ = virtual.truth().state
            assert abs(x) < 0.02
            assert abs(wrap_angle(angle - math.pi)) < math.radians(3)
        assert len(virtual.truth().stop_contacts) == 2  # both from homing


@pytest.mark.parametrize("track_share", [1.0, 0.85])
@pytest.mark.parametrize("duty", [1.0, -0.3])
def test_a_policy_that_runs_for_the_end_is_braked_short_of_it(rig, duty, track_share):
    true = rig.with_values({"cart.track_length_m": track_share * rig.cart.track_length_m})
    with driving(true) as (virtual, drive):
        bench = bench_for(drive, rig)
        trial = bench.start_trial(rig, 0)
        trial.run(Scripted(rig, lambda *_: duty))
        bench.halt()
        assert trial.at_track_end
        assert np.sign(duty) * virtual.truth().state[0] > 0.3 * true.cart.track_length_m
        bench.prepare()
        assert len(virtual.truth().stop_contacts) == 2
