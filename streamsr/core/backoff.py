"""How long to wait before trying again."""

STEADY_S = 10.0
"""A try that lasted this long was a success, whatever ended it."""


class Backoff:
    """This is an exponential back-off with a ceiling."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s = self._next_s = first_s
        self._longest_s = longest_s

    def after(self, lasted_s: float) -> float:
        """The wait after a try that worked for `lasted_s`. It doubles while tries keep failing early."""
        wait_s = self._first_s if lasted_s >= STEADY_S else self._next_s
        self._next_s = min(2 * wait_s, self._longest_s)
        return wait_s
