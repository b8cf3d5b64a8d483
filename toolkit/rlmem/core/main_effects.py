"""Further tests of a model's terms. They follow main effects, so the order of a factor's levels does not matter."""

from collections.abc import Collection

import pandas as pd

from rlmem.core.result import MAIN_EFFECTS, SIMPLE_EFFECTS, Result


def settings(fit: Result, terms: Collection[str], averaged: bool = True) -> dict[str, pd.DataFrame]:
    """The detail that says where those of the `terms` hold that are no average over all that they interact with.

    Unless they are `averaged`, the terms are the fit's own coefficients.
    """
    held = fit.details.get(SIMPLE_EFFECTS, pd.DataFrame(columns=["term", "test", "where"]))
    held = held[held.term.isin(terms) & (held.test == "coefficient")]
    if averaged and MAIN_EFFECTS in fit.details:
        left = held.term.map(fit.details[MAIN_EFFECTS].set_index("term")["where"])
        held = held.assign(where=held["where"].mask(left.notna(), left))[left != ""]
    return {SIMPLE_EFFECTS: held.reset_index(drop=True)} if len(held) else {}


def setting_sentences(fit: Result, terms: Collection[str], averaged: bool = True) -> list[str]:
    """The same in words, with the factors over which the terms are averaged."""
    sentences = []
    if averaged and MAIN_EFFECTS in fit.details:
        for row in fit.details[MAIN_EFFECTS].itertuples():
            if row.term in terms:
                factors = '" and "'.join(str(row.over).split(" and "))
                sentences.append(f'The effect of "{row.term}" is its average over the levels of "{factors}".')
    for held in settings(fit, terms, averaged).values():
        sentences += [
            f'The effect of "{row.term}" holds at {row.where}, and is no main effect.' for row in held.itertuples()
        ]
    return sentences
