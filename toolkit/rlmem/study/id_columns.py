"""Which columns of a study identify participants."""

import re

import pandas as pd

from rlmem.core.wording import label
from rlmem.formula import expression_columns, parse_formula
from rlmem.pipeline.steps import Graph, Work
from rlmem.pipeline.table_spec import other_names
from rlmem.report.pseudonyms import evident_id_columns
from rlmem.study.call_step import CallStep
from rlmem.study.file.schema import Study


def participant_columns(study: Study) -> tuple[str, ...]:
    """Those whose rows an analysis must not count as people, with the study's own choice first."""
    named = [*study.participant, *(task.arguments.get("participant") for task in study.all_tasks.values())]
    stated = [name for name in named if isinstance(name, str)]
    return tuple(dict.fromkeys([*stated, *sorted(with_other_names(study, set(stated)))]))


def declared_id_columns(study: Study, graph: Graph) -> frozenset[str]:
    """Those that the study file calls participants, and any that could be."""
    # Without `participant`, nothing says which grouping factors are not people, even if a task names some people.
    return stated_id_columns(study, graph) | (frozenset() if study.participant else _groupings(study, graph))


def read_as_ids(study: Study, graph: Graph) -> frozenset[str]:
    """Once people are named, a further grouping factor leaves the files as they were read, and refits nothing."""
    return stated_id_columns(study, graph) if participant_columns(study) else declared_id_columns(study, graph)


def stated_id_columns(study: Study, graph: Graph) -> frozenset[str]:
    named = [call.arguments.get("participant") for call in [*study.all_tasks.values(), *study.analyses.values()]]
    named += [*study.participant, *study.replace_ids, *(spec.file_column for spec in study.all_tables.values())]
    for step in graph:
        named += step.analysis.participant_columns(step.arguments) if isinstance(step, CallStep) else []
    return with_other_names(study, {name for name in named if isinstance(name, str)})


def _groupings(study: Study, graph: Graph) -> frozenset[str]:
    formulas = [step.arguments.get("formula") for step in graph if isinstance(step, CallStep)]
    terms = [term for formula in formulas if isinstance(formula, str) for term in parse_formula(formula).random]
    return with_other_names(study, {name for term in terms for part in term.factors for name in part.columns})


def all_id_columns(study: Study, work: Work) -> frozenset[str]:
    """After a run: also those that its results state, and those whose names say so."""
    tables = [made.table for made in work.made.values() if made.result is None]
    results = {name: made.result for name, made in work.made.items() if made.result is not None}
    found = {*work.id_columns, *evident_id_columns(tables, results.values())}
    for name, spec in study.analyses.items():
        # Our own analyses count any grouping that could be people, and a study that names its people knows better.
        if name in results and (":" in spec.kind or not (study.participant or study.all_tasks)):
            found.update(results[name].id_columns)
    return with_other_names(study, found | _derived_copies(study, tables, found))


def _derived_copies(study: Study, tables: list[pd.DataFrame], ids: set[str]) -> set[str]:
    """Columns that are computed from IDs and mostly still hold them, as `where(hit, id, NA)` does."""

    def values(columns: set[str]) -> set[str]:
        held = (table[name].dropna().unique() for table in tables for name in columns.intersection(table))
        return {label(value) for distinct in held for value in distinct}

    copies = set()
    for spec in study.all_tables.values():
        for column, expression in (spec.columns | spec.summarise).items():
            if sources := ids.intersection(expression_columns(expression)):
                own = values({column})
                if len(own & values(sources)) > max(2, len(own) / 2):
                    copies.add(column)
    return copies


def with_other_names(study: Study, columns: set[str]) -> frozenset[str]:
    """Every name under which the study joins, renames or copies these columns."""
    aliases: list[tuple[str, str]] = []
    for spec in study.all_tables.values():
        aliases += spec.aliases
        aliases += [pair for join in spec.joined if isinstance(join.columns, dict) for pair in join.columns.items()]
        for new, expression in spec.columns.items():
            if copied := re.fullmatch(r" *(?:(?:as\.)?factor\()?(?:`([^`]+)`|([^\W\d][\w.]*))\)? *", expression):
                aliases.append((new, copied[1] or copied[2]))
    return frozenset(other_names(list(columns), aliases))
