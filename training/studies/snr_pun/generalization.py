"""The SNR PUN paper's Table 1 and Figure 2: train on one task, and score on its variations."""

from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from sim.benchmarks import CLASS_NAMES
from training.evaluation.pictures import save_figure
from training.ppo.settings import Sampling
from training.studies.common.dask_jobs import Json
from training.studies.common.tables import by_label, difference_interval
from training.studies.snr_pun.comparison import Comparison, Scores, performances, summary
from training.studies.snr_pun.methods import ROWS, table_1
from training.studies.snr_pun.parameter_grid import grid_axes
from training.studies.snr_pun.sizes import Size

IDLE = "Doing nothing"


def workload(size: Size) -> tuple[int, int]:
    """About how many training runs and scored episodes the study takes."""
    tuned = len(size.methods) * size.candidates * (size.candidates > 1)
    scored = 1 + size.seeds * sum(row.method in size.methods for row in ROWS)
    episodes = tuned * size.validation_settings + scored * size.points**3 * size.episodes
    return tuned + len(size.methods) * size.seeds, episodes


def run(comparison: Comparison, out: Path) -> list[Json]:
    seeds = range(comparison.size.seeds)
    tuned = comparison.tune(comparison.size.methods)
    actors = comparison.train(
        {(name, seed): (tuned[name], seed) for seed in seeds for name in tuned}
    )
    entries: dict[tuple[str, int], tuple[Json | None, Sampling]] = {
        (row.label, seed): (actors[row.method, seed], row.sampling)
        for row in ROWS
        for seed in seeds
        if (row.method, seed) in actors
    }
    scores = comparison.score(entries | {(IDLE, 0): (None, "mean")})
    runs = by_label(scores)
    rows = [_row(comparison, label, runs) for label in runs]
    stem = f"generalization-{comparison.task}"
    if rows:
        comparison.save_scores(scores, out / f"{stem}-scores.csv.gz")
        _draw_bars(comparison, rows, out / f"{stem}.png")
    if "MLP" in runs and runs.keys() & {"PUN", "SNR PUN"}:
        _draw_heatmaps(comparison, runs, out / f"{stem}-heatmaps.png")
    return rows


def _row(comparison: Comparison, label: str, runs: dict[str, list[Scores]]) -> Json:
    """The lead is how far SNR PUN is ahead of this row."""
    ours = runs.get("SNR PUN", []) if label != "SNR PUN" else []
    low, high = difference_interval(performances(ours), performances(runs[label]))
    paper = table_1(comparison.task).get(label, np.nan)
    named = {"task": comparison.task, "method": label}
    return named | summary(runs[label]) | {"paper": paper, "lead_low": low, "lead_high": high}


def _draw_bars(comparison: Comparison, rows: list[Json], path: Path) -> None:
    figure = Figure(figsize=(7, 1.5 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels, means, highs, papers = (
        [row[name] for row in rows] for name in ("method", "atp", "atp_high", "paper")
    )
    ours = "ours, with a 95% interval over seeds"
    axes.barh(labels, means, xerr=np.subtract(highs, means), capsize=2, label=ours)
    theirs = "the paper, on a grid of its own"
    axes.plot(papers, labels, "D", color="tab:orange", label=theirs)
    axes.set(xlabel="Average Task Performance", xlim=(0, 1000), title=CLASS_NAMES[comparison.task])
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2)
    save_figure(figure, path)


def _draw_heatmaps(comparison: Comparison, runs: dict[str, list[Scores]], path: Path) -> None:
    """Each pair of parameters, with the third at the grid's nearest value to nominal."""
    points, parameters = comparison.size.points, comparison.parameters
    values = grid_axes(parameters, points)
    cubes = {
        label: np.mean([run.cells for run in group], axis=0).reshape((points,) * 3)
        for label, group in runs.items()
    }
    gains = {label: cubes[label] - cubes["MLP"] for label in ("PUN", "SNR PUN") if label in cubes}
    figure = Figure(figsize=(12, 3.5 * len(gains)), layout="constrained")
    panels = figure.subplots(len(gains), 3, squeeze=False)
    norm = CenteredNorm(halfrange=max(1.0, *(np.abs(gain).max() for gain in gains.values())))
    for panel_row, (label, gain) in zip(panels, gains.items(), strict=True):
        for axes, (across, up) in zip(panel_row, combinations(range(3), 2), strict=True):
            fixed = 3 - across - up
            at = np.abs(np.log(values[fixed] / parameters[fixed].nominal)).argmin()
            edges = [_edges(values[across]), _edges(values[up])]
            mesh = axes.pcolormesh(*edges, gain.take(at, fixed).T, norm=norm, cmap="RdBu_r")
            axes.plot(parameters[across].nominal, parameters[up].nominal, "k+")
            axes.set(xscale="log", yscale="log")
            axes.set(xlabel=parameters[across].name, ylabel=parameters[up].name)
            for axis, index in ((axes.xaxis, across), (axes.yaxis, up)):
                ticks = np.geomspace(values[index][0], values[index][-1], 5)
                axis.set_ticks(ticks, [f"{tick:.3g}" for tick in ticks])
            axes.minorticks_off()
            held = f"{parameters[fixed].name} {values[fixed][at]:.2g}"
            axes.set_title(f"{label} − MLP, at {held}", fontsize=10)
    figure.colorbar(mesh, ax=panels, label="difference in score", shrink=0.7)
    figure.suptitle(f"{CLASS_NAMES[comparison.task]}: red beats the MLP; + is the training task")
    save_figure(figure, path)


def _edges(centres: np.ndarray) -> np.ndarray:
    half_step = np.sqrt(centres[1] / centres[0])
    return np.append(centres / half_step, centres[-1] * half_step)
