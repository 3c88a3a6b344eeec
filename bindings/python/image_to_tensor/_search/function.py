"""Calls the user's function, and brings its results into one form."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from .._errors import NoEqualRecipeError
from . import patterns
from .patterns import Array, Size
from .queries import choices

# An augmentation that acts on one picture in ten goes unnoticed in 1 of 800 such checks.
REPEATS = 64
ENCODINGS = "rgb8", "bgr8"
# The engine refuses a larger frame, so no picture of that size should be made.
LONGEST_SIDE = 16_384


class Function:
    """The function under study. Its results have the shape (height, width, channels), whatever its layout."""

    def __init__(self, preprocess: Callable[[Any], object], encoding: str, sizes: Iterable[Size]) -> None:
        if not callable(preprocess):
            raise TypeError(f"`preprocess` is of type {type(preprocess).__name__}: give a function")
        if encoding not in ENCODINGS:
            raise ValueError(f"`encoding` is {encoding!r}: expected one of {', '.join(ENCODINGS)}")
        self._preprocess = preprocess
        self._is_bgr = encoding == "bgr8"
        self.own_sizes = _checked_sizes(sizes)
        """The sizes of the user's cameras."""
        self._sizes_tried: set[Size] = set()
        self.failures: dict[Size, Exception] = {}
        """What the function raised, by the picture's size."""
        self.form: tuple[str, str, int] | None = None
        """The layout, the type and the number of channels of its first result, which all the others must share."""

    def __call__(self, picture: Array) -> Array | None:
        """The result for an RGB picture, or None if the function raises."""
        size = picture.shape[1], picture.shape[0]
        self._sizes_tried.add(size)
        if self._is_bgr:
            picture = picture[..., ::-1]
        try:
            # The function may change its argument.
            result = self._preprocess(picture.copy())
        except Exception as error:
            self.failures.setdefault(size, error)
            return None
        return self._channels_last(_as_array(result), size)

    def require(self, picture: Array) -> Array:
        """The result for a picture that the search cannot do without."""
        result = self(picture)
        if result is None:
            raise self.failure_error()
        return result

    def describe_failures(self) -> str:
        size, error = next(iter(self.failures.items()))
        count = f"{len(self.failures)} of the {len(self._sizes_tried)} sizes tried"
        return f"the function raised at {count}, first at {patterns.name_of(size)}: {error!r}"

    def failure_error(self) -> NoEqualRecipeError:
        cause = next(iter(self.failures.values()))
        colors = "BGR" if self._is_bgr else "RGB"
        need = f"It must take a (height, width, 3) {colors} array of uint8, of any size"
        # These are what code for Pillow's images raises when it is given an array.
        if isinstance(cause, TypeError | AttributeError) and self.form is None:
            need += (
                ". If it takes a Pillow image, as torchvision's transforms do, "
                "give `lambda rgb: transform(Image.fromarray(rgb))`"
            )
        error = NoEqualRecipeError(f"{self.describe_failures()}. {need}")
        error.__cause__ = cause
        return error

    def check_own_sizes(self) -> None:
        """Other sizes may be left out of the proof, but the user asked for these."""
        for size in self.own_sizes:
            if self(patterns.noise(size)) is None:
                cause = self.failures[size]
                message = f"the function raised at {patterns.name_of(size)}, which is in `sizes`: {cause!r}"
                raise NoEqualRecipeError(message) from cause

    def check_repeatable(self) -> None:
        picture = patterns.noise(patterns.SQUARE)
        first = self(picture)
        if first is None:
            return
        for _ in range(REPEATS):
            again = self(picture)
            if again is None or not np.array_equal(first, again):
                raise NoEqualRecipeError(
                    "the function is random: it gave two results for one picture. "
                    "Give the preprocessing for evaluation, without augmentation"
                ) from None

    def _channels_last(self, array: Array, size: Size) -> Array:
        returned = f"for a {patterns.name_of(size)} picture, the function returned"
        shape = array.shape
        if array.ndim == 4 and len(array) == 1:
            array = array[0]
        elif array.ndim == 2:
            array = array[None]
        if array.ndim != 3 or array.size == 0 or not {array.shape[0], array.shape[2]} & {1, 3}:
            raise NoEqualRecipeError(
                f"{returned} the shape {shape}: expected one picture, with 1 or 3 channels first or last"
            )
        if not np.isfinite(array).all():
            raise NoEqualRecipeError(
                f"{returned} NaN or infinity. If it divides by the picture's own contrast, no recipe can equal it"
            )
        layout = self.form[0] if self.form else "nchw" if len(array) in (1, 3) else "nhwc"
        if layout == "nchw":
            array = array.transpose(1, 2, 0)
        form = layout, array.dtype.name, array.shape[2]
        if self.form not in (None, form):
            raise NoEqualRecipeError(
                f"{returned} {array.dtype} of shape {shape}, which has another type, layout or number of channels "
                "than its first result"
            )
        self.form = form
        return array


def _checked_sizes(sizes: Any) -> list[Size]:
    need = "give a list of (width, height) in whole pixels, such as [(1280, 720)]"
    try:
        pairs = [(width, height) for width, height in sizes]
    except (TypeError, ValueError):
        raise TypeError(f"`sizes` is {sizes!r}: {need}") from None
    for pair in pairs:
        if not all(isinstance(side, Integral) for side in pair):
            raise TypeError(f"`sizes` has {pair!r}: {need}")
        if min(pair) < 1 or max(pair) > LONGEST_SIDE:
            raise ValueError(f"`sizes` has {pair!r}: a frame has 1 to {LONGEST_SIDE} pixels a side")
    return list(dict.fromkeys((int(width), int(height)) for width, height in pairs))


def _as_array(result: Any) -> Array:
    """A copy, since the function may use its buffer again."""
    types = choices("dtype")
    if hasattr(result, "detach"):
        dtype = str(result.dtype).removeprefix("torch.")
        if dtype in (*types, "float64"):
            result = result.detach().cpu().numpy()
    elif hasattr(result, "__array__") or hasattr(result, "__array_interface__"):
        result = np.asarray(result)
        dtype = result.dtype.name
    else:
        raise TypeError(
            f"the function returned a value of type {type(result).__name__}: "
            "return only the model's input, as a NumPy array or a PyTorch tensor"
        )
    # NumPy's arithmetic gives float64 unasked, and the model then gets float32.
    if dtype == "float64":
        dtype = "float32"
    if dtype not in types:
        raise TypeError(f"the function returned elements of type {dtype}: expected one of {', '.join(types)}")
    return np.array(result, dtype)
