"""One ranking from several, whose scores cannot be compared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

#: The usual constant of reciprocal rank fusion. The larger, the more agreement counts.
_DAMPING = 60


def fuse(rankings: Iterable[Iterable[int]]) -> list[int]:
    """Reciprocal rank fusion, best first. In a tie the earlier ranking wins."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for place, item in enumerate(ranking, 1):
            scores[item] += 1 / (_DAMPING + place)
    return sorted(scores, key=scores.__getitem__, reverse=True)
