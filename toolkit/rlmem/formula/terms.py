"""R's formula algebra: from the tree to lists of terms, with the random terms split off."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from rlmem.core.errors import RlmemError
from rlmem.formula.syntax import Node, parse

MOST_TERMS = 1000

# A term is the set of its variables, each by its text.
Term = frozenset[str]
_ALGEBRA = ("+", "-", "*", "/", ":", "^", "%in%", "(")


@dataclass(frozen=True)
class Terms:
    """One side of a model, expanded: `terms` lists each term's variables, both in R's order."""

    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...] = ()
    nestings: tuple[Node, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(":".join(variable.text for variable in term) for term in self.terms)

    @property
    def variables(self) -> tuple[Node, ...]:
        return _each_once(variable for term in self.terms for variable in term)


@dataclass(frozen=True)
class RandomTerm:
    """`(effects | group)`, where the group is every combination of `factors` that occurs."""

    effects: Terms
    factors: tuple[Node, ...]
    correlated: bool

    @property
    def group(self) -> str:
        return ":".join(factor.title for factor in self.factors)

    def __str__(self) -> str:
        effects = " + ".join(["1" if self.effects.intercept else "0", *self.effects.labels])
        return f"({effects} {'|' if self.correlated else '||'} {':'.join(factor.text for factor in self.factors)})"


@dataclass(frozen=True)
class Formula:
    """A parsed formula. `text` is as it was written, and `response` is None in `~ x`."""

    text: str
    tree: Node
    response: Node | None
    fixed: Terms
    random: tuple[RandomTerm, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.tree.columns

    @property
    def sides(self) -> tuple[Terms, ...]:
        return (self.fixed, *(term.effects for term in self.random))

    @property
    def predictors(self) -> tuple[Node, ...]:
        """The variables of the fixed and the random effects."""
        return _each_once(variable for side in self.sides for variable in side.variables)

    @property
    def variables(self) -> tuple[Node, ...]:
        """The outcome, the predictors and the offsets."""
        return _each_once(filter(None, [self.response, *self.predictors, *self.fixed.offsets]))

    @property
    def groupings(self) -> tuple[Node, ...]:
        """The factors after the bars."""
        return _each_once(factor for term in self.random for factor in term.factors)

    def __str__(self) -> str:
        return self.tree.text

    def __repr__(self) -> str:
        return f"Formula({self.tree.text!r})"


def parse_formula(text: str) -> Formula:
    """Parse a formula in the notation of R and lme4, such as `old ~ a * b + (1 + a || subject)`."""
    if not isinstance(text, str):
        raise RlmemError(f'formula: expected text such as "y ~ x + (1 | id)", not {type(text).__name__}.')
    return _parse_formula(text)


@lru_cache(maxsize=64)
def _parse_formula(text: str) -> Formula:
    tree = parse(text, "formula")
    if not tree.is_operator("~") or sum(node.is_operator("~") for node in tree.walk()) > 1:
        raise RlmemError('The formula needs one "~" between the outcome and the predictors, as in y ~ x.')
    response = tree.parts[0].without_brackets() if len(tree.parts) == 2 else None
    expansion = _Expansion(allow_random=True)
    fixed = expansion.finish(tree.parts[-1])
    formula = Formula(text, tree, response, fixed, tuple(term for bar in expansion.bars for term in _random_terms(bar)))
    if response is not None:
        outcome = set(response.columns)
        if not outcome:
            raise RlmemError(f"The outcome {response.text} names no column. Column names go bare or in backticks.")
        for variable in (*formula.predictors, *formula.groupings):
            if outcome <= set(variable.columns):
                raise RlmemError(f'The outcome is also on the right of "~", in {variable.text}. Remove it there.')
    return formula


def _random_terms(bar: Node) -> list[RandomTerm]:
    effects = _Expansion(allow_random=False).finish(bar.parts[0])
    if effects.offsets or not (effects.intercept or effects.terms):
        raise RlmemError(f"({bar.text}) must list an intercept or slopes, and no offset, before the bar.")
    groups = _groups(bar.parts[1], bar)
    for factors in groups:
        if len(factors) == 1 and factors[0] in effects.variables:
            raise RlmemError(f"In ({bar.text}), {factors[0].text} cannot vary within itself. Remove it before the bar.")
    return [RandomTerm(effects, factors, bar.value == "|") for factors in groups]


def _groups(node: Node, bar: Node) -> list[tuple[Node, ...]]:
    """The groupings after a bar, innermost first and named as in lme4: a/b gives b:a and a."""
    node = node.without_brackets()
    if node.is_operator("/", ":"):
        left, right = _groups(node.parts[0], bar), _groups(node.parts[1], bar)
        if node.value == "/":
            return [tuple(dict.fromkeys(inner + left[0])) for inner in right] + left
        if len(left) == len(right) == 1:
            return [tuple(dict.fromkeys(left[0] + right[0]))]
    if node.kind == "operator" or not node.columns:
        raise RlmemError(
            f"In ({bar.text}), the part after the bar must be a grouping column, a:b or a/b. "
            "Give crossed groups a term each, as in (1 | id) + (1 | item)."
        )
    return [(node,)]


class _Expansion:
    """Expands one side of a model, collecting what it meets on the way."""

    def __init__(self, allow_random: bool) -> None:
        self.allow_random = allow_random
        self.intercept = True
        self.variables: dict[str, Node] = {}
        self.bars: list[Node] = []
        self.offsets: dict[str, Node] = {}
        self.nestings: list[Node] = []

    def finish(self, node: Node) -> Terms:
        terms = sorted(self.expand(node, added=True, alone=True), key=len)
        ordered = tuple(tuple(node for text, node in self.variables.items() if text in term) for term in terms)
        return Terms(self.intercept, ordered, tuple(self.offsets.values()), tuple(self.nestings))

    def expand(self, node: Node, added: bool, alone: bool) -> list[Term]:
        """The terms of `node`. It is `added` unless it follows a minus, and `alone` unless inside an interaction."""
        if not node.is_operator(*_ALGEBRA):
            return self.single(node, added, alone, bracketed=False)
        first, last = node.parts[0], node.parts[-1]
        if node.value == "(":
            if first.is_operator(*_ALGEBRA):
                return self.expand(first, added, alone)
            return self.single(first, added, alone, bracketed=True)
        if node.value == "^":
            return self.power(node, self.expand(first, added, False))
        if node.value not in "+-":
            return self.interact(node, self.expand(first, added, False), self.expand(last, added, False))
        left = self.expand(first, added, alone) if len(node.parts) == 2 else []
        right = self.expand(last, added == (node.value == "+"), alone)
        if node.value == "+":
            return _distinct(left + right)
        if right and not set(left) & set(right):
            raise RlmemError(
                f'"- {last.text}" removes nothing, since no such term stands before it. To subtract, write '
                "I(a - b); a column with a hyphen in its name needs backticks, as in `study-time`."
            )
        return [term for term in left if term not in right]

    def single(self, node: Node, added: bool, alone: bool, bracketed: bool) -> list[Term]:
        if node.kind == "number" and float(node.value) in (0, 1):
            self.intercept = added == bool(float(node.value))
            return []
        if node.is_operator("|", "||"):
            if not (bracketed and self.allow_random):
                raise RlmemError(f'Each random term needs its own brackets, as in y ~ x + (1 | id): see "{node.text}".')
            if not (added and alone):
                raise RlmemError(f'The random term ({node.text}) must be joined to the formula with "+".')
            self.bars.append(node)
            return []
        if node.is_call("diag", "us") and len(node.parts) == 1 and node.parts[0].is_operator("|"):
            bar = node.parts[0] if node.value == "us" else replace(node.parts[0], value="||")
            return self.single(bar, added, alone, bracketed=True)
        if node.is_call("offset"):
            if not (added and alone) or node.keywords != ("",):
                raise RlmemError(f'{node.text} must have one argument and be joined to the formula with "+".')
            self.offsets[node.text] = node.parts[0]
            return []
        if node.text == ".":
            raise RlmemError('"." for all other columns is not supported. Name the predictors.')
        if not node.columns:
            raise RlmemError(
                f"{node.text} cannot be a term. Arithmetic goes inside I(), as in I(x / 100), and a column name goes "
                "bare or in backticks."
            )
        if node.kind == "operator" and not bracketed:
            raise RlmemError(f'"{node.text}" would be read as one predictor. Put the calculation inside I().')
        self.variables.setdefault(node.text, node)
        return [frozenset([node.text])]

    def interact(self, node: Node, left: list[Term], right: list[Term]) -> list[Term]:
        if not left or not right or (left == right and len(left) == 1):
            raise RlmemError(f"In a formula, {node.text} is not arithmetic. Write I({node.text}).")
        if node.value == "/":
            self.nestings.append(node)
            return _distinct(left + _products([frozenset().union(*left)], right))
        if node.value == "%in%":
            return _products(left, [frozenset().union(*right)])
        return _distinct((left + right if node.value == "*" else []) + _products(left, right))

    def power(self, node: Node, base: list[Term]) -> list[Term]:
        exponent = node.parts[1].without_brackets()
        order = float(exponent.value) if exponent.kind == "number" else 0.0
        if len(base) < 2 or order < 1 or not order.is_integer():
            raise RlmemError(
                f'In a formula, "^" crosses terms, as in (a + b)^2, so {node.text} is not a power. '
                f"Write I({node.text})."
            )
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = _products(base, terms)
        return terms


def _each_once(variables: Iterable[Node]) -> tuple[Node, ...]:
    return tuple({variable.text: variable for variable in variables}.values())


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    terms: list[Term] = []
    for first in left:
        terms = _distinct(terms + [first | second for second in right])
    return terms


def _distinct(terms: list[Term]) -> list[Term]:
    terms = list(dict.fromkeys(terms))
    if len(terms) > MOST_TERMS:
        raise RlmemError(f"The formula expands to more than {MOST_TERMS:,} terms.")
    return terms
