"""Checks that a peer does our job."""

from __future__ import annotations

import numpy as np

from .row import Array, Row

SAMPLES = 5000
TOLERANCE_IN_LEVELS = 3


class AnotherJob(Exception):
    pass


def levels(row: Row, tensor: Array) -> Array:
    """A sample of the tensor's pixels, on 0..255. It is the same for all tensors of one shape."""
    pixels, (gain, bias) = row.channels_last(tensor), row.gain_and_bias()
    entries, rows, columns = np.random.default_rng(0).integers(pixels.shape[:3], size=(SAMPLES, 3)).T
    return np.asarray((pixels[entries, rows, columns] - bias) / gain)


def check(row: Row, name: str, found: Array, expected: Array, has_our_filter: bool = True) -> None:
    """Takes the `levels` of a peer and our own. On noise, another filter or place changes most of them."""
    gain, bias = row.gain_and_bias()
    padding = (row.padding() - bias) / gain
    is_content = ~(np.isclose(found, padding, atol=0.2) & np.isclose(expected, padding, atol=0.2))
    if not has_our_filter:
        # A filter that is only like ours gives other values, which still rise and fall with ours.
        if not np.corrcoef(found[is_content], expected[is_content])[0, 1] > 0.5:
            raise AnotherJob(f"the values of {name} do not follow ours")
        return
    share = 1 - np.mean(abs(found - expected)[is_content] <= TOLERANCE_IN_LEVELS)
    # Libraries choose differently between two pixels that are equally near.
    if not share <= (0.5 if row.is_nearest else 0.2):
        raise AnotherJob(f"{share:.0%} of the values of {name} are over {TOLERANCE_IN_LEVELS} levels from ours")
