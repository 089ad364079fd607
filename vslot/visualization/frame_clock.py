"""Map overlay times to source frame indices."""

import math

FIT_TOLERANCE_FRAMES = 0.25  # small enough that rounding gives the exact index


class FrameClock:
    """A piecewise linear fit to (time, frame index) pairs. A constant rate needs two knots."""

    def __init__(self) -> None:
        self.knots: list[tuple[float, int]] = []
        self._slope_range = -math.inf, math.inf  # feasible slopes from the second-to-last knot

    def add(self, time: float, frame_index: int) -> None:
        if self.knots and time <= self.knots[-1][0]:
            return
        if (
            len(self.knots) > 1
            and self._slope_range[0]
            <= self._compute_slope(self.knots[-2], time, frame_index)
            <= self._slope_range[1]
        ):
            self.knots.pop()
        else:
            self._slope_range = -math.inf, math.inf
        if self.knots:
            low, high = (
                self._compute_slope(self.knots[-1], time, frame_index + error)
                for error in (-FIT_TOLERANCE_FRAMES, FIT_TOLERANCE_FRAMES)
            )
            self._slope_range = max(self._slope_range[0], low), min(self._slope_range[1], high)
        self.knots.append((time, frame_index))

    @staticmethod
    def _compute_slope(knot: tuple[float, int], time: float, frame_index: float) -> float:
        return (frame_index - knot[1]) / (time - knot[0])
