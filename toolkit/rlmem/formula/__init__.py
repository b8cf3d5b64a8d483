"""R's formulas and expressions: parsing, evaluation and model matrices.

formulaic is not used. On a table of 11,309 rows it took 0.7 s to import and 5 ms for the fixed effects alone, where
this package takes 0.04 s and 2 ms for the whole design. It would also need R's names, column order and
operators put back, and it runs a formula's text as Python.
"""

from rlmem.formula.design import Design, NewRows, build_design
from rlmem.formula.evaluation import evaluate, expression_columns
from rlmem.formula.groups import RandomBlock
from rlmem.formula.terms import Formula, parse_formula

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
