"""From a curve's choices to its specifications: every combination, checked before anything is fitted."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.core.problems import BlockedError, Problems
from rlmem.pipeline.steps import Graph
from rlmem.report.text.curve_summary import CURVE_COLUMN, OUTCOME_COLUMNS
from rlmem.study.call_step import CallStep
from rlmem.study.file.read import described
from rlmem.study.file.schema import CurveSpec, Study
from rlmem.study.graph import require_term, study_graph
from rlmem.study.loading import LoadedStudy
from rlmem.study.robustness.settings import Content, Key, place_of, settings_of, with_setting

MOST_COMBINATIONS = 10_000
TABLE_NAME = "robustness"


@dataclass(frozen=True, eq=False)
class Specification:
    """One combination of alternatives.

    Attributes:
        chosen: The alternative that is taken for each choice.
        study: The whole study as they leave it.
        graph: The steps that its analysis needs. That analysis is the last.
        fault: If its settings do not go together, why. Then it has no steps.
    """

    curve: str
    chosen: dict[str, str]
    term: str | None
    study: Study
    graph: Graph = field(default_factory=lambda: Graph([]))
    fault: str = ""

    @property
    def last(self) -> CallStep:
        *_, step = self.graph
        assert isinstance(step, CallStep)
        return step

    def __str__(self) -> str:
        return ", ".join(f'{choice} = "{alternative}"' for choice, alternative in self.chosen.items())


def validated(content: Content) -> Study:
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        problems = error.errors()
        raise RlmemError(described(max(problems, key=lambda found: found["type"] == "extra_forbidden"))) from None


def specifications(loaded: LoadedStudy) -> list[Specification]:
    """Those of every curve. Within a curve, the first is that of each choice's first alternative."""
    study, problems = loaded.spec, loaded.work.problems
    found: list[Specification] = []
    with problems.at("robustness"):
        if TABLE_NAME in map(str.casefold, [*study.all_tables, *study.all_calls]):
            raise RlmemError(f"{TABLE_NAME}.csv holds the specifications. Rename the part that has the same name.")
        total = sum(math.prod(map(len, curve.choices.values())) for curve in study.robustness.values())
        if total > MOST_COMBINATIONS:
            raise RlmemError(f"the choices have {total:,} combinations, and the limit is {MOST_COMBINATIONS:,}.")
        for name, curve in study.robustness.items():
            with problems.at(f"robustness.{name}"):
                found += _Planner(loaded, name, curve).specifications()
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


def _place(curve: str, choice: str, alternative: str) -> str:
    return f'robustness.{curve}.choices.{choice}."{alternative}"'


class _Planner:
    def __init__(self, study: LoadedStudy, name: str, curve: CurveSpec) -> None:
        require_choice("analysis", curve.analysis, study.spec.analyses)
        if curve.analysis not in study.graph.steps:
            raise BlockedError
        self.study, self.name, self.curve, self.problems = study, name, curve, study.work.problems
        self.settings: dict[tuple[str, str], dict[Key, Any]] = {}

    def specifications(self) -> list[Specification]:
        choices = self.curve.choices
        if taken := choices.keys() & {CURVE_COLUMN, *OUTCOME_COLUMNS}:
            raise RlmemError(f'the table of specifications has its own column "{min(taken)}". Rename that choice.')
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
                settings = settings_of(choices[choice][alternative])
                self._applied(settings)
                self.settings[choice, alternative] = settings
        if len(self.settings) < len(pairs):
            raise BlockedError
        combinations = [dict(zip(choices, chosen, strict=True)) for chosen in itertools.product(*choices.values())]
        if self._omitted(combinations[0]):
            raise RlmemError("omit: the first alternatives are the reference, and must go together. Reorder them.")
        found = [self._specification(chosen) for chosen in combinations if not self._omitted(chosen)]
        # Each alternative must work where it is first used. A later combination that does not is a failed row.
        if faulty := {place: sample for place, sample in samples(found).items() if sample.fault}:
            self._refuse_faulty(faulty)
        else:
            self._refuse_idle(found)
        return found

    def _omitted(self, chosen: Mapping[str, str]) -> bool:
        return any(all(chosen[choice] in names for choice, names in rule.items()) for rule in self.curve.omit)

    def _applied(self, settings: Mapping[Key, Any]) -> Content:
        content = {name: value for name, value in self.study.spec if name in self.study.spec.model_fields_set}
        for key, value in settings.items():
            content = with_setting(content, key, value)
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
        term = content.pop("term", self.curve.term)
        try:
            study = validated(content)
            graph = study_graph(study, self.study.own_code, self.study.full, Problems(), [self.curve.analysis])
        except RlmemError as error:
            return Specification(self.name, chosen, term, self.study.spec, fault=str(error))
        specification = Specification(self.name, chosen, term, study, graph)
        try:
            if term is not None:
                require_term(term, specification.last)
            elif specification.last.analysis.has_terms:
                raise RlmemError("term is missing. Name the coefficient to follow, as the analysis's table does.")
        except RlmemError as error:
            raise RlmemError(f"with {specification}: {error}") from None
        return specification

    def _refuse_faulty(self, faulty: Mapping[str, Specification]) -> None:
        told = {message for _, message in self.problems.found}
        for place, sample in faulty.items():
            if not any(sample.fault.endswith(message) for message in told):
                self.problems.add(place, sample.fault + self._misspelt_part(sample))
            told.add(sample.fault)

    def _misspelt_part(self, specification: Specification) -> str:
        """A setting under a misspelt name makes a new part, which then lacks its other keys."""
        known = _places(self.study.graph)
        for pair in specification.chosen.items():
            for place in map(place_of, self.settings[pair]):
                if place not in known and specification.fault.startswith(place):
                    return f" The study itself has no {place}. {suggest(place, sorted(known))}"
        return ""

    def _refuse_idle(self, found: list[Specification]) -> None:
        """A setting that reaches no analysis, or an analysis counted twice, would make a result look steadier."""
        sound = [specification for specification in found if not specification.fault]
        reached: dict[tuple[str, str], set[str]] = {pair: set() for pair in self.settings}
        for specification in sound:
            places = _places(specification.graph)
            for pair in specification.chosen.items():
                reached[pair].update(places)
        for pair, settings in self.settings.items():
            if not reached[pair]:
                raise RlmemError(f'omit leaves out every combination with {pair[0]} = "{pair[1]}".')
            if idle := set(map(place_of, settings)) - reached[pair] - {"term"}:
                message = f'{min(idle)} is not among what "{self.curve.analysis}" is computed from.'
                self.problems.add(_place(self.name, *pair), f"{message} {suggest(min(idle), sorted(reached[pair]))}")
                raise BlockedError
        seen: dict[tuple[str, str | None], Specification] = {}
        for specification in sound:
            fingerprint = specification.graph.fingerprints[self.curve.analysis]
            twin = seen.setdefault((fingerprint, specification.term), specification)
            if twin is not specification:
                raise RlmemError(
                    f"({twin}) and ({specification}) are the same analysis. Remove an alternative, or omit one of them."
                )


def _places(graph: Graph) -> set[str]:
    """Where the study file defines these steps and their tasks."""
    tasks = {step.task_place for step in graph if isinstance(step, CallStep) and step.task_place}
    return tasks.union(step.place for step in graph)
