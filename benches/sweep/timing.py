"""Times contenders in rounds, in which they take turns."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .calls import TURNS


@dataclass(frozen=True)
class Contender:
    name: str
    arguments: Callable[[int], Sequence[Any]]
    """Those of a turn. They are made before the clock starts."""
    run: Callable[..., Any]
    enter: Callable[[], object] = lambda: None
    """Sets the global state that it runs in."""
    has_own_clock: bool = False
    """Whether `run` returns its own seconds, as compiled code does to leave Python out of them."""

    def result(self, turn: int = 0) -> Any:
        self.enter()
        return self.run(*self.arguments(turn))

    def microseconds(self, first_turn: int, budget: float) -> float:
        """The median of the calls that fit into so many seconds."""
        self.enter()
        run, clock = self.run, time.perf_counter
        times: list[float] = []
        begun = clock()
        # The first call finds the caches as another contender left them, so a few more are worth some overtime.
        while not times or clock() - begun < (budget if len(times) >= 3 else 2 * budget):
            arguments = self.arguments(first_turn + len(times))
            start = clock()
            result = run(*arguments)
            times.append(result if self.has_own_clock else clock() - start)
            del result
        return statistics.median_low(times) * 1e6


@dataclass
class Match:
    """The contenders of one row."""

    ours: list[Contender]
    """Each is named for its way in."""
    peer: Contender
    shown: list[Contender] = field(default_factory=list)
    """Peers with other arithmetic than ours, which we are not judged by."""


def quickest(candidates: Sequence[Contender], budget: float) -> Contender:
    if len(candidates) == 1:
        return candidates[0]
    for candidate in candidates:
        candidate.result()
    return min(candidates, key=lambda candidate: candidate.microseconds(0, budget / 4))


def in_rounds(contenders: Sequence[Contender], rounds: int, budget: float) -> list[list[float]]:
    """Each contender's microseconds in each round."""
    times: list[list[float]] = [[] for _ in contenders]
    turns = list(zip(contenders, times, strict=True))
    for number in range(rounds):
        for contender, own_times in reversed(turns) if number % 2 else turns:
            own_times.append(contender.microseconds(1 + number * TURNS // rounds, budget))
    return times
