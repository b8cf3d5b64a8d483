"""R's formulas and expressions: parsing, evaluation and model matrices."""

from rlmem.stats.formula.design import Design, NewRows, build_design
from rlmem.stats.formula.evaluation import evaluate, expression_columns
from rlmem.stats.formula.groups import RandomBlock
from rlmem.stats.formula.terms import Formula, parse_formula

__all__ = [
    "Design",
    "Formula",
    "NewRows",
    "RandomBlock",
    "build_design",
    "evaluate",
    "expression_columns",
    "parse_formula",
]
