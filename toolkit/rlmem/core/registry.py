"""Each analysis is registered once, where it is defined. Checking, running, robustness and reports read that entry."""

import functools
import inspect
import numbers
import re
import sys
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.errors import require_choice
from rlmem.core.id_names import names_people
from rlmem.core.participants import people_among
from rlmem.core.result import Result, Scalar
from rlmem.core.shrinkage import may_be_shrunken, refuse_test_between_cells
from rlmem.core.suspects import refuse_codes

Function = TypeVar("Function", bound=Callable[..., Result])

# In every analysis, a user's own included, these arguments are tables and results. A study file gives their names.
TABLE_ARGUMENTS = ("data", "other", "schedule", "parameters")
RESULT_ARGUMENTS = ("fit", "fits")
MANY_LEVELS = 20


class UsualFigure(NamedTuple):
    """`needs` is an argument without which there is no figure. With it, the result has a detail of that name."""

    plot: str
    caption: str
    needs: str = ""

    def is_drawn_with(self, names: Collection[str]) -> bool:
        """Given the `names` of a call's arguments, or of a result's details."""
        return not self.needs or self.needs in names


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """What is known about a result before anything is fitted.

    Attributes:
        tables: Any of its tables ("table", or a name in `details`) whose rows and columns are known.
        pending: Their columns that await the fit. These hold 1 wherever they will have a value.
        problems: Why its task would be refused. Any other fault is raised.
        model: Of a mixed model or regression, its `KnownModel`.
    """

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    pending: frozenset[str] = frozenset()
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    model: Any = None


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What the rest of rlmem needs to know about an analysis. A function of the user's own gets the defaults.

    Attributes:
        columns: The arguments that name columns of `data`.
        participants: Those that name its column of participant IDs.
        adjusts_for: Those that name columns whose effects it takes out of another's, as a formula does its predictors'.
        fit_kinds: The kinds of result that `fit` or `fits` may be. With none, any.
        fit_columns: The arguments that name columns in the formula of `fit`.
        check: Refuses bad settings. It is passed the arguments that it names, none of them a table or a result, before
            every call and by `rlmem check`. An argument that is annotated `Literal` is checked without it.
        quick: It takes no longer than a look at the data, so `rlmem check` runs it.
        rehearse: For any other, what `rlmem check` can tell from the data. It is passed all the arguments, with the
            table `data` and the `Rehearsal` of any fit not yet made, and the columns of `data` that await a fit.
        tests: It may test one of its columns against another, and does not only describe them.
        has_terms: Its rows are the coefficients of its `formula`.
        simulates: It lets the learning model of its `fit` or `fits`, or the one behind it, play their task.
        trace: If it repeats the steps from a learning fit to its `fit`: adds to that fit the routes that a study has.
        in_study: It can be the `kind` of an analysis in a study file.
        figure: The figure that a report draws of it unasked.
        plots: Further kinds of plot that can be drawn from it.
        open_details, hidden_details: The details that the page shows unfolded, and those that it leaves to the files.
    """

    function: Callable[..., Any]
    columns: tuple[str, ...] = ()
    participants: tuple[str, ...] = ()
    adjusts_for: tuple[str, ...] = ()
    fit_kinds: tuple[str, ...] = ()
    fit_columns: tuple[str, ...] = ()
    check: Callable[..., object] | None = None
    quick: bool = False
    rehearse: Callable[[dict[str, Any], Collection[str]], Rehearsal] | None = None
    tests: bool = True
    has_terms: bool = False
    simulates: bool = False
    trace: Callable[..., Result] | None = None
    in_study: bool = True
    figure: UsualFigure | None = None
    plots: tuple[str, ...] = ()
    open_details: tuple[str, ...] = ()
    hidden_details: tuple[str, ...] = ()

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return _defaults(self.function) | dict(arguments)

    @property
    def all_plots(self) -> tuple[str, ...]:
        return self.plots if self.figure is None else (self.figure.plot, *self.plots)

    def named_columns(self, arguments: Mapping[str, Any]) -> list[str]:
        return _names_in(arguments, self.columns)

    def participant_columns(self, arguments: Mapping[str, Any]) -> list[str]:
        return _names_in(arguments, self.participants)

    def adjusted_columns(self, arguments: Mapping[str, Any]) -> list[str]:
        return _names_in(arguments, self.adjusts_for)

    def require_choices(self, arguments: Mapping[str, Any]) -> None:
        for name, choices in _choices(self.function).items():
            if name in arguments and not (arguments[name] is None and None in choices):
                require_choice(name, arguments[name], [choice for choice in choices if choice is not None])

    def require_settings(self, arguments: Mapping[str, Any]) -> None:
        """Refuse whatever is wrong with the arguments, as far as can be told without tables and results."""
        if self.check is not None:
            given = self.with_defaults(arguments)
            self.check(**{name: given[name] for name in parameters_of(self.check)})
        self.require_choices(arguments)


ANALYSES: dict[str, Analysis] = {}


def analysis(**facts: Any) -> Callable[[Function], Function]:
    """Register a function under its name, with the `facts` of an `Analysis`.

    Each call then has its settings checked. Its result gets its kind and ID columns, and inherits from its `fit`.
    """

    def register(function: Function) -> Function:
        kind, names = function.__name__, list(parameters_of(function))

        @functools.wraps(function)
        def call(*positional: Any, **named: Any) -> Result:
            arguments = dict(zip(names, positional, strict=False)) | named
            entry.require_settings(arguments)
            if isinstance(data := arguments.get("data"), pd.DataFrame) and data.attrs:
                refuse_codes(data, [*entry.named_columns(arguments), *_words_in(arguments.get("formula"))])
            refuse_shrunken(entry, arguments)
            result = function(*positional, **named)
            fits = [fit for key in RESULT_ARGUMENTS for fit in _results_in(arguments.get(key))]
            ids = [*result.id_columns, *(entry.participant_columns(arguments) or _crowded_groupings(arguments))]
            summary = result.summary | _participants(result, data, fits)
            return replace(result, kind=kind, id_columns=tuple(dict.fromkeys(ids)), summary=summary).inheriting(fits)

        entry = ANALYSES[kind] = Analysis(function=call, **facts)
        if unknown := {*entry.columns, *entry.participants, *entry.adjusts_for, *entry.fit_columns}.difference(names):
            raise TypeError(f"{kind} has no argument {unknown.pop()}")
        return typing.cast(Function, call)

    return register


def refuse_shrunken(entry: Analysis, arguments: Mapping[str, Any]) -> None:
    data = arguments.get("data")
    if not (entry.tests and isinstance(data, pd.DataFrame) and may_be_shrunken(data)):
        return
    held, formula = _names_in(arguments, ("by", "covariates")), arguments.get("formula")
    named = [
        name for name in entry.named_columns(arguments) if name not in (*held, *entry.participant_columns(arguments))
    ]
    outcomes = _words_in(formula.partition("~")[0]) if isinstance(formula, str) else named
    refuse_test_between_cells(data, outcomes, [*named, *_words_in(formula)], held)


@functools.lru_cache(maxsize=1024)
def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def settings_taken(function: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's settings, such as the seed, that `function` has an argument for."""
    return {key: value for key, value in settings.items() if key in parameters_of(function)}


def declared_type(function: Callable[..., Any], name: str) -> Any:
    """One annotation at a time, since others may name types that are imported for type checking only."""
    declared = inspect.get_annotations(function).get(name, Any)
    if not isinstance(declared, str):
        return declared
    holder = type("Holder", (), {"__annotations__": {name: declared}})
    return typing.get_type_hints(holder, {"pd": pd} | vars(sys.modules[function.__module__]))[name]


@functools.cache
def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: each.default for name, each in parameters_of(function).items() if each.default is not each.empty}


@functools.cache
def _choices(function: Callable[..., Any]) -> dict[str, list[Any]]:
    """The values allowed for each argument that is annotated `Literal[...]` or `Literal[...] | None`."""
    found = {}
    for name, parameter in parameters_of(function).items():
        declared, optional = parameter.annotation, []
        if typing.get_args(declared)[1:] == (type(None),):
            declared, optional = typing.get_args(declared)[0], [None]
        if typing.get_origin(declared) is Literal:
            found[name] = [*typing.get_args(declared), *optional]
    return found


def _participants(result: Result, data: object, fits: list[Result]) -> dict[str, Scalar]:
    """For a result that does not count them, the people behind it, where that is certain."""
    rows = result.summary.get("n")
    if "participants" in result.summary or "people" in (*result.summary, *result.table):  # those are simulated
        return {}
    if isinstance(rows, numbers.Integral):
        counts = {_people_in(fit) if fit.summary.get("n") == rows else None for fit in fits}
        if isinstance(data, pd.DataFrame):
            counts.add(people_among(data, int(rows)))
    else:  # several fits may be of several samples, unless the result has a row for each person
        counts = {_people_in(fit) for fit in fits if len(fits) == 1 or "participants" in result.details}
    return {"participants": counts.pop()} if len(counts) == 1 and None not in counts else {}


def _people_in(fit: Result) -> Scalar:
    groups = fit.details["groups"].to_numpy() if fit.kind in ("mixed_model", "corrected_model") else []
    return fit.summary.get("participants", next((int(size) for name, size in groups if names_people(name)), None))


def _crowded_groupings(arguments: Mapping[str, Any]) -> list[str]:
    """Where no participants are named, a grouping with this many names is more likely people than conditions."""
    data = arguments.get("data")
    if not isinstance(data, pd.DataFrame):
        return []
    groupings = [name for name in _names_in(arguments, ("by", "group")) if name in data]
    return [name for name in groupings if data[name].dtype.kind == "O" and data[name].nunique() >= MANY_LEVELS]


def _words_in(formula: object) -> list[str]:
    words = re.findall(r"`[^`]+`|[\w.]+", formula) if isinstance(formula, str) else []
    return [word.strip("`") for word in words]


def _names_in(arguments: Mapping[str, Any], keys: Collection[str]) -> list[str]:
    return [name for key in keys for name in as_list(arguments.get(key)) if isinstance(name, str)]


def _results_in(value: object) -> list[Result]:
    if isinstance(value, Mapping):
        value = list(value.values())
    members = value if isinstance(value, list | tuple) else [value]
    return [member for member in members if isinstance(member, Result)]
