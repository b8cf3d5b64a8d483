"""The names under which one result is told: the study's labels, and readable defaults for the rest."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from rlmem.core.result import ANOVA, Result
from rlmem.report.document import Document
from rlmem.report.text.conditions import in_words
from rlmem.report.text.glossary import CELLS, MODELS, OWN_MODEL, Glossary
from rlmem.report.text.labels import labelled
from rlmem.report.text.own_notes import KEPT
from rlmem.report.text.terms import pieces_of

_NAME = r"[^\W\d]\w*(?:\.\w+)*"
# These cannot be ordinary words, so they can be replaced wherever they stand.
_CODE = re.compile(r".*(?:[_.\d(:]|.[A-Z])")
_RECOVERIES = ("simulate_recovery", "parameter_recovery", "model_recovery")
_COLUMNS_IN_METHODS = {"f2": "f²", "f2_unique": "Unique f²", "c_prime": "c′"}


class Names:
    """Called with a column, term or level, it gives the label. `fits` are the report's learning fits, by name."""

    def __init__(
        self, labels: Mapping[str, str], result: Result | None = None, fits: Mapping[str, Result] | None = None
    ) -> None:
        self.labels, self._fits = dict(labels), fits or {}
        self.glossary = Glossary(result or Result(table=pd.DataFrame()), self._fits)
        self._known: dict[str, str] = {}
        self._summary = {} if result is None else result.summary
        self._terms: list[str] = []
        if result is None:
            return
        self.labels = self.glossary.labels | CELLS.get(result.kind, {}) | self.labels
        if "term" in result.table:
            self.labels = self._of_terms(result) | self.labels
            self._terms = [term for term in map(str, result.table["term"].unique()[:200]) if _CODE.match(term)]

    @staticmethod
    def of(report: Document, result: Result) -> "Names":
        """Where a table names a fit that has no label, its title serves."""
        titles = {name: entry.title for name, entry in report.entries.items() if entry.title != name}
        fits = {name: entry.result for name, entry in report.entries.items() if entry.result.kind == "fit_learning"}
        compares = result.kind.startswith("compare_") or result.kind in ("winning_models", "side_by_side")
        if not compares or result.kind == "compare_correlations":
            titles = {name: titles[name] for name in titles.keys() & fits if result.kind in _RECOVERIES}
        return Names(titles | report.labels, result, fits)

    def __call__(self, name: object) -> str:
        text = str(name)
        if text not in self._known:
            self._known[text] = labelled(text, self.labels)
        return self._known[text]

    def level(self, factor: object, level: object) -> str:
        """A level such as 1 or TRUE means nothing without its factor."""
        text = self(level)
        speaks = re.search(r"[^\W\d]{2}", text) and text.casefold() not in ("true", "false", "yes", "no")
        return text if speaks else f"{self(factor)} = {text}"

    def model(self, name: object) -> str:
        """Within a sentence, a title of several words needs quotes."""
        return f"“{self(name)}”" if " " in self(name) else self(name)

    def prose(self, text: str) -> str:
        """A method, note or conclusion, with labels for the names that it quotes or that can only be code."""
        if kept := KEPT.fullmatch(text):
            return text[: kept.start("rule")] + in_words(kept["rule"], self) + text[kept.end("rule") :]
        text = re.sub(r"(?<=he )(\w+)(?= (?:learning )?model\b)", self._model_name, text)
        formula = " ".join(str(self._summary.get("formula", "")).split())
        response = re.escape(str(self._summary.get("response", ""))) or "(?!)"
        terms = "|".join(map(re.escape, sorted(self._terms, key=len, reverse=True)))
        pattern = (
            rf'(?P<formula>{re.escape(formula) or "(?!)"})|"(?P<quoted>[^"]+)"|'
            rf"(?<![\w.])(?P<term>(?<=for ){response}|{response}(?= \")|{terms or '(?!)'})(?!\w)|(?P<word>{_NAME})"
        )
        return re.sub(pattern, self._replaced, text)

    def _replaced(self, found: re.Match[str]) -> str:
        if found["formula"]:
            return re.sub(rf'"[^"]*"|{_NAME}(?![\w(])', lambda name: self.labels.get(name[0], name[0]), found[0])
        if found["word"]:
            known = _COLUMNS_IN_METHODS.get(found[0], found[0])
            return self.labels.get(found[0], known) if _CODE.match(found[0]) else found[0]
        name = found["quoted"] or found["term"]
        if self(name) == name:
            return found[0]
        if found["quoted"] and name in self._fits:
            return self.model(name)
        return f"“{self(name)}”" if found["quoted"] and re.search("[:,] ", self(name)) else self(name)

    def _of_terms(self, result: Result) -> dict[str, str]:
        if result.kind == "correlation" and {"x", "y"} <= result.summary.keys():
            pair = [labelled(result.summary[role], self.labels) for role in "xy"]
            return dict.fromkeys(result.table["term"], " with ".join(pair))
        if result.kind == "fit_learning" and "p" in result.table:
            terms = [*result.table["term"], *result.details.get(ANOVA, pd.DataFrame()).get("term", ())]
            parts = {term: str(term).split(".", 1) for term in terms}
            levels: dict[str, str] = {}
            for parameter in dict.fromkeys(own[0] for own in parts.values()):
                effects = [parts[term][-1] for term in result.table["term"] if parts[term][0] == parameter]
                levels |= self._of_levels(replace(result, table=pd.DataFrame({"term": effects})))
            labels = levels | self.labels
            return levels | {term: ": ".join(labelled(part, labels) for part in own) for term, own in parts.items()}
        return self._of_levels(result) if result.scale.coefficients else {}

    def _of_levels(self, result: Result) -> dict[str, str]:
        levels = {piece for pieces in pieces_of(result).values() for piece in pieces if piece.is_dummy}
        return {
            piece.text: "{} ({} vs. {})".format(
                *(labelled(name, self.labels) for name in (piece.variable, piece.level, piece.reference))
            )
            for piece in levels
        }

    def _model_name(self, found: re.Match[str]) -> str:
        summaries = [self._summary] if "model" in self._summary else [fit.summary for fit in self._fits.values()]
        own = [str(summary["model"]).partition("+")[0] for summary in summaries if summary.get(OWN_MODEL)]
        if found[0] not in MODELS or found[0] in own:
            return found[0]
        short, long = MODELS[found[0]]
        return long if short == long else f"{long} ({short})"
