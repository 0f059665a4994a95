import pytest

from sim import InputError, load_rig, save_rig
from sim.rigs.file import parse_rig

V1_NOTE = (
    "Without --pole-mass, masses and forces are only known up to scale: the commanded force is "
    "taken as true newtons."
)


def reloaded(rig, values, tmp_path):
    save_rig(rig.with_values(values), tmp_path / "rig.toml")
    return load_rig(tmp_path / "rig.toml")


@pytest.mark.parametrize("notes", [[], [V1_NOTE]])
def test_a_pole_in_grams_is_refused(rig, tmp_path, notes):
    with pytest.raises(InputError, match=r"pole.mass_kg = 70.*write 0.07"):
        reloaded(rig, {"pole.mass_kg": 70, "notes": notes}, tmp_path)


def test_a_rig_inside_a_stored_file_is_not_judged(rig):
    assert parse_rig(rig.with_values({"pole.mass_kg": 70}).to_toml()).pole.mass_kg == 70


def test_a_fit_of_any_scale_loads_in_silence(rig, tmp_path, capsys):
    scaled = [name for name in rig.uncertainty.parameters if "_n" in name or "_kg" in name]
    values = {name: 400 * rig.value(name) for name in [*scaled, "pole.mass_kg"]}
    assert reloaded(rig, values | {"notes": [V1_NOTE]}, tmp_path).pole.mass_kg > 30
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "value", "unit"),
    [
        ("pole.mass_kg", 9, "not grams"),
        ("cart.moving_mass_kg", 800, "not grams"),
        ("cart.track_length_m", 15.6, "metres"),
        ("pole.inertia_kg_m2", 11.1, "kg·m²"),
        ("pole.dry_friction_n_m", 0.5, "not N·mm"),
        ("pole.viscous_friction_n_m_s", 0.14, "not mN"),
        ("motor.force_n", 42000, "newtons"),
        ("cart.dry_friction_forward_n", 1500, "newtons"),
        ("sensors.position_counts_per_m", 117, "per metre"),
    ],
)
def test_an_unlikely_value_is_questioned(rig, tmp_path, capsys, name, value, unit):
    assert reloaded(rig, {name: value}, tmp_path).value(name) == value
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line
    assert unit in line


@pytest.mark.parametrize(
    ("name", "value", "unit"),
    [
        ("motor.delay_s", 8, "not milliseconds"),
        ("pole.length_m", 39, "not centimetres"),
        ("motor.max_duty", 65, "not percent"),
    ],
)
def test_an_impossible_value_is_told_its_unit(rig, name, value, unit):
    with pytest.raises(InputError, match=unit):
        rig.with_values({name: value})
