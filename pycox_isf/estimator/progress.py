"""One bar for a fit whose parts may each end early."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

SECONDS_BEFORE_BAR = 3
LAYOUT = "Fitting: {percentage:3.0f}%|{bar}| {elapsed}"


@dataclass(frozen=True)
class Progress:
    """A stretch of a bar that runs from 0 to 1."""

    bar: tqdm
    start: float = 0.0
    length: float = 1.0

    def split(self, share: float) -> tuple[Progress, Progress]:
        first = share * self.length
        rest = Progress(self.bar, self.start + first, self.length - first)
        return Progress(self.bar, self.start, first), rest

    def of[Item](self, items: Iterable[Item], expected: int) -> Iterator[Item]:
        """Move through this stretch as `items` are used."""
        for done, item in enumerate(items):
            reached = self.start + self.length * min(done / expected, 1)
            self.bar.update(reached - self.bar.n)
            yield item


@contextmanager
def showing_progress(verbose: bool) -> Iterator[Progress]:
    options = {"leave": False, "delay": SECONDS_BEFORE_BAR, "miniters": 0, "bar_format": LAYOUT}
    with tqdm(total=1, disable=not verbose, **options) as bar:
        yield Progress(bar)
