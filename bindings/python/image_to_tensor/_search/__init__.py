"""Finds the recipe that equals a Python function.

`measuring` watches what the function does to simple pictures. `rules` lists the geometries that fit, and
`normalization` finds the numbers that do. `contest` lets pictures of noise decide among those and the filters, and
`proof` holds the winner to other sizes and contents. A recipe's geometry and pixels always come from the engine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._errors import NoEqualRecipeError
from .._recipe import Recipe
from .._warnings import warn
from .comparing import Comparer
from .contest import best_candidate
from .function import Function
from .measuring import Survey, survey_of
from .normalization import fit_normalization
from .patterns import Size
from .proof import Proof, prove
from .rules import rule_families

SWAPPED_COLORS = (
    "the function swaps red and blue, as code for cv2.imread's BGR does, but it was given RGB. "
    'If it expects BGR, give encoding="bgr8", or the model will get the wrong colours. '
    'If it expects RGB, give encoding="rgb8"'
)


def find_recipe(preprocess: Callable[[Any], object], encoding: str | None, sizes: Iterable[Size]) -> Recipe:
    function = Function(preprocess, "rgb8" if encoding is None else encoding, sizes)
    try:
        survey = survey_of(function)
        if encoding is None and survey.swaps_colors:
            warn([SWAPPED_COLORS], stacklevel=3)
        function.check_own_sizes()
        proof = _best_proof(function, survey)
        if proof.differences:
            raise proof.refusal()
    except NoEqualRecipeError:
        # Chance would explain any failure, and is what the user must then hear of.
        function.check_repeatable()
        raise
    if function.failures:
        warn([f"{function.describe_failures()}. The recipe is not proven at those sizes"], stacklevel=3)
    return proof.recipe


def _best_proof(function: Function, survey: Survey) -> Proof:
    best = None
    for rules in rule_families(survey):
        comparer = Comparer(fit_normalization(function, survey, rules[0]), survey.gains)
        proof = prove(function, comparer, best_candidate(function, comparer, rules))
        if not proof.differences:
            return proof
        if best is None or proof.is_nearer_than(best):
            best = proof
    assert best is not None
    return best
