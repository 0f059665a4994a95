"""What every command shares: option parsing, exit statuses and where output goes."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import tyro

from sim.errors import InputError, SwingupError

Options = TypeVar("Options")
INTERRUPTED = 130


def say(message: str) -> None:
    """Report progress on stderr, which leaves stdout to the result."""
    print(message, file=sys.stderr, flush=True)


def print_result(values: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print a command's result: `text` for people, or `values` as one JSON object."""
    if as_json:
        say(text)
    print(json.dumps(_null_for_nan(values)) if as_json else text, flush=True)


def _null_for_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _null_for_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_null_for_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def run_command(name: str, options: type[Options], main: Callable[[Options], None]) -> NoReturn:
    """Parse the command line into the dataclass `options`, call `main` and exit."""
    try:
        main(tyro.cli(options, prog=f"python -m {name}", config=(tyro.conf.FlagCreatePairsOff,)))
    except SwingupError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"error: {error}")
        sys.exit(InputError.exit_status)
    except KeyboardInterrupt:
        say("interrupted")
        sys.exit(INTERRUPTED)
    sys.exit(0)
