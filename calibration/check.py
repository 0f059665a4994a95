"""`python -m calibration.check`: score a rig on recordings that it was not fitted to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from calibration.api import check_rig
from calibration.layout import Layout
from sim.cli import print_result, run_command, say
from sim.rig import load_rig

if TYPE_CHECKING:
    from calibration.checking import CheckResult

_USUAL_RIG = Path("rig.toml")


@dataclass(frozen=True)
class Options:
    """Say how well a rig predicts recordings, and whether the machine has drifted from it."""

    recordings: tyro.conf.Positional[tuple[Path, ...]]
    """CSV files, trial logs, and folders of them."""
    rig: Path | None = None
    """The rig to check. Default: rig.toml or, without one, the rig inside a trial log."""
    json: bool = False
    """Print the result as one JSON object."""
    layout: tyro.conf.OmitArgPrefixes[Layout] = field(default_factory=Layout)


def main(options: Options) -> None:
    path = options.rig or (_USUAL_RIG if _USUAL_RIG.exists() else None)
    rig = load_rig(path) if path else None
    say(f"Checking {path or 'the rig of the latest trial'} ...")
    result = check_rig(options.recordings, rig, layout=options.layout)
    print_result(result.summary(), _text(result), options.json)


def _text(result: "CheckResult") -> str:
    lines = [
        *(f"left out: {line}" for line in result.left_out),
        f"Median error after 0.5 s, over {result.windows} windows: "
        f"{result.median_angle_error_deg:.2f}° and {result.median_position_error_mm:.2f} mm.",
    ]
    if result.drifted is None:
        return "\n".join([*lines, "These recordings cannot show whether the rig has drifted."])
    lines += ["", f"{'':31}{'in the file':>12}{'recorded':>12}"]
    lines += [
        f"{change.name:31}{change.in_file:12.5g}{change.now:12.5g}{'  drifted' * change.drifted}"
        for change in result.changes
    ]
    verdict = "The rig still matches its file."
    if result.drifted:
        verdict = "The rig has drifted from its file. Refit with `python -m calibration.fit`."
    return "\n".join([*lines, verdict])


if __name__ == "__main__":
    run_command("calibration.check", Options, main)
