"""Progress reporting: a bar on a terminal, and periodic lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

LOG_INTERVAL_SECONDS = 30  # between lines, and before the first, so that a short job prints nothing
PERCENTAGE_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left{postfix}"

type FractionCallback = Callable[[float], object]  # receives the fraction that is done, from 0 to 1


def create_progress_bar(
    description: str, total: int, enabled: bool, initial: int = 0, unit: str = "frame"
) -> tqdm:
    """With an empty `unit`, only the percentage is shown."""
    if enabled and not sys.stderr.isatty():
        return ProgressLog(description, total, initial, unit)
    # No smoothing, because frames arrive one window at a time.
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        bar_format=None if unit else PERCENTAGE_BAR_FORMAT,
        disable=not enabled,
        leave=False,
        smoothing=0,
    )


@contextmanager
def open_percentage_bar(description: str, enabled: bool) -> Iterator[FractionCallback]:
    with create_progress_bar(description, 100, enabled, unit="") as bar:
        yield lambda fraction: bar.update(100 * fraction - bar.n)


class ProgressLog(tqdm):
    """Prints log lines instead of drawing a bar."""

    def __init__(self, description: str, total: int, initial: int, unit: str) -> None:
        super().__init__(total=total, initial=initial, disable=True)
        self.desc, self.unit, self.initial, self.postfix = description, unit, initial, ""
        self.start_time = self.last_print_time = time.monotonic()

    def update(self, n: float = 1) -> None:
        self.n += n
        now = time.monotonic()
        if now - self.last_print_time >= LOG_INTERVAL_SECONDS and self.n > self.initial:
            self.last_print_time = now
            print(self._format_line(now - self.start_time), file=sys.stderr, flush=True)

    def _format_line(self, seconds: float) -> str:
        parts = [f"{self.n:,} {self.unit}s"]
        if self.total:
            remaining_seconds = max(self.total - self.n, 0) * seconds / (self.n - self.initial)
            parts = [f"{self.n:,} of {self.total:,} {self.unit}s"] if self.unit else []
            parts += [f"{self.n / self.total:.0%}", f"{self.format_interval(remaining_seconds)} left"]
        if self.postfix:
            parts.append(self.postfix)
        return f"{self.desc}: {', '.join(parts)}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
