"""Random rigs, and synthetic logs of them, for the tests and benchmarks of calibration."""

import math

import numpy as np

from sim import Rig


def random_rig(seed, pole_length_m=None):
    """A rig of the kit's kind, with every parameter drawn. Odd seeds reverse the angle."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(math.exp(rng.uniform(math.log(low), math.log(high))))

    length_m, pole_kg, mass_kg = between(0.1, 1.0), between(0.04, 0.2), between(0.8, 3.0)
    length_m = pole_length_m or length_m
    inertia_kg_m2 = pole_kg * length_m**2 / 3
    damping_n_s_m, dry_n = mass_kg * between(6, 30), mass_kg * between(0.3, 1.2)
    track_m = rng.uniform(0.35, 0.6)
    return Rig.model_validate(
        {
            "cart": {
                "moving_mass_kg": mass_kg,
                "track_length_m": track_m,
                "viscous_friction_n_s_m": damping_n_s_m * rng.uniform(0.02, 0.15),
                "dry_friction_forward_n": dry_n * rng.uniform(0.8, 1.2),
                "dry_friction_backward_n": dry_n * rng.uniform(0.8, 1.2),
            },
            "pole": {
                "mass_kg": pole_kg,
                "length_m": length_m,
                "viscous_friction_n_m_s": inertia_kg_m2 * between(0.02, 0.15),
                "dry_friction_n_m": inertia_kg_m2 * between(0.02, 0.15),
            },
            "motor": {
                "force_n": damping_n_s_m * between(0.7, 1.8),
                "damping_n_s_m": damping_n_s_m,
                "dead_band": rng.uniform(0.0, 0.06),
                "delay_s": rng.uniform(0.002, 0.02),
            },
            "sensors": {
                "angle_counts_per_turn": rng.uniform(4096, 4350),
                "hanging_count": rng.uniform(900, 1250),
                "angle_direction": -1 if seed % 2 else 1,
                "angle_noise_rad": between(0.001, 0.004),
                "position_counts_per_m": rng.uniform(3000, 3900) / track_m,
                "position_direction": -1 if seed % 4 > 1 else 1,
            },
        }
    )
