"""This package's warnings."""

import warnings
from collections.abc import Iterable


class PreprocessingWarning(UserWarning):
    """Something is valid, but probably not what was meant."""


def warn(texts: Iterable[str], stacklevel: int) -> None:
    """`stacklevel` counts from the caller, as it does in `warnings.warn`."""
    for text in texts:
        warnings.warn(text, PreprocessingWarning, stacklevel=stacklevel + 1)
