"""Voice activity from energy."""

from pydantic import Field

from evalkit.components import Array, Vad, Windows


class Energy(Vad):
    """Speech is where the samples' standard deviation is near that of the loudest window, and above a floor."""

    name = "energy"

    range_db: float = Field(30, gt=0)
    """Speech is within this of the loudest window."""
    floor_db: float = Field(-55, le=0)
    """Speech is louder than this; full scale is 0."""

    def detect(self, windows: Windows) -> Array:
        # 20 log10 of the deviation is 10 log10 of the variance, so the thresholds move instead of every window.
        variances = windows.variances
        threshold = max(variances.max(initial=0) * 10 ** (-self.range_db / 10), 10 ** (self.floor_db / 10))
        return variances > threshold
