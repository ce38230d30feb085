"""The errors that a command reports as one message, with no traceback."""

import difflib
import signal
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in a setting or a file. The message names the cause and the way out."""


class TrainingError(RuntimeError):
    """Training could not go on, although its settings were valid."""


class Interrupted(BaseException):
    """A signal asked the process to stop. Like `KeyboardInterrupt`, it passes through `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number

    def __str__(self) -> str:
        return f"Stopped by {signal.Signals(self.signal_number).name}."


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows a wrong name: the nearest right one, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."
