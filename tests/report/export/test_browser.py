"""Finding one's way, copying and saving, in a browser at the widths of a phone, a laptop and a desktop."""

import math
import struct
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest

import rlmem
from lab import lab_trials
from pages import found, hidden_tests, opened, page_of
from rlmem.report.document import Finding, Section
from rlmem.study.grading import compare

WIDTHS = [390, 1200, 1400]
LABELS = {"rt": "Response time", "trial": "=Trial", "old": "Hit rate"}
COLUMNS = "id,where,term,statistic,relation,printed,kind,analysis,row,column,times,decimals,monte_carlo_error,expected"


def published(file, z, p):
    """A paper that prints the model's z and p, rightly and wrongly."""
    values = [
        ("Table 1", "AI x PE", "z", f"{z:.2f}", "statistic", "", ""),
        ("Table 12", "closely related", "p", f"{p:.3f}", "p", "", ""),
        ("Table 2", "rounded", "z", f"{round(z, 2) + math.copysign(0.01, z - round(z, 2)):.2f}", "statistic", "", ""),
        ("Results", "misprinted", "z", "1.11", "statistic", f"{z:.3f}", "A digit slipped."),
        ("Results", "wrong", "z", "77.70", "statistic", "", ""),
    ]
    rows = [
        {"where": where, "term": term, "statistic": statistic, "printed": printed, "column": column}
        | {"expected": expected, "reason": reason, "analysis": "result1", "row": "trial"}
        for where, term, statistic, printed, column, expected, reason in values
    ]
    rows.append({"where": "Methods", "term": "excluded", "statistic": "n", "printed": "9", "kind": "no_data"})
    rows[-1]["note"] = "They are not in the files."
    table = pd.DataFrame(rows).reindex(columns=[*COLUMNS.split(","), "reason", "note"]).assign(relation="=")
    table.to_csv(file, index=False)
    return file


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, trials = tmp_path_factory.mktemp("page"), lab_trials()
    model = rlmem.mixed_model("old ~ trial * rt + (1 | id)", trials, family="binomial")
    slopes = rlmem.regression("rt ~ trial * points", trials)
    report = rlmem.make_report({"Memory": model, "Speed": slopes}, labels=LABELS)
    figure = report.figures["result1.figure"]
    z, p = model.table.set_index("term").loc["trial", ["statistic", "p"]]
    report = replace(
        report,
        findings=[Finding("People slow down.", "result2", "trial")],
        sections=[Section("Models", "Filler.\n\n" * 200, ["result1", "result1.figure"], ["result2"])],
        figures={
            "result1.figure": replace(
                figure, panels=[replace(figure.panels[0], title=f"({letter})") for letter in "ABC"]
            )
        },
        comparison=compare(published(folder / "published.csv", z, p), {"result1": model}),
    )
    (folder / "report.html").write_text(page_of(report), encoding="utf-8")
    return folder / "report.html", z


@pytest.fixture(params=WIDTHS)
def page(request, site, browser):
    with opened(browser, site[0], request.param) as page:
        yield page


def in_view(page, selector):
    box = page.locator(selector).bounding_box()
    return box is not None and -1 <= box["y"] < page.viewport_size["height"]


def clipboard(page):
    """What pasting gives, as HTML and as plain text."""
    page.evaluate(
        """addEventListener("paste", (event) => {
          window.pasted = ["text/html", "text/plain"].map((kind) => event.clipboardData.getData(kind));
          event.preventDefault();
        })"""
    )
    page.focus("#find")
    page.keyboard.press("ControlOrMeta+V")
    return page.wait_for_function("window.pasted").json_value()


def test_the_contents_are_one_tap_or_key_away(page):
    assert in_view(page, "#outcome") and in_view(page, ".tally")
    page.locator("#provenance").scroll_into_view_if_needed()
    if page.viewport_size["width"] < 1248:
        page.click("#to-contents")
    page.locator("#contents a, dialog a").filter(has_text="What was dropped").locator("visible=true").last.click()
    assert in_view(page, "#dropped")
    page.keyboard.press("c")
    page.locator("dialog").get_by_text("Findings").click()
    assert in_view(page, "#summary") and not page.is_visible("dialog")
    page.type("#find", "c")
    assert not page.is_visible("dialog")


def test_no_table_hides_its_test_or_its_rows_names(page):
    assert hidden_tests(page) == []


def test_each_count_shows_its_own_rows_with_their_reasons(page):
    reasons = {
        "close": "within one unit of the last printed digit",
        "explained": "A digit slipped.",
        "differs": "No known reason",
        "no data": "They are not in the files.",
    }
    rows = page.locator("#all-values tbody tr:visible")
    for verdict, reason in reasons.items():
        page.locator(".tally a", has_text=verdict).click()
        (text,) = rows.all_inner_texts()
        assert reason in text and in_view(page, "#all-values")
    page.locator(".tally a", has_text="match").click()
    assert rows.count() == 2


def test_a_search_finds_what_was_meant(site, browser):
    file, z = site
    expected = {
        "Table 1": ["AI × PE"],
        "table 2": ["rounded"],
        "close": ["rounded"],
        "closely": ["closely related"],
        "AI × PE": ["AI × PE"],
        "ai*pe": ["AI × PE"],
        "z = 1.11": ["misprinted"],
        "z(12)=77.7": ["wrong"],
        "p = 1.11": [],
        "no data": ["excluded"],
        "results explained": ["misprinted"],
        f"{z:.3f} Table 1".replace("-", "−"): ["AI × PE"],
    }
    with opened(browser, file) as page:
        assert {query: [row.partition(":")[0] for row in found(page, query)] for query in expected} == expected


def test_a_link_to_a_folded_result_works_every_time(page):
    for _ in range(2):
        page.get_by_text("See the result").click()
        assert page.locator("#r-result2 table").first.is_visible()
        page.click("#r-result2 > summary")
        assert not page.locator("#r-result2 table").first.is_visible()


def test_a_statistic_can_be_selected(page):
    box = page.locator(".evidence").evaluate("item => [...item.getClientRects()].findLast(box => box.width).toJSON()")
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["left"] + 1, middle)
    page.mouse.down()
    page.mouse.move(box["right"] - 1, middle, steps=4)
    page.mouse.up()
    selected = page.evaluate("String(getSelection())").strip()
    assert len(selected) > 2 and selected in page.text_content(".evidence")


def test_a_sentence_is_copied_with_its_italics(page):
    sentence = page.locator("#r-result1 .sentences li").first
    sentence.get_by_role("button").click()
    html, text = clipboard(page)
    assert text == sentence.locator(".sentence").text_content()
    assert "<i>p</i> " in html and "Copy" not in html


def test_a_table_is_copied_with_its_rules_and_as_cells(page, site):
    page.locator("#r-result1").get_by_text("Copy table").first.click()
    html, text = clipboard(page)
    cells = [line.split("\t") for line in text.splitlines()]
    assert cells[0] == ["Term", "Log odds", "SE", "Odds ratio", "95% CI of OR", *cells[0][5:-1], "p"]
    assert (cells[2][0], float(cells[2][5])) == ("'=Trial (at Response time = 0)", round(site[1], 2))
    assert html.count("<tr>") == 5 and "border-bottom" in html and "<i>Note. </i>Participants: 12." in html


def test_a_whole_figure_is_saved(page):
    files = {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            page.get_by_text(f"Save as {kind}").click()
        assert download.value.suggested_filename == f"result1.figure.{kind.lower()}"
        files[kind] = download.value.path().read_bytes()
    svg = ElementTree.fromstring(files["SVG"])
    assert {"A", "B", "C"} <= {text.strip().strip("()") for text in svg.itertext()}
    points = [float(svg.get(side).removesuffix("pt")) for side in ("width", "height")]
    assert struct.unpack(">II", files["PNG"][16:24]) == pytest.approx([side * 300 / 72 for side in points], abs=1)


def test_the_page_names_no_file_that_stays_behind(site):
    assert not [name for name in ("tables/", "failures.txt", ".csv") if name in site[0].read_text(encoding="utf-8")]
