"""Finding an analysis by its kind, which is its public name. Only its own module is imported."""

import importlib

from rlmem.core.registry import ANALYSES, Analysis

_PUBLIC = importlib.import_module("rlmem")  # whose names load on first use


def find_analysis(kind: str) -> Analysis | None:
    if kind in _PUBLIC.__all__:
        getattr(_PUBLIC, kind)
    return ANALYSES.get(kind)


def all_analyses() -> dict[str, Analysis]:
    for name in _PUBLIC.__all__:
        find_analysis(name)
    return ANALYSES


def facts_of(kind: str) -> Analysis:
    """What a report should know about a result. One that no analysis of ours made gets the defaults."""
    return find_analysis(kind) or Analysis(function=lambda: None)
