"""Turn a simulator into a policy."""

from typing import TYPE_CHECKING, Any

from sim.errors import require_extra

if TYPE_CHECKING:
    from training.layers import UncertainLinear, signal_to_noise, snr_loss

__all__ = ["UncertainLinear", "signal_to_noise", "snr_loss"]


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that a command can first say which extra is missing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("training", "torch")
    from training import layers

    return getattr(layers, name)
