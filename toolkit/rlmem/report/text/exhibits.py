"""A report's results as they are told: sentences, tables and notes, for the page and the manuscript alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rlmem.core.main_effects import settings
from rlmem.core.result import ANOVA, MAIN_EFFECTS, Result
from rlmem.core.wording import format_number
from rlmem.report.document import FAILED, Document, Finding
from rlmem.report.text import tables
from rlmem.report.text.glossary import definitions
from rlmem.report.text.names import Names
from rlmem.report.text.own_notes import cautions_of
from rlmem.report.text.prose.learning import CONFUSION
from rlmem.report.text.prose.models import settings_of
from rlmem.report.text.prose.results import in_brief, sentences_of
from rlmem.report.text.prose.sentence import Sentence
from rlmem.report.text.sentences import Judgement, judge, whole_terms
from rlmem.report.text.tables import Printed


@dataclass(frozen=True)
class Table:
    """`name` is that of its file. A result with several tables tells them apart by `part`.

    `spreads` tells of the random effects, for a manuscript. The page has a table of them.
    """

    name: str
    title: str
    printed: Printed
    note: str
    part: str = ""
    spreads: str = ""


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    """One result. `brief` is what a paper would say of it, and `sentences` has every test.

    `cautions` are the notes that cast doubt on them. A corrected model has the name of the model that it `corrects`.
    """

    name: str
    title: str
    result: Result
    names: Names
    method: str = ""
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    sentences: list[Sentence] = field(default_factory=list)
    brief: list[Sentence] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    corrects: str | None = None

    @property
    def is_blank(self) -> bool:
        """It neither failed nor gave anything, as when it runs only in a full-length run."""
        result = self.result
        return result.kind != FAILED and result.table.empty and not (result.summary or result.details)


def exhibits_of(report: Document) -> dict[str, Exhibit]:
    """Those of a report that is already `shareable`."""
    return {name: _exhibit(name, report) for name in report.entries}


def verdict_of(finding: Finding, exhibits: Mapping[str, Exhibit]) -> Judgement:
    """The finding's verdict, with its evidence in the study's own names."""
    exhibit = exhibits[finding.analysis]
    judgement = judge(finding, exhibit.result)
    return replace(judgement, evidence=exhibit.names.prose(judgement.evidence))


def _exhibit(name: str, report: Document) -> Exhibit:
    entry = report.entries[name]
    result, names = entry.result, Names.of(report, entry.result)
    title = report.labels.get(entry.title, entry.title)
    sentences = sentences_of(result, names)
    claimed = [finding.term for finding in report.findings if finding.analysis == name]
    own = [_table(name, title, result, names)]
    if whole := whole_terms(result):
        terms = _table(f"{name}.{ANOVA}", f"{title}: tests of terms", whole, names)
        note = f"Type III tests, each averaged over the levels of the other factors. {terms.note}"
        own = [replace(terms, part="Tests of terms (type III)", note=note), replace(own[0], part="Coefficients")]
    if result.kind == "parametric_bootstrap" and MAIN_EFFECTS in result.details:
        main = replace(result, table=result.details[MAIN_EFFECTS].drop(columns=["over", "where"]))
        main = replace(main, details=settings(result, list(main.table.term)))
        terms = _table(f"{name}.{MAIN_EFFECTS}", f"{title}: main effects", main, names)
        note = f"Each is averaged over the levels of the factors that it interacts with. {terms.note}"
        own = [replace(terms, part="Main effects", note=note), replace(own[0], part="Coefficients")]
    if result.kind == "model_recovery" and CONFUSION in result.details:
        own = _recovery_tables(name, title, result, names)
    return Exhibit(
        name=name,
        title=title,
        result=result,
        names=names,
        method=names.prose(result.method),
        notes=[names.prose(note) for note in result.notes],
        tables=[table for table in own if table.printed.rows],
        sentences=sentences,
        brief=in_brief(sentences, claimed),
        cautions=[names.prose(caveat) for caveat in cautions_of(result)],
        corrects=_plugged_in(result, report),
    )


def _plugged_in(result: Result, report: Document) -> str | None:
    if result.kind != "corrected_model" or "plug_in" not in result.details:
        return None
    models = ((name, entry.result) for name, entry in report.entries.items() if entry.result.kind == "mixed_model")
    return next((name for name, model in models if model.table.equals(result.details["plug_in"])), None)


def _recovery_tables(name: str, title: str, result: Result, names: Names) -> list[Table]:
    """The confusion matrix comes first, since any square table of models is read as one. Of two, it says all."""
    pairwise = "Not a confusion matrix: how often the row’s model fitted its own simulations better than the column’s."
    best = "Each row shows how often each model fitted best, among the simulations that the row’s model generated."
    parts = [
        (f"{name}.{CONFUSION}", "Confusion matrix", result.details[CONFUSION], "Best fit:", best),
        (name, "Pairwise wins", result.table, "Against", pairwise),
    ]
    found = []
    for file, part, shares, word, reading in parts[: 1 if len(result.table.columns) <= 3 else 2]:
        models = list(shares.columns[1:])
        rows = [
            [names(model), *("" if math.isnan(share) else f"{share:.1%}" for share in row)]
            for model, *row in shares.to_numpy()
        ]
        headings = ["Generating model", *(f"{word} {names(model)}" for model in models)]
        printed = Printed(headings, [False, *[True] * len(models)], rows, omitted=0)
        note = f"{reading} {_definitions(result, printed, names)}".strip()
        found.append(Table(file, f"{title}: {part.lower()}", printed, note, part))
    return found


def _table(name: str, title: str, result: Result, names: Names) -> Table:
    printed = tables.main_table(result, names)
    if any((places := settings_of(result, names)).values()) and printed.columns[0] == "term":
        rows = zip(printed.rows, result.table["term"], strict=False)
        printed = replace(printed, rows=[[row[0] + places[str(term)], *row[1:]] for row, term in rows])
    note = [tables.table_note(result, names.labels), _definitions(result, printed, names)]
    return Table(name, title, printed, " ".join(filter(None, note)), spreads=_spreads(result, names))


def _definitions(result: Result, printed: Printed, names: Names) -> str:
    meanings = definitions(result, printed.headings, names.glossary.meanings(result, names))
    return f"{'; '.join(meanings)}." if meanings else ""


def _spreads(result: Result, names: Names) -> str:
    """A mixed model's random effects, which a journal expects with its coefficients."""
    if result.kind not in ("mixed_model", "corrected_model") or "random" not in result.details:
        return ""
    sentences = []
    for group, rows in result.details["random"].groupby("group", sort=False):
        sds = [f"{names(row.term)} {format_number(row.sd)}".strip() for _, row in rows.iterrows()]
        subject = "Residual SD" if group == "Residual" else f"Random-effect SDs by {names(group)}"
        sentences.append(f"{subject}: {'; '.join(sds)}.")
    return " ".join(sentences)
