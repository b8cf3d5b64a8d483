"""Pseudonyms in place of participant IDs, in whatever the page shows."""

import re
from collections.abc import Collection, Mapping

import pandas as pd

from rlmem.core.wording import label, rename_values

WITHHELD = "withheld"


class Mask:
    """Replaces the IDs in tables and sentences. With no pseudonyms it changes nothing."""

    def __init__(self, id_columns: Collection[str], pseudonyms: Mapping[str, str]) -> None:
        self.columns = set(id_columns) if pseudonyms else set()
        self.pseudonyms = pseudonyms
        # An ID such as "s07" or "20481177" can be told from other words anywhere, a file name included; "7" cannot.
        self._distinctive = {
            text.casefold(): name
            for text, name in pseudonyms.items()
            if re.search(r"\d{7}|\d.*[^\W\d]|[^\W\d].*\d", text) and len(text) > 2
        }
        names = "|".join(map(re.escape, sorted(self.columns, key=len, reverse=True)))
        self._as_predictor = re.compile(rf"(?<![\w.])((?:factor\()?`?(?:{names})`?\)?)([^:\s\"]+)")

    def table(self, data: pd.DataFrame) -> pd.DataFrame:
        """Rows are sorted by pseudonym, because their order would give the IDs away."""
        present = [column for column in data if column in self.columns]
        if not present:
            return self._terms_reordered(data) if self.columns and "term" in data else data
        masked = {column: data[column].astype(object).map(self._name, na_action="ignore") for column in present}
        return data.assign(**masked).sort_values(present[0], kind="stable")

    def text(self, text: str) -> str:
        if not self.columns:
            return text
        for column in self.columns:
            text = rename_values(text, column, self._name)
        text = rename_values(text, "file", lambda _: WITHHELD)
        text = self._as_predictor.sub(self._term, text)
        return re.sub(r"[^\W_]+(?:[-_.@][^\W_]+)*", self._word, text) if self._distinctive else text

    def _terms_reordered(self, data: pd.DataFrame) -> pd.DataFrame:
        """Where participants are terms of a model, their rows trade places among themselves."""
        terms = data.term.astype(str).tolist()
        masked = {term: self.text(term) for term in set(terms)}
        places = [at for at, term in enumerate(terms) if masked[term] != term]
        order = dict(zip(places, sorted(places, key=lambda at: masked[terms[at]]), strict=True))
        return data.iloc[[order.get(at, at) for at in range(len(terms))]]

    def _name(self, value: object) -> str:
        text = label(value)
        return self.pseudonyms.get(text) or (text if text in self.pseudonyms.values() else WITHHELD)

    def _term(self, found: re.Match[str]) -> str:
        """R joins a column's name and its level. Punctuation after them is the sentence's."""
        for level in (found[2], found[2].rstrip(".,;!?"), found[2].rstrip(".,;!?)]")):
            if level in self.pseudonyms:
                return f"{found[1]} {self.pseudonyms[level]}{found[2][len(level) :]}"
        return found[0]

    def _word(self, found: re.Match[str]) -> str:
        """Replace the longest run of a word's pieces that is an ID: "sub-07" in "sub-07_task.csv"."""
        pieces = re.split(r"([-_.@])", found[0])
        for length in range(len(pieces), 0, -2):
            for start in range(0, len(pieces) - length + 1, 2):
                if name := self._distinctive.get("".join(pieces[start : start + length]).casefold()):
                    return "".join([*pieces[:start], name, self.text("".join(pieces[start + length :]))])
        return found[0]
