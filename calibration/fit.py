"""`python -m calibration.fit`: fit a rig to recordings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from calibration.api import fit_rig
from calibration.layout import Layout
from sim.cli import print_result, run_command, say
from sim.errors import InputError
from sim.files import prepare_output
from sim.rig import save_rig

if TYPE_CHECKING:
    from calibration.result import FitResult

_MAX_LINES_LEFT_OUT = 6


@dataclass(frozen=True)
class Options:
    """Fit a rig to recordings, and write it with a report."""

    recordings: tyro.conf.Positional[tuple[Path, ...]] = (Path("recordings"),)
    """CSV files, trial logs, and folders of them."""
    pole_mass: Annotated[float | None, tyro.conf.arg(metavar="KG")] = None
    """The weighed pole. Without it, masses and forces are only known up to scale."""
    track_length: Annotated[float | None, tyro.conf.arg(metavar="M")] = None
    """The cart's travel from stop to stop. Default: from the recordings."""
    out: Path = Path("rig.toml")
    """Where to write the rig."""
    report: Path | None = None
    """Where to write the report. Default: beside the rig, as NAME-report.html."""
    json: bool = False
    """Print the result as one JSON object."""
    layout: tyro.conf.OmitArgPrefixes[Layout] = field(default_factory=Layout)


def main(options: Options) -> None:
    report = options.report or options.out.with_name(f"{options.out.stem or 'rig'}-report.html")
    inputs = {path.resolve() for path in options.recordings}
    for path in options.out, report:
        if path.resolve() in inputs or path.suffix.lower() in (".csv", ".tsv", ".db"):
            raise InputError(f"writing {path} could replace a recording. Give another name.")
        prepare_output(path)
    if report.resolve() == options.out.resolve():
        raise InputError("--out and --report name the same file. Give two names.")
    say(f"Fitting {', '.join(map(str, options.recordings[:3]))} ...")
    result = fit_rig(
        options.recordings,
        pole_mass_kg=options.pole_mass,
        track_length_m=options.track_length,
        layout=options.layout,
    )
    result.write_report(report)
    save_rig(result.rig, options.out)
    summary = result.summary() | {"rig": str(options.out), "report": str(report)}
    print_result(summary, f"{_text(result)}\nWrote {options.out} and {report}.", options.json)


def _text(result: "FitResult") -> str:
    lines = [f"{'':31}{'value':>10}  95% interval"]
    for name, q in result.quantities.items():
        status = "" if q.status == "fitted" else f"  [{q.status}]"
        lines.append(f"{name:31}{q.value:10.5g}  {q.low:.5g} to {q.high:.5g}{status}")
    lines += [f"{name:31}{value:10.3g}" for name, value in result.noise.items()]
    lines += ["", *result.facts]
    if errors := result.summary()["held_out"]:
        degrees, millimetres = errors.values()
        lines.append(
            f"On held-out data it predicts 0.5 s to {degrees:.2f}° and {millimetres:.2f} mm."
        )
    lines += [f"left out: {line}" for line in result.left_out[:_MAX_LINES_LEFT_OUT]]
    if len(result.left_out) > _MAX_LINES_LEFT_OUT:
        lines.append("left out: more, listed in the report.")
    return "\n".join([*lines, *(f"warning: {line}" for line in result.warnings)])


if __name__ == "__main__":
    run_command("calibration.fit", Options, main)
