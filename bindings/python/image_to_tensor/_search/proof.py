"""Holds a candidate to the function, on pictures that had no part in choosing it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from .._errors import NoEqualRecipeError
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
    own_sizes: list[Size]

    @property
    def distance(self) -> float:
        """The mean difference over all the pictures, in levels."""
        errors = [min(it.mean, WORST_ERROR) for it in self.differences]
        return fmean(errors + [0.0] * (len(self.sizes) - len(errors)))

    def is_nearer_than(self, other: Proof) -> bool:
        """Only the cameras' sizes are in every proof, so equal pictures are counted at those."""
        for sizes in self.own_sizes, patterns.CAMERA_SIZES:
            ours, theirs = len(self._equal_among(sizes)), len(other._equal_among(sizes))
            if ours != theirs:
                return ours > theirs
        # The other sizes are each proof's own, so only a clear gain counts.
        return self.distance < 0.8 * other.distance

    def refusal(self) -> NoEqualRecipeError:
        if self._is_too_unlike():
            return NoEqualRecipeError(
                "no recipe equals the function, or even gives tensors of its shapes. "
                "A recipe resizes to given lengths, and not by a given factor or by a rule of another kind"
            )
        return NoEqualRecipeError("\n".join(self._report()), self.recipe, self.differences)

    def _is_too_unlike(self) -> bool:
        """A recipe that mostly has the wrong shape is of no use, unless it serves one of the user's cameras."""
        other_shapes = sum(it.has_other_shape for it in self.differences)
        return other_shapes > len(self.sizes) / 2 and not self._equal_among(self.own_sizes)

    def _report(self) -> Iterator[str]:
        yield f"no recipe equals the function. The nearest, which is this error's `nearest`, is {self.recipe!r}"
        yield f"It differs on {len(self.differences)} of {len(self.sizes)} pictures:"
        first, worst = self.differences[0], max(self.differences, key=lambda it: it.largest)
        yield from (f"  {it}" for it in dict.fromkeys([first, worst]))
        equal = self._equal_among(patterns.CAMERA_SIZES)
        if equal:
            yield f"It was equal at {', '.join(map(name_of, equal))}."
        if self.own_sizes:
            equal = self._equal_among(self.own_sizes)
            verdicts = (f"{name_of(size)} {'is equal' if size in equal else 'differs'}" for size in self.own_sizes)
            yield f"Of your sizes, {', '.join(verdicts)}."

    def _equal_among(self, sizes: list[Size]) -> list[Size]:
        failed = {it.size for it in self.differences}
        return [size for size in sizes if size in self.sizes and size not in failed]


def prove(function: Function, comparer: Comparer, candidate: Candidate) -> Proof:
    sizes, differences = [], []
    for name, picture in _pictures(candidate.rule, function.own_sizes):
        expected = function(picture)
        if expected is None:
            continue
        sizes.append((picture.shape[1], picture.shape[0]))
        difference = comparer.difference(candidate.values, picture, expected)
        if difference is not None:
            differences.append(replace(difference, picture=name))
    if not sizes:
        raise function.failure_error()
    return Proof(recipe_of(candidate.values | comparer.parameters), sizes, differences, function.own_sizes)


def _pictures(rule: Rule, own_sizes: list[Size]) -> Iterator[tuple[str, Array]]:
    """Each comes with its name for a message."""
    sizes = [
        *own_sizes,
        *patterns.CAMERA_SIZES,
        patterns.LARGEST_CAMERA,
        *patterns.SURVEY_SIZES,
        *patterns.random_sizes()[-RANDOM_SIZES:],
        *_whole_factors(rule),
        *_sizes_against_neighbors(rule),
    ]
    for size in dict.fromkeys(sizes):
        yield "noise", patterns.noise(size, seed=1)
    for size in dict.fromkeys([*own_sizes, (640, 480), (61, 47)]):
        yield "sharp edges", patterns.blocks(size)
        yield "a dark picture", patterns.dim(size)
        yield "a black picture", patterns.flat(size, 0)
        yield "a white picture", patterns.flat(size, 255)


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
