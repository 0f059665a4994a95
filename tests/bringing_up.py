"""`swingup auto` on virtual rigs, in lock step on MuJoCo, told only the length of their travel."""

import json
import sys
import tempfile
from pathlib import Path

from calibration.readers.layout import Given
from firmware_bridge.transport.interrupts import Terminated
from firmware_bridge.virtual import VirtualRig
from sim import SwingupError
from swingup.bring_up import BringUp
from swingup.learner import Learner

HARM_M_S = 0.25  # homing touches the stops at 0.12 m/s


def bring_up(rig, faults, seed, learner):
    row = {"seed": seed, "motor": rig.motor.kind, "sensor": rig.sensors.angle_kind}
    row |= {"track_m": round(rig.cart.track_length_m, 2), "pole_m": round(rig.pole.length_m, 2)}
    with (
        tempfile.TemporaryDirectory() as folder,
        VirtualRig(rig, "mujoco", seed=seed, faults=faults, lock_step=True) as virtual,
    ):
        try:
            job = BringUp(Path(folder), Given(None, rig.cart.track_length_m, None), kind=rig.kind)
            values, _ = job.run(virtual, learner)
            row |= {"successes": values["successes"], "policy": Path(values["policy"]).name}
        except Terminated:
            raise
        except SwingupError as error:
            row |= {"successes": 0, "error": str(error)}
        row["recordings"] = len(list(Path(folder).glob("recordings/*.csv")))
        virtual.clock.sleep(5.0)
        truth = virtual.truth()
    row["contacts"] = len(truth.stop_contacts)
    row["hit_m_s"] = round(max((speed for _, speed in truth.stop_contacts), default=0.0), 2)
    row["harmed"] = row["hit_m_s"] > HARM_M_S or abs(truth.command) > 1
    print(json.dumps(row), flush=True)
    return row


def bring_up_all(draw, seeds):
    """`draw` gives a seed's rig and its faults."""
    with Learner(warm_up=False) as learner:
        return [bring_up(*draw(seed), seed, learner) for seed in seeds]


def seeds_asked_for():
    """From the command line's FIRST [COUNT]."""
    first, count = [*map(int, sys.argv[1:]), 1][:2]
    return range(first, first + count)
