"""Every analysis and plot is run on marked IDs, and every output that may be shared is searched for them."""

import html
import io
import json
import re
import tomllib
import zipfile
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pytest

import rlmem
from lab import NAMES, contents, lab_trials
from rlmem.report.analyses import all_analyses
from rlmem.report.figures.building import PLOTS
from rlmem.report.figures.canvas import drawing
from rlmem.report.privacy import shareable
from rlmem.report.storage import to_json

STUDY = Path(__file__).with_name("every_analysis.toml").read_text(encoding="utf-8")
# Neither kind gives itself away by its spelling, nor does the name of their column.
MARKED = {"names": [f"Zz{name} Qq" for name in NAMES], "numbers": [739_001 + 17 * number for number in range(12)]}
OWN_PANEL = """
def everything(ax, data, fit):
    for line, table in enumerate([data, fit.table, *fit.details.values()]):
        ax.text(0, line / 9, table.head(30).to_csv().replace("\\n", " "), size=1, in_layout=False)
    ax.text(0, 1, repr(vars(fit)).replace("\\n", " "), size=1, in_layout=False)
"""


def study_text(ids):
    text = STUDY
    for word, value in {"FIRST": ids[0], "SECOND": ids[1], "LAST": ids[-1]}.items():
        text = text.replace(f"QUOTED_{word}", json.dumps(value)).replace(word, str(value))
    return text


def only_svg():
    draw = drawing.draw
    return mock.patch.object(drawing, "draw", lambda figure, formats, stamp: draw(figure, [], stamp))


@pytest.fixture(scope="module", params=MARKED)
def run(request, tmp_path_factory):
    ids, folder = MARKED[request.param], tmp_path_factory.mktemp("marked")
    trials = lab_trials().assign(code=lambda rows: rows.id.map(dict(zip(NAMES, ids, strict=True))))
    trials = trials.assign(side=(trials.id < "gus").map({True: "east", False: "west"})).drop(columns="id")
    (folder / "raw").mkdir()
    for code, rows in trials.groupby("code"):
        rows.drop(columns=["old", "rt"]).to_csv(folder / "raw" / f"learning_{code}.csv", index=False)
    trials[trials.code != ids[5]][["code", "trial", "old", "rt"]].to_csv(folder / "raw/memory.csv", index=False)
    (folder / "study.toml").write_text(study_text(ids), encoding="utf-8")
    (folder / "panels.py").write_text(OWN_PANEL, encoding="utf-8")
    with nullcontext() if request.param == "names" else only_svg():  # each plot is drawn in every format once
        report = rlmem.run_study(folder / "study.toml", folder / "out", jobs=1, robustness=True)
    return ids, folder, report


def found_in(text, ids):
    """Each ID that is in the text, and is not the decimals of a number, with the words around it."""
    return re.findall(rf".{{0,50}}(?<![\d.])(?:{'|'.join(str(code).split()[0] for code in ids)}).{{0,30}}", text)


def shared_texts(out):
    """A PDF or PNG is drawn from the same panels as the SVG beside it."""
    texts = {}
    for name, content in contents(out).items():
        if name.endswith(".docx"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            content = b" ".join(archive.read(part) for part in archive.namelist() if part.endswith(".xml"))
        if not name.startswith(("tables/", "results.json")) and not name.endswith((".pdf", ".png")):
            texts[name] = html.unescape(re.sub(r'base64,[^"]+', "", f"{name} {content.decode()}"))
    return texts


def test_the_study_has_every_analysis_and_plot():
    study = tomllib.loads(study_text(NAMES))
    needs_r = {"compare_engines"}
    kinds = {analysis["kind"] for analysis in study["analyses"].values()}
    assert {kind for kind, analysis in all_analyses().items() if analysis.in_study} - needs_r <= kinds
    assert set(PLOTS) <= {plot["kind"] for figure in study["figures"].values() for plot in figure["panels"]}


def test_no_id_leaves_a_study(run):
    ids, folder, _ = run
    assert found_in((folder / "out/tables/dummies.csv").read_text(encoding="utf-8"), ids)
    texts = shared_texts(folder / "out")
    assert {"report.html", "manuscript/tables.docx", "manuscript/dummies.tex", "figures/data.a.svg"} <= set(texts)
    assert {name: found for name, text in texts.items() if (found := found_in(text, ids))} == {}


def test_every_result_has_a_plot_and_no_id_is_in_it(run):
    ids, _, report = run
    leaks = {}
    for name, entry in report.entries.items():
        if entry.result.table.select_dtypes("number").empty:
            continue
        picture = io.StringIO()
        rlmem.plot(entry.result, participant=["code", "copy"]).savefig(picture, format="svg")
        if found := found_in(re.sub(r'base64,[^"]+', "", picture.getvalue()), ids):
            leaks[name] = found[:3]
    assert leaks == {}


def test_every_work_that_a_method_cites_is_in_the_references(run):
    latex = (run[1] / "out/manuscript/manuscript.tex").read_text(encoding="utf-8")
    text, _, references = latex.partition(r"\section*{References}")
    cited = set(re.findall(r"[(;] ?([A-Z][a-zA-Z]+)[^();\d]*, ((?:19|20)\d\d)[);]", text))
    assert cited and cited == set(re.findall(r"^\S+ ([A-Z][a-zA-Z]+),.*?\((\d{4})\)", references, re.MULTILINE))


def test_no_id_leaves_make_report(run):
    ids, folder, report = run
    results = {name: entry.result for name, entry in report.entries.items() if not name.startswith("robustness")}
    with only_svg():
        rlmem.save_report(rlmem.make_report(results, participant=["code", "copy", "source"]), folder / "made", jobs=1)
    assert {name: found for name, text in shared_texts(folder / "made").items() if (found := found_in(text, ids))} == {}


def test_no_id_leaves_the_report_of_a_single_result(run):
    """Alone, a result has no other that lists the participants for it."""
    ids, _, report = run
    leaks = {}
    for name, entry in report.entries.items():
        alone = rlmem.make_report({"Result": entry.result}, participant=["code", "copy", "source"])
        shown = json.loads(to_json(shareable(alone), [])) | {"pseudonyms": None}
        if found := found_in(json.dumps(shown), ids):
            leaks[name] = found[:3]
    assert leaks == {}
