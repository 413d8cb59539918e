"""How the package speaks to its user."""

import sys


class UserError(ValueError):
    """A fault that the user can mend. Its message is one line that names the cause."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, at a point where the model is whole."""

    def __init__(self, signal_number: int, advice: str) -> None:
        super().__init__(advice)
        self.signal_number = signal_number


def note(message: str) -> None:
    """Write to stderr, which leaves stdout to results."""
    print(message, file=sys.stderr, flush=True)


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook, where a progress bar is welcome."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def excerpt(text: str, width: int = 70) -> str:
    """Quote the user's text, short and with control characters escaped."""
    return repr(text if len(text) <= width else text[: width - 1] + "…")
