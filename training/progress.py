"""Show a training run as it goes: a bar on stderr, and curves for TensorBoard."""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from sim.cli import say


class Progress:
    """Without a terminal, each judgement is a line instead of the bar."""

    def __init__(self, total_steps: int, folder: Path) -> None:
        self._total_steps = total_steps
        self._bar = tqdm(total=total_steps, unit=" steps", unit_scale=True, disable=None)
        self._curves = SummaryWriter(folder)

    def report(self, steps: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._curves.add_scalar(name, value, steps)
        steps = min(steps, self._total_steps)
        self._bar.update(steps - self._bar.n)
        if "reward" not in figures:
            return
        judged = f"reward {figures['reward']:.0f}"
        if "success_rate" in figures:
            judged = f"success {figures['success_rate']:.0%}, {judged}"
        self._bar.set_postfix_str(judged)
        if self._bar.disable:
            say(f"{steps / self._total_steps:4.0%} {steps:>11,} steps: {judged}")

    def close(self) -> None:
        self._bar.close()
        self._curves.close()
