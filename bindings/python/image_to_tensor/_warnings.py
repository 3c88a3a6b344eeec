"""This package's warnings."""

import warnings
from collections.abc import Iterable

from ._native import PreprocessingWarning


def warn(texts: Iterable[str], stacklevel: int) -> None:
    """`stacklevel` counts from the caller, as it does in `warnings.warn`."""
    for text in texts:
        warnings.warn(text, PreprocessingWarning, stacklevel=stacklevel + 1)
