"""One ranking from several, whose scores cannot be compared."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import add

#: The usual constant of reciprocal rank fusion. The larger, the more agreement counts.
_DAMPING = 60


def fuse(rankings: Iterable[Iterable[int]]) -> list[int]:
    """Reciprocal rank fusion, best first. In a tie the earlier ranking wins."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for place, item in enumerate(ranking, 1):
            scores[item] += 1 / (_DAMPING + place)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def blend(scorings: Iterable[Sequence[float]]) -> list[int]:
    """From several scores for every item, best first. A score counts by how far it stands out.

    Unlike `fuse`, this lets a judge that is sure outweigh one that is guessing.
    """
    totals: list[float] = []
    for scores in filter(any, scorings):
        mean = math.fsum(scores) / len(scores)
        spread = math.dist(scores, [mean] * len(scores)) or 1.0
        totals = [*map(add, totals or [0.0] * len(scores), (s / spread for s in scores))]
    return sorted(range(len(totals)), key=lambda item: -totals[item])
