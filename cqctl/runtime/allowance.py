"""Time set aside for things whose length varies from machine to machine and from minute to minute."""

LEAST = 10e-6  # s
FADING = 0.9999


class Allowance:
    """It settles where about the share `beyond` of them take longer. Each of those raises it by `step`."""

    def __init__(self, first: float, most: float, beyond: float, step: float) -> None:
        self.seconds, self._most = min(first, most), most
        self._up, self._down = step, step ** (-beyond / (1 - beyond))

    def note(self, took: float) -> None:
        seconds = self.seconds * (self._up if took > self.seconds else self._down)
        self.seconds = min(max(seconds, LEAST), self._most)

    def fade(self) -> None:
        """For what is done only if it fits, or one bad spell would end that for good."""
        self.seconds *= FADING
