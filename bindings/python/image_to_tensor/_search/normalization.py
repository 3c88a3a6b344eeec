"""Finds the numbers that turn levels into the function's elements: its own bits if possible, and then the shortest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from .comparing import NORMALIZATION_BOUND, half_step
from .function import Function
from .levels import Channel, channels_of
from .measuring import Survey
from .patterns import Array
from .queries import Rule, Values, recipe_of

USUAL_DIVISORS = [255.0, 1.0, 127.5, 128.0, 256.0]
# Integers do not show where normalisation ends and quantisation begins, so the usual ones are tried. These are the
# divisor, and the first channel's mean and standard deviation.
USUAL_NORMALIZATIONS = [(1.0, 0.0, 1.0), (255.0, 0.0, 1.0), (127.5, 1.0, 1.0), (255.0, 0.485, 0.229)]


class Grade(IntEnum):
    """How well some numbers give the function's elements. A lower grade is better."""

    EXACT = 0
    WITHIN_BOUND = 1
    DIFFERENT = 2


class BestRow(NamedTuple):
    grade: Grade
    row: int


class Scale(NamedTuple):
    """The parameters that all the channels share."""

    divide_by: float
    quant_scale: float = 1.0
    quant_zero_point: int = 0


@dataclass(frozen=True)
class Fit:
    grade: Grade
    mean: float
    std: float


def fit_normalization(function: Function, survey: Survey, rule: Rule) -> Values:
    """Every parameter but the geometry and the filter."""
    channels = channels_of(function, rule)
    options = [(scale, [_fit(channel, scale) for channel in channels]) for scale in _scales(channels[0])]
    padding = next((it.pad_elements for it in survey.measurements if it.pad_elements is not None), None)
    for scale, fits in sorted(options, key=lambda option: _cost(*option)):
        values = survey.form | scale._asdict() | {"mean": [it.mean for it in fits], "std": [it.std for it in fits]}
        if padding is not None:
            values["pad_value"] = [_pad_value(element, scale, fit) for element, fit in zip(padding, fits, strict=True)]
        # A grey recipe equals the defaults only if its lists are as long as theirs.
        values |= {name: values[name] * (3 // len(fits)) for name in ("mean", "std")}
        with suppress(ValueError):
            recipe_of(values)
            return values
    # No recipe is like it, as when it takes a threshold, so the nearest keeps the plain pixels.
    return survey.form | {"quant_zero_point": -128 if survey.form["dtype"] == "int8" else 0}


def _cost(scale: Scale, fits: list[Fit]) -> tuple[Grade, bool, int]:
    numbers = {it.mean for it in fits} - {0.0}, {it.std for it in fits} - {1.0}, {scale.quant_scale} - {1.0}
    length = sum(_length(number) for group in numbers for number in group)
    if scale.divide_by not in USUAL_DIVISORS:
        length += _length(scale.divide_by)
    # People give a mean and a standard deviation of pixels on 0..1 or 0..255, even where other numbers are shorter.
    is_unusual = any(it.mean < 0 or (it.std != 1 and scale.divide_by not in (1, 255)) for it in fits)
    return max(it.grade for it in fits), is_unusual, length


@lru_cache(1024)
def _length(number: float) -> int:
    return len(repr(number).removesuffix(".0"))


def _scales(first: Channel) -> Iterator[Scale]:
    if first.gain <= 0:
        return
    if first.elements.dtype.kind == "f":
        divisors = dict.fromkeys(USUAL_DIVISORS + _readable(1 / first.gain, neighbors=0))
        yield from (Scale(divisor) for divisor in divisors if divisor > 0)
        return
    for divisor, mean, std in USUAL_NORMALIZATIONS:
        step = 1 / (first.gain * divisor * std)
        zero_point = round(first.offset + mean / std / step)
        yield from (Scale(divisor, it, zero_point) for it in _readable(step, neighbors=0) if it > 0)


def _readable(number: float, neighbors: int = 3) -> list[float]:
    """The number with ever more decimals, and then the float32 values around it."""
    rounded = [round(float(number), decimals) + 0.0 for decimals in range(9)]
    narrow = np.float32(number)
    nearby = [narrow + np.float32(steps) * np.spacing(narrow) for steps in range(-neighbors, neighbors + 1)]
    return sorted(dict.fromkeys(float(str(np.float32(it))) for it in [*rounded, *nearby]), key=_length)


def _fit(channel: Channel, scale: Scale) -> Fit:
    std = 1 / ((channel.gain or 1.0) * scale.divide_by * scale.quant_scale)
    mean = (scale.quant_zero_point - channel.offset) * scale.quant_scale * std
    pairs = [pair for pair in product(_readable(mean), _readable(abs(std))) if pair[1] > 0]
    pairs.sort(key=lambda pair: _length(pair[0]) + _length(pair[1]))
    means, stds = np.array(pairs, np.float32).T[..., None]
    best = _first_best(_unrounded(channel.levels, scale, means, stds), channel.elements, scale, channel.gain)
    return Fit(best.grade, *pairs[best.row])


def _pad_value(element: Array, scale: Scale, fit: Fit) -> float:
    gain = 1 / (scale.divide_by * fit.std * scale.quant_scale)
    level = (float(element) - scale.quant_zero_point) / gain + fit.mean * scale.divide_by
    levels = [min(max(it, 0.0), 255.0) for it in _readable(level)]
    unrounded = _unrounded(
        np.array(levels)[:, None], scale, np.array(fit.mean, np.float32), np.array(fit.std, np.float32)
    )
    return levels[_first_best(unrounded, np.array([element]), scale, gain).row]


def _unrounded(levels: Array, scale: Scale, mean: Array, std: Array) -> Array:
    """The engine's arithmetic, up to its rounding, for many numbers at once. The proof uses the engine itself."""
    values = (levels.astype(np.float32) / np.float32(scale.divide_by) - mean) / std
    return np.asarray(values / np.float32(scale.quant_scale))


def _first_best(unrounded: Array, elements: Array, scale: Scale, gain: float) -> BestRow:
    """The best grade that a row of `unrounded` has, and the first row that has it."""
    is_integer = elements.dtype.kind != "f"
    if is_integer:
        limits = np.iinfo(elements.dtype)
        rounded = (np.rint(unrounded) + scale.quant_zero_point).clip(limits.min, limits.max)
    else:
        with np.errstate(over="ignore"):
            rounded = unrounded.astype(elements.dtype)
    is_exact = (rounded == elements).all(axis=1)
    if is_exact.any():
        return BestRow(Grade.EXACT, int(is_exact.argmax()))
    if not is_integer:
        slack = half_step(elements) if elements.dtype == np.float16 else 0
        # Half the bound leaves the other half for the values between the levels.
        is_within = (np.abs(unrounded - elements) - slack <= abs(gain) * NORMALIZATION_BOUND / 2).all(axis=1)
        if is_within.any():
            return BestRow(Grade.WITHIN_BOUND, int(is_within.argmax()))
    # Short numbers that are about as near as the best make a more useful nearest recipe.
    errors = np.abs(rounded.astype(np.float64) - elements).mean(axis=1)
    is_near = errors <= errors.min() * 1.05 + abs(gain) * NORMALIZATION_BOUND * 10
    return BestRow(Grade.DIFFERENT, int(is_near.argmax()))
