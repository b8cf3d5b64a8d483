"""A report in the order of a paper: Methods, Results, tables, figures and references."""

import numbers
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rlmem.core.result import Result
from rlmem.core.wording import count
from rlmem.report.document import Document
from rlmem.report.export.blocks import Block, FigureBlock, Heading, Paragraph, TableBlock
from rlmem.report.figures.building import usual_figure_name
from rlmem.report.figures.pictures import Pictures
from rlmem.report.text import dropped, own_notes
from rlmem.report.text.emphasis import Run, runs
from rlmem.report.text.exhibits import Exhibit, Table, verdict_of
from rlmem.report.text.prose.sentence import listed
from rlmem.report.text.references import Bibliography

SIMULATED = "These data are simulated. No number or figure here describes real people."
RAW_KINDS = ("simulate_recovery",)  # their rows are the data of other analyses, and no result
FIT_KINDS = ("fit_learning", "mixed_model")
_WORDS = "no one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_OPENING_NUMBER = re.compile(r"(?:^|(?<=[^A-Z]\. )(?<!vs\. ))(\d[\d,]*)(?= [a-z])")
_OWN_NUMBER = re.compile(r"((?:Appendix )?(?:Table|[Ff]igure) \w+)\. (.+)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[^A-Z]\.)(?<!et al\.)(?<!vs\.) (?=\S)")


class Paper:
    """The blocks of the manuscript of a report that is already `shareable`.

    Tables and figures are numbered as the text first mentions them. Those that the page folds are supplementary.
    """

    def __init__(
        self,
        report: Document,
        exhibits: Mapping[str, Exhibit],
        pictures: Mapping[str, Pictures],
        file_name: Callable[[str], str],
    ) -> None:
        self.report, self.exhibits, self.pictures, self.file_name = report, exhibits, pictures, file_name
        self.bibliography = Bibliography()
        self.tables: list[TableBlock] = []
        self.figures: list[FigureBlock] = []
        self._cautioned: set[str] = set()
        self._numbers: Counter[tuple[str, str]] = Counter()

    def blocks(self) -> list[Block]:
        report = self.report
        blocks: list[Block] = [Heading(0, report.title)]
        if report.simulated:
            blocks.append(Paragraph([], lead=SIMULATED))
        blocks += [*_paragraphs(report.description), *self._methods(), *self._results()]
        for heading, floats in (("Tables", self.tables), ("Figures", self.figures)):
            if floats:
                blocks.append(Heading(1, heading, new_page=True))
                blocks += sorted(floats, key=lambda each: each.number.startswith("S"))
        software = [Run("The rlmem contributors. (n.d.). "), Run("rlmem", italic=True)]
        software.append(Run(f" (Version {report.provenance.versions.get('rlmem', 'unknown')}) [Computer software]."))
        works = sorted(
            [*(each.runs for each in self.bibliography.listed), software], key=lambda work: work[0].text.casefold()
        )
        return [*blocks, Heading(1, "References", new_page=True), *(Paragraph(work, hanging=True) for work in works)]

    def _methods(self) -> list[Block]:
        """What several analyses of one kind share is said once, after them."""
        blocks: list[Block] = [Heading(1, "Methods")]
        blocks += self._participants()
        losses = dropped.dropped_table(self.report)
        if losses.rows:
            self.tables.append(TableBlock(self._number("Table", ""), self._marked(dropped.TITLE), losses, ""))
            text = "Table 1 lists the rows that were left out, and why."
            blocks += [Heading(2, "Exclusions"), Paragraph(runs(text))]
        kinds: dict[str, list[Exhibit]] = {}
        for exhibit in self.exhibits.values():
            if exhibit.method and not exhibit.is_blank:
                kinds.setdefault(exhibit.result.kind or exhibit.name, []).append(exhibit)
        blocks += [Heading(2, "Analyses")] if kinds else []
        for alike in kinds.values():
            methods = [_SENTENCE_END.split(self._method(exhibit)) for exhibit in alike]
            shared = [each for each in methods[0][1:] if len(alike) > 1 and all(each in other for other in methods)]
            titles: dict[tuple[str, ...], list[str]] = {}
            for exhibit, method in zip(alike, methods, strict=True):
                titles.setdefault(tuple(each for each in method if each not in shared), []).append(
                    _title(exhibit.title)
                )
            blocks += [self._cited(list(own), "; ".join(names)) for own, names in titles.items()]
            if shared:
                noun = "fits" if alike[0].result.kind == "fit_learning" else "analyses"
                which = "both" if len(alike) == 2 else f"all {_in_words(len(alike))}"
                blocks.append(self._cited([f"The following applies to {which} of these {noun}.", *shared], ""))
        return [*blocks, Heading(2, "Software"), Paragraph(runs(self._software()))]

    def _participants(self) -> list[Block]:
        """Those of the fitted models. Other results may count simulated people, or a part of the sample."""
        fits = [each.result for each in self.exhibits.values() if each.result.kind in FIT_KINDS and not each.is_blank]
        sizes: set[Any] = {fit.summary.get("participants") for fit in fits}
        if not sizes or None in sizes:
            return []
        most = count(max(sizes), "participant")
        people = most if len(sizes) == 1 else f"between {min(sizes):,} and {most}"
        return [Heading(2, "Participants"), Paragraph(runs(f"Each learning or mixed model was fitted to {people}."))]

    def _method(self, exhibit: Exhibit) -> str:
        """A corrected model's method does not repeat that of the model that it corrects."""
        plain = self.exhibits[exhibit.corrects] if exhibit.corrects else None
        if plain is not None and exhibit.method.startswith(plain.method):
            return f"The model “{_title(plain.title)}” was fitted again.{exhibit.method.removeprefix(plain.method)}"
        return _for_print(exhibit.method)

    def _cited(self, sentences: list[str], lead: str) -> Paragraph:
        return Paragraph(runs(" ".join(map(self.bibliography.citing, sentences))), lead and _closed(lead))

    def _software(self) -> str:
        origin = self.report.provenance
        versions = [f"{name} {version}" for name, version in origin.versions.items()]
        others = f", with {listed(versions[1:])}" if versions[1:] else ""
        seed = "" if origin.seed is None else f" The random seed was {origin.seed}."
        return (
            f"The analyses were run in {''.join(versions[:1])} (The rlmem contributors, n.d.){others}.{seed} "
            "An effect is called significant if its p value is below .05."
        )

    def _results(self) -> list[Block]:
        blocks: list[Block] = [Heading(1, "Results")]
        for finding in self.report.findings:
            judgement, cautions = verdict_of(finding, self.exhibits), self.exhibits[finding.analysis].cautions
            text = " ".join([finding.claim, judgement.evidence, *(f"Caution: {_for_print(each)}" for each in cautions)])
            blocks.append(Paragraph(runs(text), f"{judgement.status}:"))
        for section in self.report.sections:
            own = [*self._items(section.show, ""), *self._items(section.folded, "S")]
            if own or not (section.show or section.folded):
                blocks += [] if section.title == "Results" else [Heading(2, section.title)]
                blocks += [*_paragraphs(section.text), *own]
        return blocks

    def _items(self, names: Sequence[str], series: str) -> list[Block]:
        """A result's usual figure is cited with its tables, and has no paragraph of its own."""
        drawn = {name: usual_figure_name(name) for name in names if name in self.exhibits}
        drawn = {name: figure for name, figure in drawn.items() if figure in names and figure in self.pictures}
        blocks: list[Block] = []
        for name in names:
            if name not in self.report.figures:
                blocks += self._result(name, drawn.get(name), series)
            elif name not in drawn.values():
                text = (
                    f"See {self._figure(name, series)}." if name in self.pictures else "This figure could not be drawn."
                )
                blocks.append(Paragraph(runs(text), _closed(_title(self.report.figures[name].title))))
        return blocks

    def _result(self, name: str, figure: str | None, series: str) -> list[Block]:
        exhibit = self.exhibits[name]
        if exhibit.is_blank or exhibit.result.kind in RAW_KINDS:
            return []
        lead = _closed(_title(exhibit.title))
        if name in self.report.failed:
            return [Paragraph(runs("This could not be computed."), lead)]
        text, cited = [sentence.text for sentence in exhibit.brief], []
        if any(other.corrects == name for other in self.exhibits.values()):
            if any(finding.analysis == name for finding in self.report.findings):
                text.append("This model takes the learning parameters as known, and the corrected one does not.")
            else:
                text = [
                    "This model takes the learning parameters as known, so we report the corrected one in its place."
                ]
                series = "S"
        elif any(column in self.report.id_columns for column in exhibit.result.table) and text:
            series = "S"  # a row for each person
        # One sentence says all that a table of one test would.
        if exhibit.brief and len(exhibit.result.table) == 1 and exhibit.brief[0].p is not None:
            text += [_sample_size(exhibit.result), *_notes(exhibit)]
        else:
            text += [own_notes.PLUGGED_IN] if own_notes.PLUGGED_IN in exhibit.result.notes else []
            text += self._new_cautions(exhibit)
            cited = [self._table(table, exhibit, series) for table in exhibit.tables if not table.printed.omitted]
        cited += [self._figure(figure, series)] if figure else []
        text += [f"See {listed(cited)}."] if cited else []
        return [Paragraph(runs(" ".join(filter(None, text))), lead)] if text else []

    def _new_cautions(self, exhibit: Exhibit) -> list[str]:
        """The text has each once, with the first result that it concerns. Tables have them in their notes."""
        caveats = own_notes.cautions_of(exhibit.result)
        new = [text for caveat, text in zip(caveats, exhibit.cautions, strict=True) if caveat not in self._cautioned]
        self._cautioned.update(caveats)
        return list(map(_for_print, new))

    def _table(self, table: Table, exhibit: Exhibit, series: str) -> str:
        number = self._number("Table", series)
        note = " ".join(filter(None, [table.note, table.spreads, *_notes(exhibit)]))
        self.tables.append(TableBlock(number, self._marked(_title(table.title)), table.printed, note))
        return f"Table {number}"

    def _figure(self, name: str, series: str) -> str:
        figure = self.report.figures[name]
        title = _title(figure.title).removesuffix(": figure")
        number, whole = self._number("Figure", series), self.pictures[name].whole
        file = self.file_name(f"{name}.{'pdf' if 'pdf' in whole else 'svg'}")
        self.figures.append(FigureBlock(number, self._marked(title), figure.caption, whole.get("png"), file))
        return f"Figure {number}"

    def _number(self, kind: str, series: str) -> str:
        self._numbers[kind, series] += 1
        return f"{series}{self._numbers[kind, series]}"

    def _marked(self, title: str) -> str:
        return f"{title} (simulated data)" if self.report.simulated else title


def _notes(exhibit: Exhibit) -> list[str]:
    """Without the counts that the table of exclusions has, and the hints for the author of a rule."""
    result, logged = exhibit.result, (own_notes.KEPT, own_notes.INCOMPLETE, own_notes.NEVER_OCCURS)
    notes = zip(result.notes, exhibit.notes, strict=True)
    kept = [told for note, told in notes if note in result.caveats or not any(each.fullmatch(note) for each in logged)]
    return list(map(_for_print, kept))


def _for_print(text: str) -> str:
    """Without advice on how to use rlmem, and with no digit at the start of a sentence."""

    def opened(found: re.Match[str]) -> str:
        words = _in_words(int(found[0].replace(",", "")))
        return words.capitalize() if words.isalpha() else f"In all, {words}"

    return _OPENING_NUMBER.sub(opened, own_notes.ADVICE.sub("", text))


def _in_words(number: int) -> str:
    return _WORDS[number] if 0 < number < len(_WORDS) else f"{number:,}"


def _sample_size(result: Result) -> str:
    people, rows = result.summary.get("participants"), result.summary.get("n")
    sizes: dict[str, Any] = {"observation": None if rows == people else rows, "participant": people}
    told = [count(int(size), noun) for noun, size in sizes.items() if isinstance(size, numbers.Integral)]
    return f"This rests on {' from '.join(told)}." if told else ""


def _paragraphs(text: str) -> list[Paragraph]:
    return [Paragraph(runs(" ".join(part.split()))) for part in text.split("\n\n") if part.strip()]


def _title(title: str) -> str:
    """Without a number of the study's own, which would clash with the manuscript's."""
    return own[2] if (own := _OWN_NUMBER.fullmatch(title)) else title


def _closed(lead: str) -> str:
    return lead if lead.endswith((".", "?", "!")) else f"{lead}."
