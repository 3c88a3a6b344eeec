"""Lets pictures of noise decide among the rules that fit, each with every filter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import patterns
from .comparing import Comparer, Difference
from .function import Function
from .patterns import Size
from .queries import Geometry, Rule, Values, choices, convert

# Each filter's usual cases: shrinking, enlarging, and the whole factors for which libraries have code of their own.
OPENING_SIZES = [patterns.SQUARE, (640, 480), (61, 47), (431, 757), (1280, 720), (1241, 376)]
# The most that one picture adds to a candidate's error, in levels.
WORST_ERROR = 255.0


@dataclass
class Candidate:
    rule: Rule
    interpolation: str
    misses: int = 0
    """The number of pictures on which it has differed."""
    error: float = 0.0

    @property
    def rank(self) -> tuple[int, float]:
        """Equal pictures come first, since a blurrier filter has less error wherever the geometry is a little off."""
        return self.misses, self.error

    @property
    def values(self) -> Values:
        return self.rule.values | {"interpolation": self.interpolation}


def best_candidate(function: Function, comparer: Comparer, rules: list[Rule]) -> Candidate:
    """Of several that nothing tells apart, it is the first, which is the simplest."""
    candidates = [Candidate(rule, name) for rule in rules for name in _filters(rule)]
    # The user's sizes come first, so that the nearest recipe is equal at those if any is.
    for size in dict.fromkeys([*function.own_sizes, *OPENING_SIZES]):
        candidates = _survivors(function, comparer, candidates, size)
    for size in telling_sizes(candidates[0].rule):
        if len(candidates) == 1 or all(it.misses > 0 for it in candidates):
            break
        if _disagree(candidates, size):
            candidates = _survivors(function, comparer, candidates, size)
    return min(candidates, key=lambda it: it.rank)


def telling_sizes(rule: Rule) -> list[Size]:
    """The sizes among which to look for one where rules like this one disagree."""
    ties = patterns.tie_sizes(rule.lengths, rule.values.get("size_multiple") or 1)
    wholes = patterns.whole_sizes(rule.lengths)
    return list(dict.fromkeys([*patterns.CAMERA_SIZES, *patterns.random_sizes(), *ties, *wholes]))


def _filters(rule: Rule) -> list[str]:
    names = choices("interpolation")
    return names[:1] if rule.values["resize_mode"] == "none" else names


def _disagree(candidates: list[Candidate], size: Size) -> bool:
    if len({it.rule.geometry(size) for it in candidates}) > 1:
        return True
    by_filter = list({it.interpolation: it for it in candidates}.values())
    if len(by_filter) == 1 or candidates[0].rule.geometry(size) is None:
        return False
    picture = patterns.noise(size)
    first, *others = (convert(it.values | {"color_order": "gray"}, picture) for it in by_filter)
    return not all(np.array_equal(first, other) for other in others)


def _survivors(function: Function, comparer: Comparer, candidates: list[Candidate], size: Size) -> list[Candidate]:
    """Those that have equalled the function at every size. If none has, all go on, to be ranked later."""
    picture = patterns.noise(size)
    expected = function(picture)
    if expected is None:
        return candidates
    known: dict[tuple[Geometry | None, str], Difference | None] = {}
    for candidate in candidates:
        key = candidate.rule.geometry(size), candidate.interpolation
        if key not in known:
            known[key] = comparer.difference(candidate.values, picture, expected)
        difference = known[key]
        if difference is not None:
            candidate.misses += 1
            candidate.error += min(difference.mean, WORST_ERROR)
    return [it for it in candidates if it.misses == 0] or candidates
