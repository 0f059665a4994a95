"""`python -m training.study`: run one of the papers' experiments, here or on a Dask cluster."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import tyro

from sim.cli import print_result, run_command
from sim.errors import InputError, SafetyStop, require_extra
from sim.files import prepare_output
from sim.rig import default_rig, load_rig
from training.train import TRAINING_MODULES


@dataclass(frozen=True)
class Options:
    """Run a study. Finished runs are stored, so the same command resumes a killed study."""

    name: tyro.conf.Positional[Literal["transfer"]]
    """transfer: which training methods survive a change of rig."""
    quick: bool = False
    """Run the whole path at a size that proves nothing else."""
    scheduler: str | None = None
    """The address of a Dask scheduler. Default: worker processes on this machine."""
    workers: int | None = None
    """How many local workers. Default: one per core."""
    out: Path | None = None
    """The folder for the table, figure and runs. Default: studies/NAME."""
    rig: Path | None = None
    """The rig to train for. Default: the shipped rig."""
    seeds: int | None = None
    """Training seeds per method. Default: 5."""
    steps: int | None = None
    """Each run's training budget. Default: 1,500,000."""
    json: bool = False
    """Print the result as one JSON object."""


def main(options: Options) -> None:
    require_extra("studies", *TRAINING_MODULES, "distributed", "pandas", "mujoco", "pybullet")
    for flag in ("workers", "seeds", "steps"):
        if getattr(options, flag) is not None and getattr(options, flag) < 1:
            raise InputError(f"--{flag} must be at least 1.")
    rig = load_rig(options.rig) if options.rig else default_rig()
    out = options.out or Path("studies", options.name)
    prepare_output(out / "table.csv")
    import pandas as pd

    from training.studies import transfer
    from training.studies.runner import Runner, dask_client

    size = transfer.QUICK if options.quick else transfer.Size()
    size = replace(size, seeds=options.seeds or size.seeds, steps=options.steps or size.steps)
    with dask_client(options.scheduler, options.workers) as client:
        runner = Runner(client, out / "runs")
        rows = transfer.run(runner, rig, size, out)
    if rows:
        table = pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format, na_rep="-")
        text = f"{table}\n\nAll trials were virtual. The table, trials and figure are in {out}."
        print_result({"rows": rows, "failed": runner.failures}, text, options.json)
    if runner.failures:
        raise SafetyStop(
            f"{len(runner.failures)} runs failed, as listed above, and are left out. "
            "The same command tries them again."
        )


if __name__ == "__main__":
    run_command("training.study", Options, main)
