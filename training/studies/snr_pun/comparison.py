"""Compare methods: train on a benchmark's nominal values, tune them, and score them on its grid."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from sim.benchmarks import ENV_IDS, BenchmarkName, benchmark
from sim.benchmarks.base import EPISODE_STEPS, Parameter
from sim.support.cli import say
from training.models.networks import Actor
from training.ppo.fast.dense_network import frozen
from training.ppo.plan_runner import train
from training.ppo.settings import Method, Plan, Sampling, make_plan
from training.studies.common.dask_jobs import Json, Key, Runner
from training.studies.common.tables import save_table, with_interval
from training.studies.snr_pun.methods import ROWS, MethodLabel, candidates
from training.studies.snr_pun.parameter_grid import (
    grid_values,
    mean_scores,
    validation_values,
    widened,
)
from training.studies.snr_pun.sizes import Size
from training.tasks.benchmark_task import benchmark_spaces
from training.tasks.interface import Decide

_TUNING_SEED = 1_000_000  # far from the seeds 0, 1, 2, ... that are reported
_MOST_WIDENINGS = 10
_GRID_SEED, _VALIDATION_SEED, _NOMINAL_SEED = range(3)


class Scores(NamedTuple):
    """Each setting's mean score, and the mean at nominal values."""

    cells: np.ndarray
    nominal: float


def performances(runs: Sequence[Scores]) -> list[float]:
    """Each seed's Average Task Performance: its mean score over the grid."""
    return [float(run.cells.mean()) for run in runs]


def summary(runs: Sequence[Scores]) -> Json:
    nominal = fmean(run.nominal for run in runs)
    return {"seeds": len(runs), "nominal": nominal} | with_interval("atp", performances(runs))


def train_actor(job: Json) -> Json:
    return stored_actor(train(Plan.model_validate(job["plan"]), by_score_alone=True).actor)


def stored_actor(actor: Actor) -> Json:
    weights = io.BytesIO()
    torch.save(actor.state_dict(), weights)
    return {
        "method": actor.method.model_dump(mode="json"),
        "weights": base64.b64encode(weights.getvalue()).decode(),
    }


def load_actor(task: BenchmarkName, trained: Json) -> Actor:
    actor = Actor(benchmark_spaces(benchmark(task)), Method.model_validate(trained["method"]))
    weights = io.BytesIO(base64.b64decode(trained["weights"]))
    actor.load_state_dict(torch.load(weights, weights_only=True))
    return frozen(actor)


def score_actor(job: Json) -> Json:
    """Without an actor, this scores doing nothing. Dropout is for training only."""
    kind = benchmark(job["task"])
    actor = job["actor"] and load_actor(job["task"], job["actor"]).without_dropout()

    def decider(seed: int) -> Decide:
        if actor:
            return actor.decider(job["sampling"], seed)
        return lambda observations: kind.idle_actions(len(observations))

    parameters = [Parameter(*each) for each in job.get("parameters", kind.PARAMETERS)]
    if "validation_settings" in job:
        values = validation_values(parameters, job["validation_settings"])
        return {"cells": mean_scores(kind, decider, values, 1, _VALIDATION_SEED).tolist()}
    values = grid_values(parameters, job["points"])
    cells = mean_scores(kind, decider, values, job["episodes"], _GRID_SEED)
    nominal_episodes = min(100, len(values) // 8)
    nominal = mean_scores(kind, decider, kind.nominal_values(1), nominal_episodes, _NOMINAL_SEED)
    return {"cells": cells.round(2).tolist(), "nominal": nominal.item()}


class Comparison:
    """Every method returns what succeeded, by the keys that it was given."""

    def __init__(self, runner: Runner, task: BenchmarkName, size: Size) -> None:
        self.task, self.size, self.kind = task, size, benchmark(task)
        self.parameters: Sequence[Parameter] = self.kind.PARAMETERS
        self.tuning: list[Json] = []
        self._runner = runner

    def widen(self) -> None:
        """Widen the grid until a plain network, which no table uses, scores under half on it."""
        name = "mlp", "to widen the grid"
        for actor in self.train({name: ({"method": "mlp"}, _TUNING_SEED)}).values():
            for _ in range(_MOST_WIDENINGS):
                where = {"validation_settings": self.size.validation_settings}
                found = self._score({name: (actor, "mean")}, where)
                if not found or fmean(found[name]["cells"]) < EPISODE_STEPS / 2:
                    break
                self.parameters = widened(self.parameters, found[name]["cells"])
        ranges = (f"{each.name} {each.low:.3g} to {each.high:.3g}" for each in self.parameters)
        say(f"{self.task}: the grid is {', '.join(ranges)}.")

    def tune(self, methods: Sequence[MethodLabel]) -> dict[MethodLabel, dict[str, Any]]:
        """Each method's best candidate: one run each, on a seed and settings of tuning's own."""
        options = {
            (method, index): settings
            for method in methods
            for index, settings in enumerate(candidates(method, self.task))
            if index < self.size.candidates
        }
        if self.size.candidates == 1:
            return {method: settings for (method, _), settings in options.items()}
        actors = self.train({key: (settings, _TUNING_SEED) for key, settings in options.items()})
        sampling = {row.method: row.sampling for row in reversed(ROWS)}
        means = self.validate({key: (actor, sampling[key[0]]) for key, actor in actors.items()})
        best = {key[0]: options[key] for key in sorted(means, key=means.__getitem__)}
        self.tuning += [
            {"task": self.task, "method": key[0], "settings": str(options[key])}
            | {"validation_score": mean, "chosen": options[key] == best[key[0]]}
            for key, mean in means.items()
        ]
        return {method: best[method] for method in methods if method in best}

    def train(
        self,
        runs: Mapping[Key, tuple[dict[str, Any], int]],
        trainer: Callable[[Json], Json] = train_actor,
    ) -> dict[Key, Json]:
        """`runs` holds each one's settings and seed."""
        jobs = {}
        for key, (settings, seed) in runs.items():
            sized: Json = {"steps": self.size.steps} | settings
            plan = make_plan(ENV_IDS[self.task], seed=seed, **sized)
            jobs[key] = {"name": f"{self.task} {key}", "plan": plan.model_dump(mode="json")}
        return self._runner.run(trainer, jobs)

    def validate(self, entries: Mapping[Key, tuple[Json | None, Sampling]]) -> dict[Key, float]:
        """Mean scores to choose by, on settings that lie off the grid."""
        results = self._score(entries, {"validation_settings": self.size.validation_settings})
        return {key: float(np.mean(result["cells"])) for key, result in results.items()}

    def score(self, entries: Mapping[Key, tuple[Json | None, Sampling]]) -> dict[Key, Scores]:
        results = self._score(entries, {"points": self.size.points, "episodes": self.size.episodes})
        return {key: Scores(np.array(got["cells"]), got["nominal"]) for key, got in results.items()}

    def save_scores(self, scores: Mapping[tuple[str, int], Scores], path: Path) -> None:
        """One row for each cell of the grid, and one column for each policy."""
        names = [parameter.name for parameter in self.parameters]
        settings = dict(zip(names, grid_values(self.parameters, self.size.points).T, strict=True))
        columns = {f"{label}, seed {seed}": got.cells for (label, seed), got in scores.items()}
        save_table(pd.DataFrame(settings | columns), path)

    def _score(
        self, entries: Mapping[Key, tuple[Json | None, Sampling]], where: Json
    ) -> dict[Key, Json]:
        if self.parameters != self.kind.PARAMETERS:
            where = where | {"parameters": [list(each) for each in self.parameters]}
        jobs = {
            key: {"name": f"{self.task} {key}", "task": self.task}
            | {"actor": actor, "sampling": sampling, **where}
            for key, (actor, sampling) in entries.items()
        }
        return self._runner.run(score_actor, jobs)
