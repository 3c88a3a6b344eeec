"""Holds a candidate to the function, on pictures that had no part in choosing it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from .._recipe import Recipe
from . import patterns
from .comparing import Comparer, Difference
from .contest import WORST_ERROR, Candidate, telling_sizes
from .function import Function
from .patterns import Array, Size, name_of
from .queries import Rule, choices, recipe_of

NEIGHBORING_CHOICES = "size_rounding", "size_formula", "crop_rounding", "placement"
SIZES_FOR_EACH_NEIGHBOR = 4
RANDOM_SIZES = 12


@dataclass(frozen=True)
class Proof:
    recipe: Recipe
    sizes: list[Size]
    """The size of each picture that was compared."""
    differences: list[Difference]

    @property
    def distance(self) -> float:
        """The mean difference over all the pictures, in levels."""
        errors = [min(it.mean, WORST_ERROR) for it in self.differences]
        return fmean(errors + [0.0] * (len(self.sizes) - len(errors)))

    def refusal(self) -> str:
        first, worst = self.differences[0], max(self.differences, key=lambda it: it.largest)
        lines = [
            f"no recipe equals the function. The nearest, which is this error's `nearest`, is {self.recipe!r}",
            f"It differs on {len(self.differences)} of {len(self.sizes)} pictures:",
            *(f"  {it}" for it in dict.fromkeys([first, worst])),
        ]
        failed = {it.size for it in self.differences}
        equal = [name_of(size) for size in patterns.CAMERA_SIZES if size in self.sizes and size not in failed]
        if equal:
            lines.append(f"It was equal at {', '.join(equal)}.")
        return "\n".join(lines)


def prove(function: Function, comparer: Comparer, candidate: Candidate) -> Proof:
    sizes, differences = [], []
    for picture in _pictures(candidate.rule):
        expected = function(picture)
        if expected is None:
            continue
        sizes.append((picture.shape[1], picture.shape[0]))
        difference = comparer.difference(candidate.values, picture, expected)
        if difference is not None:
            differences.append(difference)
    if not sizes:
        raise function.failure_error()
    return Proof(recipe_of(candidate.values | comparer.parameters), sizes, differences)


def _pictures(rule: Rule) -> Iterator[Array]:
    sizes = [
        *patterns.CAMERA_SIZES,
        patterns.LARGEST_CAMERA,
        *patterns.SURVEY_SIZES,
        *patterns.random_sizes()[-RANDOM_SIZES:],
        *_whole_factors(rule),
        *_sizes_against_neighbors(rule),
    ]
    for size in dict.fromkeys(sizes):
        yield patterns.noise(size, seed=1)
    for size in (640, 480), (61, 47):
        yield from (patterns.blocks(size), patterns.dim(size), patterns.flat(size, 0), patterns.flat(size, 255))


def _whole_factors(rule: Rule) -> list[Size]:
    """Code often takes another path for a picture that needs no resizing, or exactly half its size."""
    geometry = rule.geometry((640, 480))
    if geometry is None:
        return []
    width, height = geometry.resized
    return list(filter(patterns.is_reasonable, [(width, height), (2 * width, 2 * height)]))


def _sizes_against_neighbors(rule: Rule) -> Iterator[Size]:
    """A function that lies between this rule and a neighbour can only show that where those two disagree."""
    # Among the whole sizes, a disagreement comes from float error alone, which commoner ones must not crowd out.
    pools = telling_sizes(rule), patterns.whole_sizes(rule.lengths)
    changes = [{name: value} for name in NEIGHBORING_CHOICES for value in choices(name)]
    current = recipe_of(rule.values).values
    for change in changes:
        neighbor = None if change.items() <= current.items() else Rule.of(rule.values | change)
        if neighbor is not None:
            for sizes in pools:
                yield from _disagreements(rule, neighbor, sizes)


def _disagreements(rule: Rule, neighbor: Rule, sizes: list[Size]) -> list[Size]:
    """A size for each way in which the two differ, such as by a row more or a column less."""
    by_kind: dict[bytes, Size] = {}
    for size in sizes:
        ours, theirs = rule.geometry(size), neighbor.geometry(size)
        if ours is not None and theirs is not None and ours != theirs:
            signs = np.sign(np.subtract([*ours.resized, *ours.to_source], [*theirs.resized, *theirs.to_source]))
            by_kind.setdefault(signs.tobytes(), size)
        if len(by_kind) == SIZES_FOR_EACH_NEIGHBOR:
            break
    return list(by_kind.values())
