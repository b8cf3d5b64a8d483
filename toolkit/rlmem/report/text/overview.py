"""What a report opens with: its outcome in one sentence, and what was found where the study states no claims."""

from collections import Counter
from collections.abc import Mapping

from rlmem.core.wording import count
from rlmem.report.document import TABLE, Document
from rlmem.report.text.exhibits import Exhibit
from rlmem.report.text.own_notes import cautions_of
from rlmem.report.text.prose.sentence import Sentence, listed
from rlmem.report.text.sentences import judge

# Each verdict on a printed number, after a count of one and of any other.
_VERDICT_PHRASES = {
    "match": ("matches", "match"),
    "close": ("is close", "are close"),
    "explained": ("differs for a known reason", "differ for a known reason"),
    "differs": ("differs unexplained", "differ unexplained"),
    "no_data": ("has no data", "have no data"),
    "not_computed": ("was not computed", "were not computed"),
}


def summary(report: Document, exhibits: Mapping[str, Exhibit]) -> dict[str, list[Sentence]]:
    """What each test, check and comparison found. A study that has claims to judge needs no summary."""
    if _statuses(report):
        return {}
    told = {finding.analysis for finding in report.findings}
    return {
        name: exhibit.brief
        for name, exhibit in exhibits.items()
        if name not in told and "." not in name and _has_outcome(exhibit)  # a dot marks part of a robustness curve
    }


def further_cautions(report: Document, exhibits: Mapping[str, Exhibit]) -> dict[str, str]:
    """The cautions that no finding carries, each with the first result that it concerns."""
    told = {caveat for finding in report.findings for caveat in cautions_of(report[finding.analysis])}
    found = {}
    for name, exhibit in exhibits.items():
        for caveat, text in zip(cautions_of(exhibit.result), exhibit.cautions, strict=True):
            if caveat not in told:
                told.add(caveat)
                found[text] = name
    return found


def outcome(report: Document, exhibits: Mapping[str, Exhibit]) -> str:
    clauses = [_of_claims(_statuses(report)) or _of_tests(exhibits, summary(report, exhibits)) or _of_checks(exhibits)]
    checks = len(report.findings) - _statuses(report).total()
    if 0 < checks < len(report.findings):
        clauses.append(f"{checks:,} further {'finding has' if checks == 1 else 'findings have'} no verdict")
    if wary := sum(bool(exhibits[finding.analysis].cautions) for finding in report.findings):
        clauses.append(f"{wary:,} {'finding comes' if wary == 1 else 'findings come'} with a caution")
    if report.comparison is not None and not report.simulated:
        counts = report.comparison["verdict"].value_counts()
        phrases = [
            f"{counts[verdict]:,} {one if counts[verdict] == 1 else many}"
            for verdict, (one, many) in _VERDICT_PHRASES.items()
            if verdict in counts
        ]
        clauses.append(f"of the paper’s {count(len(report.comparison), 'printed number')}, {listed(phrases)}")
    if report.failed:
        clauses.append(f"{count(len(report.failed), 'result')} could not be computed")
    if doubted := sum(entry.result.unconverged for entry in report.entries.values()):
        clauses.append(
            f"{doubted:,} {'result rests' if doubted == 1 else 'results rest'} on a fit that did not converge"
        )
    text = ("in simulated data, " if report.simulated else "") + "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."


def _statuses(report: Document) -> Counter[str]:
    """The verdicts on the study's claims. A check passes none."""
    statuses = (judge(finding, report[finding.analysis]).status for finding in report.findings)
    return Counter(status for status in statuses if status != "Checked")


def _has_outcome(exhibit: Exhibit) -> bool:
    is_tested = any(sentence.found is not None or sentence.p is not None for sentence in exhibit.brief)
    is_weighed = bool(exhibit.brief) and (
        "conclusion" in exhibit.result.summary or exhibit.result.kind == "equivalence_test"
    )
    return exhibit.result.kind != TABLE and (is_tested or is_weighed)


def _of_claims(statuses: Counter[str]) -> str:
    total, supported = statuses.total(), statuses["Supported"]
    if total <= 1:
        return "".join(f"the study’s one claim is {status.lower()}" for status in statuses)
    others = [f"{statuses[status]} {status.lower()}" for status in ("Contradicted", "Undecided") if statuses[status]]
    share = (
        ("both" if total == 2 else f"all {total}") if supported == total else f"{supported or 'none'} of the {total}"
    )
    return f"{share} claims {'is' if supported <= 1 else 'are'} supported" + (f" ({listed(others)})" if others else "")


def _of_tests(exhibits: Mapping[str, Exhibit], summarised: Mapping[str, list[Sentence]]) -> str:
    tested = {
        name: answers
        for name in summarised
        if (answers := [each.found for each in exhibits[name].sentences if each.found is not None and not each.minor])
        and not exhibits[name].result.unconverged
    }
    total, found = sum(map(len, tested.values())), sum(map(sum, tested.values()))
    if not total:
        return ""
    if total == 1:
        return f"the one test found {'an' if found else 'no'} effect"
    among = f" in {len(tested):,} analyses" if len(tested) > 1 else ""
    return f"{found or 'none'} of the {total:,} tests{among} found an effect"


def _of_checks(exhibits: Mapping[str, Exhibit]) -> str:
    """With no claim and no test, the first comparison or check speaks for the study."""
    for exhibit in exhibits.values():
        if _has_outcome(exhibit) and not exhibit.result.unconverged:
            return f"{exhibit.title}: {exhibit.brief[0].text.partition('. ')[0].removesuffix('.')}"
    return f"this report has {count(len(exhibits), 'result')}"
