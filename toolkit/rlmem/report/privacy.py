"""The copy of a report that may be shared: the page, the manuscript files and the figures are made from it alone."""

import copy
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from numbers import Number

import numpy as np
import pandas as pd

from rlmem.core.result import ANY_COLUMN, Mention, Result, Scalar
from rlmem.core.wording import label, names_column, rename_values
from rlmem.data.keys import canonical
from rlmem.report.analyses import facts_of
from rlmem.report.document import Document, Entry
from rlmem.report.pseudonyms import LEVEL, TRUTH_VALUES
from rlmem.report.telling_ids import TellingIds, holds_an_id, is_worded

WITHHELD = "withheld"
_FOLDERS = re.compile(r"""(?<![\w/:.)\]])(?:[A-Za-z]:[\\/]|~?/(?=\w))(?:[^/\\"'\n]{1,60}[/\\]){2,}""")


def shareable(report: Document) -> Document:
    """The report with pseudonyms in place of IDs, and without the tables that only its files hold."""
    mask = Mask(report.id_columns, report.pseudonyms)
    masks = {name: mask.about([entry.result]) for name, entry in report.entries.items()}
    entries = {}
    for name, entry in report.entries.items():
        hidden = facts_of(entry.result.kind).hidden_details if entry.result.details else ()
        details = {part: table for part, table in entry.result.details.items() if part not in hidden}
        entries[name] = Entry(mask.text(entry.title), masks[name].result(replace(entry.result, details=details)))
    findings = []
    for finding in report.findings:
        own = masks[finding.analysis]
        claim, under_default = own.text(finding.claim), own.text(finding.under_default)
        term = finding.term and own.cell(finding.term)
        findings.append(replace(finding, claim=claim, term=term, under_default=under_default))
    origin = report.provenance
    return replace(
        report,
        title=mask.text(report.title),
        description=mask.text(report.description),
        labels={name: mask.text(text) for name, text in report.labels.items()},
        findings=findings,
        sections=[replace(each, title=mask.text(each.title), text=mask.text(each.text)) for each in report.sections],
        entries=entries,
        figures={
            name: replace(figure, title=mask.text(figure.title), caption=mask.text(figure.caption))
            for name, figure in report.figures.items()
        },
        provenance=replace(origin, inputs=mask.texts(origin.inputs), steps=mask.texts(origin.steps)),
        tables={},
    )


def without_file_names(text: str) -> str:
    """Among many files, each name is likely to be a participant's."""
    return rename_values(text, lambda word, names: [WITHHELD] if word == "file" else names)


class Mask:
    """Replaces the IDs in tables and sentences. With no pseudonyms, it only withholds the names of files.

    An ID is found in an ID column, in a phrase of `name_values`, and in a result's mentions. Results of a user's own
    state less, so it is also found after its column's name or in a comparison with it, and anywhere if it cannot be
    another word.
    """

    def __init__(self, id_columns: Collection[str], pseudonyms: Mapping[str, str]) -> None:
        self.columns = set(id_columns) if pseudonyms else set()
        self._names = {canonical(text): name for text, name in pseudonyms.items()}
        self._spellings = set(pseudonyms)
        self._lengths = sorted(set(map(len, pseudonyms)), reverse=True)
        # An item may be any word, such as "model", so it is not looked for in running text.
        of_people = {text: name for text, name in pseudonyms.items() if not name.startswith(LEVEL)}
        self._worded = set(filter(is_worded, of_people))
        self._telling = TellingIds(of_people)
        self._column_name = re.compile(rf"(?<![\w.])(?:{_any_of(id_columns)})[`)]*")
        self._comparison = re.compile(
            rf"""({self._column_name.pattern} *(?:[=!]=|%in%) *)(c\([^)]*\)|"[^"]*"|'[^']*'|[\d.]*\d)"""
        )
        self._mentions: dict[str, Mention] = {}
        self._in_prose = re.compile(_any_of(()))

    def about(self, results: Iterable[Result]) -> "Mask":
        """The mask for these results, and for what is made from them."""
        mask = copy.copy(self)
        mentions = (mention for result in results for mention in result.mentions)
        mask._mentions = {each.text: each for each in mentions if self._are_ids(each.column, each.values)}
        # A bare number is an ID only where it fills a cell.
        phrases = [text for text in mask._mentions if not re.fullmatch(r"[\d.]*", text)]
        mask._in_prose = re.compile(rf"(?<![\w.])(?:{_any_of(phrases)})(?!\w)")
        return mask

    def result(self, result: Result) -> Result:
        summary: dict[str, Scalar] = {
            self.cell(name): value if isinstance(value, Number | np.bool_ | None) else self.cell(str(value))
            for name, value in result.summary.items()
        }
        return replace(
            result,
            table=self.table(result.table),
            summary=summary,
            details={self.text(name): self.table(table) for name, table in result.details.items()},
            method=self.text(result.method),
            notes=tuple(map(self.text, result.notes)),
            caveats=tuple(map(self.text, result.caveats)),
            mentions=(),
        )

    def table(self, data: pd.DataFrame) -> pd.DataFrame:
        """Rows that name people are sorted by pseudonym, because their order would give the IDs away."""
        if not self.columns and not self._mentions:
            return data
        masked = data.copy(deep=False)
        people: list[int] = []
        changed: list[int] = []
        for place, (name, column) in enumerate(data.items()):
            is_id = str(name).removesuffix("_against") in self.columns
            if not is_id and column.dtype.kind != "O":
                continue
            codes, values = pd.factorize(column.map(str, na_action="ignore") if column.dtype == object else column)
            texts = list(map(label, values))
            is_id = is_id or self._are_ids("", texts)
            new = [self._name(text) if is_id else self.cell(text) for text in texts]
            if new != texts:
                masked.isetitem(place, np.array([*new, None], dtype=object)[codes])
                (people if is_id else changed).append(place)
        masked.columns = self._header(data.columns)
        if not people and not changed:
            return masked
        keys = masked.iloc[:, people or changed].reset_index(drop=True)
        rows = np.arange(len(data))
        if not people:  # as terms of a model, they trade places among themselves
            keys = keys[(keys.to_numpy() != data.iloc[:, changed].to_numpy(dtype=object, na_value=None)).any(axis=1)]
        rows[keys.index] = keys.sort_values(list(keys), kind="stable").index
        return masked.iloc[rows]

    def _header(self, names: pd.Index) -> pd.Index:
        """A pivoted table has a column for each person."""
        if names.name in self.columns:
            return pd.Index([self._name(label(name)) if label(name) in self._spellings else name for name in names])
        return pd.Index([self.cell(name) if isinstance(name, str) else name for name in names])

    def texts(self, data: pd.DataFrame) -> pd.DataFrame:
        """A table of sentences."""
        return data.map(lambda value: self.text(value) if isinstance(value, str) else value)

    def cell(self, text: str) -> str:
        return self._rewritten(self._mentions[text]) if text in self._mentions else self.text(text)

    def text(self, text: str) -> str:
        text = _FOLDERS.sub("", self._mentioned(without_file_names(text)))
        if not self.columns:
            return text
        text = self._after_column_names(rename_values(text, self._listed))
        return self._telling.replaced(self._comparison.sub(self._compared, text))

    def _are_ids(self, column: str, values: Collection[str]) -> bool:
        """By their column or, where IDs were copied under another name, by themselves."""
        return column in (*self.columns, ANY_COLUMN) or (bool(values) and self._worded.issuperset(values))

    def _name(self, text: str) -> str:
        """Even the IDs that have no pseudonym stay apart, so that no two rows get the same term."""
        return self._names.setdefault(canonical(text), f"{WITHHELD}{len(self._names) + 1}")

    def _listed(self, word: str, values: list[str]) -> list[str]:
        is_id = self._are_ids("", values) or any(names_column(word, column) for column in self.columns)
        return sorted(map(self._name, values)) if is_id and not TRUTH_VALUES.issuperset(values) else values

    def _compared(self, found: re.Match[str]) -> str:
        def renamed(value: re.Match[str]) -> str:
            return self._names.get(canonical(value[0]), value[0])

        return found[1] + re.sub(r"""[^"'(), ]+""", renamed, found[2])

    def _mentioned(self, text: str) -> str:
        return self._in_prose.sub(lambda found: self._rewritten(self._mentions[found[0]]), text)

    def _rewritten(self, mention: Mention) -> str:
        text = ""
        for place, part in enumerate(mention.parts):
            if place % 2 == 0:
                text += self._mentioned(part)
            elif mention.column == ANY_COLUMN:
                text += WITHHELD if self._may_identify(part) else part
            else:
                text += f" {self._name(part)}" if re.search(r"[\w`)]$", text) else self._name(part)
        return text

    def _may_identify(self, message: str) -> bool:
        quoted = re.findall(r"""(?:["']|Error: )([\w.-]+)""", message)
        names_folder_or_column = re.search(r"[/\\]", message) or self._column_name.search(message)
        return (
            bool(names_folder_or_column)
            or holds_an_id(message, self._spellings)
            or not self._spellings.isdisjoint(quoted)
        )

    def _after_column_names(self, text: str) -> str:
        """R joins a column's name and its level."""
        for found in reversed(list(self._column_name.finditer(text))):
            rest = text[found.end() :]
            for length in self._lengths:
                if rest[:length] in self._spellings and not rest[length : length + 1].isalnum():
                    text = f"{text[: found.end()]} {self._name(rest[:length])}{rest[length:]}"
                    break
        return text


def _any_of(texts: Iterable[str]) -> str:
    """A pattern that matches the longest of the texts; with none, nothing."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
