"""From a curve's choices to its specifications: every combination, checked before anything is fitted."""

import hashlib
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.formula import parse_formula
from rlmem.report.text.curve_summary import CURVE_COLUMN, OUTCOME_COLUMNS
from rlmem.study.file.read import described
from rlmem.study.file.schema import CurveSpec, Study
from rlmem.study.problems import BlockedError, Problems
from rlmem.study.robustness import settings as overrides
from rlmem.study.robustness.settings import Content, Key

MOST_COMBINATIONS = 10_000
TABLE_NAME = "robustness"


@dataclass(frozen=True)
class Specification:
    """One combination: the alternative taken for each choice, and the whole study as they leave it."""

    curve: str
    chosen: dict[str, str]
    content: Content
    target: Key
    term: str | None

    def fingerprints(self) -> dict[str, str]:
        """Of each table, fit and analysis that it needs."""
        parts = overrides.needs(self.content, self.target)
        return {key[1]: fingerprint(self.content, key) for key in parts if key[0] in overrides.NAMED_PARTS}

    def study(self) -> Study:
        """Only the parts that its analysis needs."""
        return validated(overrides.only(self.content, overrides.needs(self.content, self.target)))

    def __str__(self) -> str:
        return ", ".join(f'{choice} = "{alternative}"' for choice, alternative in self.chosen.items())


def fingerprint(content: Content, part: Key) -> str:
    """Equal for two variants exactly when the part, and all that it is computed from, have the same settings."""
    return hashlib.sha256(repr(sorted(overrides.needs(content, part).items())).encode()).hexdigest()


def content_of(study: Study) -> Content:
    return study.model_dump(by_alias=True, exclude_unset=True, include={*overrides.PARTS, "participant", "replace_ids"})


def validated(content: Content) -> Study:
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        problems = error.errors()
        raise RlmemError(described(max(problems, key=lambda found: found["type"] == "extra_forbidden"))) from None


def specifications(study: Study, problems: Problems) -> list[Specification]:
    """Those of every curve. Within a curve, the first is that of each choice's first alternative."""
    found: list[Specification] = []
    with problems.at("robustness"):
        if TABLE_NAME in map(str.casefold, [*study.all_tables, *study.all_calls]):
            raise RlmemError(f"{TABLE_NAME}.csv holds the specifications. Rename the part that has the same name.")
        total = sum(math.prod(map(len, curve.choices.values())) for curve in study.robustness.values())
        if total > MOST_COMBINATIONS:
            raise RlmemError(f"the choices have {total:,} combinations, and the limit is {MOST_COMBINATIONS:,}.")
        for name, curve in study.robustness.items():
            with problems.at(f"robustness.{name}"):
                found += _Planner(study, name, curve, problems).specifications()
    return found


def samples(specifications: list[Specification]) -> dict[str, Specification]:
    """The first specification to use each alternative, by the place to blame if it is faulty."""
    found = {}
    seen: set[tuple[str, tuple[str, str]]] = set()
    for specification in specifications:
        new = [pair for pair in specification.chosen.items() if (specification.curve, pair) not in seen]
        seen.update((specification.curve, pair) for pair in new)
        if len(new) == 1:
            found[_place(specification.curve, *new[0])] = specification
        elif new:
            found[f"robustness.{specification.curve} ({specification})"] = specification
    return found


def same_term(one: str, other: str) -> bool:
    """An interaction's name follows the order of the formula, which an alternative may change."""
    return sorted(one.split(":")) == sorted(other.split(":"))


def _place(curve: str, choice: str, alternative: str) -> str:
    return f'robustness.{curve}.choices.{choice}."{alternative}"'


class _Planner:
    def __init__(self, study: Study, name: str, curve: CurveSpec, problems: Problems) -> None:
        require_choice("analysis", curve.analysis, study.analyses)
        self.name, self.curve, self.problems = name, curve, problems
        self.content, self.target = content_of(study), ("analyses", curve.analysis)
        self.settings: dict[tuple[str, str], dict[Key, Any]] = {}

    def specifications(self) -> list[Specification]:
        choices = self.curve.choices
        for choice in choices.keys() & {CURVE_COLUMN, *OUTCOME_COLUMNS}:
            raise RlmemError(f'the table of specifications has its own column "{choice}". Rename that choice.')
        for rule in self.curve.omit:
            if len(rule) < 2:
                raise RlmemError("omit: each entry names alternatives of two or more choices that do not go together.")
            for choice, alternatives in rule.items():
                require_choice("omit", choice, choices)
                for alternative in alternatives:
                    require_choice(f"omit: {choice}", alternative, choices[choice])
        pairs = [(choice, alternative) for choice in choices for alternative in choices[choice]]
        for choice, alternative in pairs:
            with self.problems.at(_place(self.name, choice, alternative)):
                settings = overrides.settings_of(choices[choice][alternative])
                self._applied(settings)
                self.settings[choice, alternative] = settings
        if len(self.settings) < len(pairs):
            raise BlockedError
        combinations = [dict(zip(choices, chosen, strict=True)) for chosen in itertools.product(*choices.values())]
        if self._omitted(combinations[0]):
            raise RlmemError("omit: the first alternatives are the reference, and must go together. Reorder them.")
        found = [self._specification(chosen) for chosen in combinations if not self._omitted(chosen)]
        self._refuse_idle(found)
        return found

    def _omitted(self, chosen: Mapping[str, str]) -> bool:
        return any(all(chosen[choice] in names for choice, names in rule.items()) for rule in self.curve.omit)

    def _applied(self, settings: Mapping[Key, Any]) -> Content:
        content = self.content
        for key, value in settings.items():
            content = overrides.with_setting(content, key, value)
        if self.curve.analysis not in content["analyses"]:
            raise RlmemError(f'"{self.curve.analysis}" is the analysis under study, and cannot be unset.')
        return content

    def _specification(self, chosen: dict[str, str]) -> Specification:
        owned = [(choice, key) for choice in chosen for key in self.settings[choice, chosen[choice]]]
        for (one, key), (other, rival) in itertools.combinations(owned, 2):
            if one != other and key[: len(rival)] == rival[: len(key)]:
                raise RlmemError(
                    f'{one} = "{chosen[one]}" and {other} = "{chosen[other]}" both set {".".join(min(key, rival))}, '
                    "so one would undo the other. Let them set different keys (each table has its own where, and a "
                    "formula has formula.fixed and formula.random), or make them one choice."
                )
        content = self._applied({key: value for pair in chosen.items() for key, value in self.settings[pair].items()})
        term = content.get("term", self.curve.term)
        specification = Specification(self.name, chosen, content, self.target, term)
        try:
            require_term(term, content["analyses"][self.curve.analysis])
        except RlmemError as error:
            raise RlmemError(f"with {specification}: {error}") from None
        return specification

    def _refuse_idle(self, found: list[Specification]) -> None:
        """A setting that reaches no analysis, or an analysis counted twice, would make a result look steadier."""
        reached: dict[tuple[str, str], set[Key]] = {pair: set() for pair in self.settings}
        for specification in found:
            parts = overrides.needs(specification.content, self.target)
            for pair in specification.chosen.items():
                reached[pair].update(parts)
        for pair, settings in self.settings.items():
            if not reached[pair]:
                raise RlmemError(f'omit leaves out every combination with {pair[0]} = "{pair[1]}".')
            for part in sorted({overrides.part_of(key) for key in settings} - reached[pair] - {("term",)}):
                name, used = ".".join(part), sorted(map(".".join, reached[pair]))
                message = f'{name} is not among what "{self.curve.analysis}" is computed from. {suggest(name, used)}'
                self.problems.add(_place(self.name, *pair), message)
                raise BlockedError
        seen: dict[tuple[str, str | None], Specification] = {}
        for specification in found:
            twin = seen.setdefault((fingerprint(specification.content, self.target), specification.term), specification)
            if twin is not specification:
                raise RlmemError(
                    f"({twin}) and ({specification}) are the same analysis. Remove an alternative, or omit one of them."
                )


def require_term(term: str | None, analysis: Any) -> None:
    """As far as can be told without the data, which name a factor's levels."""
    if not isinstance(analysis, dict) or analysis.get("kind") not in ("mixed_model", "regression"):
        return
    if term is None:
        raise RlmemError("term is missing. Name the coefficient to follow, as the analysis's table does.")
    if "formula" in analysis and term != "(Intercept)" and "|" not in term:
        labels = parse_formula(analysis["formula"]).fixed.labels
        # A coefficient is named after its variables, with a level after each factor. A level may itself hold a colon.
        variables = tuple(variable for label in labels for variable in label.split(":"))
        rest = next((part for part in term.split(":") if part not in variables), None)
        if rest is not None and not rest.startswith(variables):
            raise RlmemError(f'term: "{term}" is not in the formula {analysis["formula"]}. {suggest(term, labels)}')
