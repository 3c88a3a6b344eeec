"""This package's own errors. The native module has the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._recipe import Recipe
    from ._search.comparing import Difference


class NoEqualRecipeError(ValueError):
    """`Recipe.from_function` found no recipe that equals the function.

    `nearest` is None if the function is too unlike any recipe. `differences` has an item for each failed picture.
    """

    def __init__(self, message: str, nearest: Recipe | None = None, differences: Sequence[Difference] = ()) -> None:
        super().__init__(message)
        self.nearest = nearest
        self.differences = list(differences)
