"""Prints the results, the worst first."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Result:
    way: str
    number: int
    name: str
    peer: str
    ours_us: list[float]
    """A time for each round, as in the others."""
    peer_us: list[float]
    shown_us: dict[str, list[float]]

    def ratios(self, peer_us: list[float]) -> list[float]:
        return [theirs / ours for theirs, ours in zip(peer_us, self.ours_us, strict=True)]

    @property
    def lead(self) -> float:
        return statistics.median(self.ratios(self.peer_us))


def line(result: Result) -> str:
    ratios = result.ratios(result.peer_us)
    shown = (f"; {name} {statistics.median(result.ratios(times)):.2f}x" for name, times in result.shown_us.items())
    return (
        f"{statistics.median(result.ours_us):10.1f} {statistics.median(result.peer_us):10.1f} {result.lead:6.2f}x "
        f"{min(ratios):6.2f}..{max(ratios):<6.2f} {result.way:9} {result.number:4}  {result.name}  "
        f"[{result.peer}{''.join(shown)}]"
    )


def summary(way: str, results: list[Result]) -> str:
    leads = [result.lead for result in results]
    quartiles = " ".join(f"{lead:.2f}x" for lead in np.percentile(leads, [25, 50, 75]))
    return (
        f"{way}: behind on {sum(lead < 1 for lead in leads)} of {len(leads)} rows, worst {min(leads):.2f}x, "
        f"quartiles {quartiles}, geometric mean {statistics.geometric_mean(leads):.2f}x"
    )


def show(results: list[Result], failures: list[str]) -> None:
    print(f"{'ours µs':>10} {'peer µs':>10} {'lead':>7} {'range':^14} {'way':9}  row")
    for result in sorted(results, key=lambda result: result.lead):
        print(line(result))
    print()
    for way in dict.fromkeys(result.way for result in results):
        print(summary(way, [result for result in results if result.way == way]))
    for failure in failures:
        print("FAILED", failure)
