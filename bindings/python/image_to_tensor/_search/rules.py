"""Lists the rules whose geometry fits the measurements. Their lengths are guessed, and every choice is tried."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from statistics import median

from .measuring import Measurement, Survey
from .queries import Geometry, Rule, Values, choices, combinations

Distance = Callable[[Geometry, Measurement], float]
# More than any distance between two real geometries.
REFUSED = 1e6
# A letterbox that is padded only to a multiple of 1 has no padding.
NO_LETTERBOX_PADDING = {"pad_multiple": 1}


def rule_families(survey: Survey) -> Iterator[list[Rule]]:
    """Lists of rules, with the likeliest first. The later ones are for what can mislead the measurements."""
    yield _fitting_rules(survey, is_cropped=survey.seems_cropped)
    is_always_filled = len({it.content for it in survey.measurements}) == 1
    # The ramps can suggest a crop that is not there. They also miss a narrow one, which only a stretch leaves.
    if survey.seems_cropped or is_always_filled:
        yield _fitting_rules(survey, is_cropped=not survey.seems_cropped)
    # Padding that repeats or mirrors the picture looks like content. No recipe has it, but a letterbox is nearest.
    if is_always_filled:
        width, height = survey.measurements[0].tensor
        options = combinations(width=[width], height=[height], **_every("placement", "size_rounding", "size_formula"))
        yield _valid_rules(survey.orientation | values | {"resize_mode": "letterbox"} for values in options)


def _every(*names: str) -> dict[str, list[str]]:
    return {name: choices(name) for name in names}


def _valid_rules(candidates: Iterable[Values]) -> list[Rule]:
    return [rule for rule in map(Rule.of, candidates) if rule is not None]


def _fitting_rules(survey: Survey, is_cropped: bool) -> list[Rule]:
    """The rules that fit best, and equally well, with the simplest first. There is always at least one."""
    measurements = survey.measurements
    size_rules = _SizeRules(survey, is_cropped).fitting()
    crops = _crops(measurements) if is_cropped else [{}]
    placements = list(combinations(placement=choices("placement")))

    # Padding that a rule does not need would only add rules that can never be told apart.
    best: list[Rule] = []
    least = math.inf
    for padding in _paddings(survey):
        framed = (_with_crop(rule.values, crop) | padding for rule in size_rules for crop in crops)
        candidates = (values | placement for values in framed for placement in placements)
        misfit, rules = _fittest(candidates, measurements, _placement_distance, below=least)
        if rules:
            least, best = misfit, rules
        if least == 0:
            break
    return best or size_rules


def _fittest(
    candidates: Iterable[Values], measurements: list[Measurement], distance: Distance, below: float = math.inf
) -> tuple[float, list[Rule]]:
    """The least misfit, and the rules that have it. A rule meets its next measurement only while it is in the lead."""
    rules = _valid_rules(candidates)
    queue = [(0.0, index, 0) for index in range(len(rules))]
    least, best = math.inf, []
    while queue:
        misfit, index, count = heapq.heappop(queue)
        if misfit > least or misfit >= below:
            break
        if count == len(measurements):
            least = misfit
            best.append(rules[index])
            continue
        # The square comes last, because it tells the fewest rules apart.
        measurement = measurements[-1 - count]
        geometry = rules[index].geometry(measurement.source)
        pixels = REFUSED if geometry is None else distance(geometry, measurement)
        # The logarithm keeps one size that is far off from outweighing all the others.
        heapq.heappush(queue, (misfit + math.log1p(pixels), index, count + 1))
    return least, best


def _placement_distance(geometry: Geometry, measured: Measurement) -> float:
    found = *geometry.tensor, *geometry.content, *geometry.padding
    wanted = *measured.tensor, *measured.content, *measured.padding
    return sum(abs(a - b) for a, b in zip(found, wanted, strict=True))


class _SizeRules:
    """Finds how the picture is resized. Without a crop, its new size is the content's, and so is known exactly."""

    def __init__(self, survey: Survey, is_cropped: bool) -> None:
        self.survey = survey
        self.is_cropped = is_cropped
        self.sizes = [it.resized if is_cropped else it.content for it in survey.measurements]
        self.square_side = sum(self.sizes[0]) / 2
        self.slack = min(survey.measurements[0].uncertainty) if is_cropped else 1
        """Two sides that are within so many pixels may have been resized to the same length."""

    def fitting(self) -> list[Rule]:
        misfit, rules = _fittest(self._candidates(), self.survey.measurements, self._distance)
        # If nothing was resized, the other rules fit only because their limits lie beyond the sizes measured.
        is_unresized = misfit == 0 and rules[0].values["resize_mode"] == "none"
        return rules[:1] if is_unresized else rules

    def _distance(self, geometry: Geometry, measured: Measurement) -> float:
        if not self.is_cropped:
            return sum(abs(geometry.resized[axis] - measured.content[axis]) for axis in (0, 1))
        errors = (abs(geometry.resized[axis] - measured.resized[axis]) - measured.uncertainty[axis] for axis in (0, 1))
        return sum(max(error, 0) for error in errors)

    def _candidates(self) -> Iterator[Values]:
        orientation = self.survey.orientation
        yield orientation | {"resize_mode": "none"}
        widths, heights = (self._around(median(sides)) for sides in zip(*self.sizes, strict=True))
        for values in combinations(resize_mode=["stretch"], width=widths, height=heights):
            yield orientation | values
        for multiple in self._multiples():
            roundings = combinations(size_rounding=choices("size_rounding"), size_multiple=[multiple])
            bases = [orientation | rounding for rounding in roundings]
            if not self.is_cropped:
                yield from self._letterboxes(bases)
            yield from self._by_edges(bases, multiple)
            if not self.is_cropped:
                yield from self._nearest_scales(bases, multiple)

    def _multiples(self) -> list[int]:
        if self.is_cropped or len(set(self.sizes)) == 1:
            return [0]
        common = math.gcd(*(round(side) for size in self.sizes for side in size))
        return [0, common] if common > 1 else [0]

    def _around(self, length: float, reach: int = 0) -> list[int]:
        """The lengths that may lie behind a measured one, with the nearest first."""
        if self.is_cropped:
            reach += 1 + round(length * 0.006)
        return [round(length) + offset for offset in sorted(range(-reach, reach + 1), key=abs)]

    def _letterboxes(self, bases: list[Values]) -> Iterator[Values]:
        def bounds(axis: int) -> list[int]:
            tensor = max(it.tensor[axis] for it in self.survey.measurements)
            content = max(it.content[axis] for it in self.survey.measurements)
            return list(dict.fromkeys([tensor, content]))

        options = combinations(
            width=bounds(0), height=bounds(1), allow_upscale=[True, False], size_formula=choices("size_formula")
        )
        letterbox: Values = {"resize_mode": "letterbox"}
        if not self.survey.is_padded:
            letterbox |= NO_LETTERBOX_PADDING
        return (base | values | letterbox for values in options for base in bases)

    def _by_edges(self, bases: list[Values], multiple: int) -> Iterator[Values]:
        """The two edges are found one after the other, since a multiple hides each among many lengths."""
        rules = self._by_shortest_edge(bases, multiple)
        return (rule.values | {"longest_edge": edge} for edge in self._longest_edges(multiple) for rule in rules)

    def _by_shortest_edge(self, bases: list[Values], multiple: int) -> list[Rule]:
        """The rules that best fit the pictures which the longest edge did not limit."""
        limited = self._limited_lengths()
        longest = median(limited) if limited else max(map(max, self.sizes))
        square, *others = self.survey.measurements
        limit = longest - self.slack - multiple
        unlimited = [it for it, size in zip(others, self.sizes[1:], strict=True) if max(size) < limit]

        # Float error can move even the square's side by a pixel: int(509 * (256 / 509)) is 255.
        edges = self._around(self.square_side, max(multiple, 1))
        options = combinations(resize_mode=["shortest_edge", "within_edges"], shortest_edge=edges)
        candidates = (base | values for values in options for base in bases)
        _, rules = _fittest(candidates, [square, *unlimited], self._distance)
        return rules

    def _longest_edges(self, multiple: int) -> list[int]:
        """The lengths that may limit the longer side. 0 is no limit."""
        limited = self._limited_lengths()
        return self._around(median(limited), multiple + 1) if limited else [0]

    def _limited_lengths(self) -> list[float]:
        """The longer sides of the pictures whose shorter side stayed below the square's."""
        return [max(size) for size in self.sizes if min(size) < self.square_side - self.slack]

    def _nearest_scales(self, bases: list[Values], multiple: int) -> Iterator[Values]:
        """Each picture meets either the width or the height, so those are the lengths that come most often."""
        widths, heights = (
            [round(side) for side, _ in Counter(sides).most_common(2)] for sides in zip(*self.sizes, strict=True)
        )
        for goal in combinations(width=widths, height=heights):
            for offset in self._around(0, multiple):
                values = {name: length + offset for name, length in goal.items()}
                yield from (base | values | {"resize_mode": "nearest_scale"} for base in bases)


def _crops(measurements: list[Measurement]) -> list[Values]:
    """A crop is as large as the tensor, unless more padding follows it."""
    tensor = tuple(min(it.tensor[axis] for it in measurements) for axis in (0, 1))
    content = tuple(max(it.content[axis] for it in measurements) for axis in (0, 1))
    sizes = dict.fromkeys([tensor, content])
    return list(combinations(center_crop_size=sizes, crop_rounding=choices("crop_rounding")))


def _with_crop(values: Values, crop: Values) -> Values:
    """A crop that keeps all of a stretched picture is left out."""
    keeps_all = values["resize_mode"] == "stretch" and crop.get("center_crop_size") == (
        values["width"],
        values["height"],
    )
    return values if keeps_all else values | crop


def _paddings(survey: Survey) -> Iterator[Values]:
    yield {}
    if not survey.is_padded:
        return
    widths, heights = ([it.tensor[axis] for it in survey.measurements] for axis in (0, 1))
    least = {"pad_to_size": [min(widths), min(heights)]}
    yield least
    steps = [max(sides) - side for sides in (widths, heights) for side in sides]
    if not any(steps):
        return
    for multiple in _divisors(math.gcd(*steps)):
        yield {"pad_multiple": multiple}
        yield {"pad_to_multiple": multiple}
        yield least | {"pad_to_multiple": multiple}
        yield NO_LETTERBOX_PADDING | {"pad_to_multiple": multiple}


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(number, 1, -1) if number % divisor == 0]
