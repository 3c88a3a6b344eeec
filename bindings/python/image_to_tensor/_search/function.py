"""Calls the user's function, and brings its results into one form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import NoEqualRecipeError
from . import patterns
from .patterns import Array, Size
from .queries import choices

# An augmentation that acts on one picture in ten goes unnoticed in 1 of 800 such checks.
REPEATS = 64


class Function:
    """The function under study. Its results have the shape (height, width, channels), whatever its layout."""

    def __init__(self, preprocess: Callable[[Any], object]) -> None:
        if not callable(preprocess):
            raise TypeError(f"`preprocess` is of type {type(preprocess).__name__}: give a function")
        self._preprocess = preprocess
        self._sizes_tried: set[Size] = set()
        self.failures: dict[Size, Exception] = {}
        """What the function raised, by the picture's size."""
        self.form: tuple[str, str, int] | None = None
        """The layout, the type and the number of channels of its first result, which all the others must share."""

    def __call__(self, picture: Array) -> Array | None:
        """None if the function raises."""
        size = picture.shape[1], picture.shape[0]
        self._sizes_tried.add(size)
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
        need = "It must take a (height, width, 3) RGB array of uint8, of any size"
        error = NoEqualRecipeError(f"{self.describe_failures()}. {need}")
        error.__cause__ = next(iter(self.failures.values()))
        return error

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
