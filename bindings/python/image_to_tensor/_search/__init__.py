"""Finds the recipe that equals a Python function.

`measuring` watches what the function does to simple pictures. `rules` lists the geometries that fit, and
`normalization` finds the numbers that do. `contest` lets pictures of noise decide among those and the filters, and
`proof` holds the winner to other sizes and contents. A recipe's geometry and pixels always come from the engine.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._errors import NoEqualRecipeError
from .._recipe import Recipe
from .._warnings import warn
from .comparing import Comparer
from .contest import best_candidate
from .function import Function
from .measuring import survey_of
from .normalization import fit_normalization
from .proof import Proof, prove
from .rules import rule_families


def find_recipe(preprocess: Callable[[Any], object]) -> Recipe:
    function = Function(preprocess)
    try:
        proof = _best_proof(function)
        if proof.differences:
            raise NoEqualRecipeError(proof.refusal(), proof.recipe, proof.differences)
    except NoEqualRecipeError:
        # Chance would explain any failure, and is what the user must then hear of.
        function.check_repeatable()
        raise
    if function.failures:
        warn([f"{function.describe_failures()}. The recipe is not proven at those sizes"], stacklevel=3)
    return proof.recipe


def _best_proof(function: Function) -> Proof:
    survey = survey_of(function)
    best = None
    for rules in rule_families(survey):
        comparer = Comparer(fit_normalization(function, survey, rules[0]), survey.gains)
        proof = prove(function, comparer, best_candidate(function, comparer, rules))
        if not proof.differences:
            return proof
        # Each proof has sizes of its own, so only a clear gain counts.
        if best is None or proof.distance < 0.8 * best.distance:
            best = proof
    assert best is not None
    return best
