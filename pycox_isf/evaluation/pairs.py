"""Which pairs a concordance compares, and sums over them that never visit a pair."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._utils.jit import jit
from ..data.outcomes import Outcomes
from .cohort import Cohort, inverse


class Ends(NamedTuple):
    """A subject is compared with every case before an end, and a negative weight undoes that."""

    subjects: np.ndarray
    times: np.ndarray
    weights: Tensor

    @classmethod
    def of_windows(
        cls, subjects: np.ndarray, starts: np.ndarray, stops: np.ndarray, weights: Tensor
    ) -> Ends:
        """For the cases from each start, which may be minus infinity, to before each stop."""
        late = np.isfinite(starts)
        return cls(
            np.r_[subjects, subjects[late]],
            np.r_[stops, starts[late]],
            torch.cat([weights, -weights[late]]),
        )


class Pairing(NamedTuple):
    """A pair weighs the product of its case's weight and its end's."""

    cases: np.ndarray
    times: np.ndarray
    weights: Tensor
    ends: Ends


def pairings(cohort: Cohort, horizon: float = np.inf, uno: bool = False) -> Iterator[Pairing]:
    """Each case by `horizon`, with those at risk then and those whom another cause has spared.

    The spared count as far as they would still be followed (Fine and Gray), so all pairs of one
    time are equally thinned by censoring. `uno` undoes that thinning (Uno; Wolbers et al., 2014).
    """
    y = cohort.y
    cases = np.flatnonzero(cohort.is_case & (y.lower <= horizon))
    spared = np.flatnonzero(y.happened & ~cohort.is_case)
    weights = cohort.weights

    def pairing(cases: np.ndarray, factors: Tensor | float, ends: Ends) -> Pairing:
        return Pairing(cases, y.lower[cases], weights[cases] * factors, ends)

    if not (uno or len(spared)):
        yield pairing(cases, 1.0, outlasting(y, weights))
        return
    if not uno and cohort.given_censoring:
        cohort = replace(cohort, given_censoring=None)
    censoring = cohort.censoring
    chances = cohort.chance_at_exit
    if uno and not censoring.is_shared:
        steps = censoring._step_of(y.lower[cases])
        for step in np.unique(steps):
            own = cases[steps == step]
            present = torch.from_numpy(y.lower >= y.lower[own].min())
            theirs = weights * inverse(censoring.chances[step], present)
            yield pairing(own, 1 / chances[own], outlasting(y, theirs))
    else:
        yield pairing(cases, chances[cases] ** -2 if uno else 1.0, outlasting(y, weights))
    if len(spared):
        for_ever = np.full(len(spared), np.inf)
        ends = Ends.of_windows(spared, y.lower[spared], for_ever, weights[spared] / chances[spared])
        yield pairing(cases, chances[cases] ** (-1 if uno else 1), ends)


def outlasting(y: Outcomes, weights: Tensor) -> Ends:
    """Those at risk after a case: a censoring outlasts an event at the same time."""
    starts = np.where(y.entry > 0, just_after(y.entry), -np.inf)
    stops = np.where(y.happened, y.lower, just_after(y.lower))
    return Ends.of_windows(np.arange(len(y)), starts, stops, weights)


def just_after(times: np.ndarray) -> np.ndarray:
    return np.nextafter(times, np.inf)


def sums_before(
    times: np.ndarray, ranks: np.ndarray, weights: np.ndarray, at: np.ndarray, than: np.ndarray
) -> np.ndarray:
    """For each query, the weights of the points with a time before its own, [3, queries].

    The three are those with a rank below `than`, those with that rank, and all.
    """
    points = np.argsort(times)
    queries = np.argsort(at)
    sums = np.empty((3, len(at)))
    passed = np.searchsorted(times[points], at[queries])
    size = max(ranks.max(initial=0), than.max(initial=0)) + 1
    sums[:, queries] = _sweep(ranks[points], weights[points], passed, than[queries], size)
    return sums


@jit
def _sweep(
    ranks: np.ndarray, weights: np.ndarray, passed: np.ndarray, than: np.ndarray, size: int
) -> np.ndarray:
    """Pass the points in order, and keep their ranks in a Fenwick tree."""
    tree = np.zeros(size + 1)
    by_rank = np.zeros(size)
    sums = np.zeros((3, len(than)))
    total = 0.0
    point = 0
    for query in range(len(than)):
        while point < passed[query]:
            total += weights[point]
            by_rank[ranks[point]] += weights[point]
            node = ranks[point] + 1
            while node <= size:
                tree[node] += weights[point]
                node += node & -node
            point += 1
        node = than[query]
        while node > 0:
            sums[0, query] += tree[node]
            node -= node & -node
        sums[1, query] = by_rank[than[query]]
        sums[2, query] = total
    return sums
