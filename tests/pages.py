"""What every report must do in a real browser."""

import re
from contextlib import contextmanager

from rlmem.report.export.html import render
from rlmem.report.figures.pictures import draw_figures

PHONE = {"width": 360, "height": 740}


@contextmanager
def opened(browser, file, width=PHONE["width"]):
    """The page, by default on a phone. On leaving: no overflow even when unfolded, no errors, no requests."""
    page = browser.new_page(viewport=PHONE | {"width": width})
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    yield page
    page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)")
    targets = "[...document.links].map(link => decodeURIComponent(link.hash.slice(1)))"
    assert page.evaluate(f"{targets}.filter(name => !document.getElementById(name))") == []
    assert errors == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [file.as_uri()]
    page.close()


def hidden_tests(page):
    """The tables in which a test's statistic or p is out of view, or whose rows lose their names once scrolled."""
    return page.evaluate(
        """() => {
          document.querySelectorAll("details").forEach((item) => (item.open = true));
          return [...document.querySelectorAll(".scroll")].filter((box) => {
            const frame = box.getBoundingClientRect();
            const inView = (cell) => {
              const { left, right } = cell.getBoundingClientRect();
              return left >= frame.left - 1 && right <= frame.right + 1;
            };
            const tests = [...box.querySelectorAll("th")].filter((cell) => /^[ztFp]$/.test(cell.textContent));
            const shown = tests.every(inView);
            box.scrollLeft = box.scrollWidth;
            return !shown || ![...box.querySelectorAll("td:first-child")].every(inView);
          }).map((box) => box.ariaLabel);
        }"""
    )


def found(page, query):
    """The text of each printed value that a search finds."""
    page.fill("#find", query)
    return page.locator("#all-values tbody tr:not([hidden])").all_inner_texts()


def text_of(file):
    """A page's source without the italics of its symbols, so that a statistic can be looked for."""
    return re.sub("</?i>", "", file.read_text(encoding="utf-8"))


def page_of(report):
    return render(report, draw_figures(report, jobs=1, manuscript=False)[0])
