"""What every report must do in a real browser."""

from contextlib import contextmanager

from rlmem.report.export.html import render
from rlmem.report.figures.pictures import draw_figures

PHONE = {"width": 360, "height": 740}


@contextmanager
def opened(browser, file):
    """The page at a phone's width. On leaving: no overflow even when unfolded, no errors, no requests."""
    page = browser.new_page(viewport=PHONE)
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    yield page
    page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)")
    targets = "[...document.links].map(link => decodeURIComponent(link.hash.slice(1)))"
    assert page.evaluate(f"{targets}.filter(name => !document.getElementById(name))") == []
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    page.close()


def page_of(report):
    return render(report, draw_figures(report, jobs=1, manuscript=False)[0])
