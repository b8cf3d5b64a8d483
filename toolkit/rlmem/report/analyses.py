"""Finding an analysis by its kind. Packages are imported only as far as needed, since some take half a second."""

import importlib
import pkgutil

from rlmem.core.registry import ANALYSES, Analysis
from rlmem.report.document import FAILED, TABLE

PACKAGES = ("rlmem.classical", "rlmem.mixed", "rlmem.learning", "rlmem.pipeline", "rlmem.data", "rlmem.report")


def find_analysis(kind: str) -> Analysis | None:
    for package in PACKAGES:
        if kind in (*ANALYSES, "", TABLE, FAILED):
            break
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            importlib.import_module(module.name)
    return ANALYSES.get(kind)


def all_analyses() -> dict[str, Analysis]:
    find_analysis("none of them")
    return ANALYSES


def facts_of(kind: str) -> Analysis:
    """What a report should know about a result. One that no analysis of ours made gets the defaults."""
    return find_analysis(kind) or Analysis(function=lambda: None)
