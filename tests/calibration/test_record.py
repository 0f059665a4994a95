"""The routine on virtual rigs in lock step, and the recording that it leaves."""

import pandas as pd
import pytest
from random_rigs import assert_recovers, random_rig, record_virtual

from calibration import Layout, fit_rig
from calibration.readers import read_logs
from calibration.recorder import MAX_RIG_TIME_S
from sim import InputError, SafetyStop

HARSH = {
    "strong and light": {"motor.force_n": 90, "cart.moving_mass_kg": 0.6, "motor.delay_s": 0.02},
    "hardly brakes": {
        "motor.force_n": 12,
        "motor.damping_n_s_m": 1.5,
        "cart.viscous_friction_n_s_m": 0.5,
    },
    "heavy long pole": {"pole.mass_kg": 0.4, "pole.length_m": 1.0, "cart.moving_mass_kg": 1.0},
    "short track": {"cart.track_length_m": 0.2, "pole.length_m": 0.1, "board": "zynq"},
}


def test_record_then_fit_recovers_a_mujoco_rig_over_a_noisy_wire(tmp_path):
    rig = random_rig(503)
    path, seconds, hits = record_virtual(rig, tmp_path, faults=["damage=0.005"])
    assert seconds <= MAX_RIG_TIME_S
    assert not hits
    result = fit_rig(path, pole_mass_kg=rig.pole.mass_kg)
    assert_recovers(result, rig)
    assert result.warnings == []
    assert "Recorded on a virtual rig, not a physical one." in result.rig.notes
    for name in result.rig.uncertainty.parameters:
        if "pole." not in name:
            assert result.rig.value(name) == pytest.approx(rig.value(name), rel=0.05), name
    for name in "sensors.angle_direction", "sensors.position_direction":
        assert result.rig.value(name) == rig.value(name)
    assert result.rig.cart.track_length_m == pytest.approx(rig.cart.track_length_m, rel=0.01)
    assert result.noise["angle_noise_rad"] == pytest.approx(rig.sensors.angle_noise_rad, rel=0.2)


@pytest.mark.parametrize("name", HARSH)
def test_it_strikes_no_stop_after_homing(rig, tmp_path, name):
    path, seconds, hits = record_virtual(rig.with_values(HARSH[name]), tmp_path, "analytic")
    assert not hits
    assert seconds <= MAX_RIG_TIME_S
    assert pd.read_csv(path)["command"].abs().max() <= 0.65 * 10000


def test_a_fault_keeps_what_was_recorded(rig, tmp_path):
    with pytest.raises(SafetyStop, match="stalled"):
        record_virtual(rig, tmp_path, "analytic", faults=["jam@17"])
    (log,), _ = read_logs([tmp_path], Layout())
    assert 3 < log.duration_s < 17


def test_a_recording_is_never_replaced(rig, tmp_path):
    (path := tmp_path / "old.csv").write_text("kept")
    with pytest.raises(InputError, match="never replaced"):
        record_virtual(rig, path, "analytic")
    assert path.read_text() == "kept"


def test_a_version_1_recording_opens(fixtures):
    (log,), _ = read_logs([fixtures / "recording-v1.csv"], Layout())
    assert (log.kind, log.virtual, log.board.name) == ("swingup", True, "stm32")
    assert (len(log.time_s), log.track_length_m) == (300, 0.4)
    assert log.period_s == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace("\n1,", "\n2,"), "format version 2"),
        (lambda text: text[:-3], "cut off"),
        (lambda text: text[:-30], "cut off"),
        (lambda text: text[: text.rindex("\n", 0, -1)], "last 1 rows are missing"),
        (lambda text: text.replace("angle_count", "angle"), "lacks the column angle_count"),
    ],
)
def test_a_newer_or_damaged_recording_is_refused(fixtures, tmp_path, damage, cause):
    (tmp_path / "log.csv").write_text(damage((fixtures / "recording-v1.csv").read_text()))
    with pytest.raises(InputError, match=cause):
        read_logs([tmp_path / "log.csv"], Layout())
