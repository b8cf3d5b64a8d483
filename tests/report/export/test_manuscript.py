import re

import docx
import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import NAMES, append, command, contents, lab_trials, with_correction
from rlmem.core.result import Scale
from rlmem.report.export.blocks import TEXT_WIDTH, strips
from rlmem.report.text import tables

TASK = {"participant": "id", "trial": "trial", "options": ["left", "right"], "choice": "chosen", "outcome": "points"}
AWKWARD = ["a", r"b \input{x} 50% & $_#", "c [<5 s]\x07", "=d+1"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The whole pipeline on DataFrames, with no study file."""
    trials = lab_trials().assign(kind=AWKWARD * 240)
    fit = rlmem.fit_learning(trials, "rstd", TASK)
    joined = rlmem.join(trials, fit.details["trials"].query("id != 'anna'"), ["id", "trial"])
    memory = rlmem.mixed_model("old ~ abs(pe) + kind + (1 | id)", joined.table, family="binomial")
    results = {
        "Learning": fit,
        "Join": joined,
        "Memory": memory,
        "Speed": rlmem.t_test(trials, "rt", mu=1.05, participant=False),
    }
    report = rlmem.make_report(results, labels={"abs(pe)": "Surprise α"})
    out = tmp_path_factory.mktemp("out")
    rlmem.save_report(report, out)
    return report, memory, out


def test_word_has_the_numbers_and_the_users_text(saved):
    _, memory, out = saved
    table = next(
        table for table in docx.Document(out / "manuscript/tables.docx").tables if table.cell(0, 1).text == "Log odds"
    )
    rows = {row.cells[0].text: [cell.text for cell in row.cells[1:]] for row in table.rows}
    assert float(rows["Surprise α"][2]) == pytest.approx(np.exp(memory.table.estimate[1]), abs=5e-4)
    assert any(AWKWARD[1] in name for name in rows)


def test_latex_has_no_command_of_the_users(saved):
    latex = (saved[2] / "manuscript/result3.tex").read_text(encoding="utf-8")
    assert r"b \textbackslash{}input\{x\} 50\% \& \$\_\#" in latex
    assert r"Surprise $\alpha$" in latex
    assert r"\input" not in latex
    assert latex.isascii()


def test_each_test_has_an_apa_sentence(saved):
    sentences = (saved[2] / "manuscript/sentences.txt").read_text(encoding="utf-8")
    assert re.search(
        r"increased significantly with Surprise α, OR = [\d.]+, 95% CI \[[\d.]+, [\d.]+\], t\([\d.]+\) = [\d.]+, p <",
        sentences,
    )
    rt = lab_trials().rt
    assert f"t(959) = {(rt.mean() - 1.05) / rt.sem():.2f}, p = ." in sentences
    assert ", d = " in sentences


def test_one_word_file_has_everything_in_the_order_of_a_paper(saved):
    document = docx.Document(saved[2] / "manuscript/manuscript.docx")
    parts = [each.text for each in document.paragraphs if each.style.name == "Heading 1"]
    assert parts == ["Methods", "Results", "Tables", "Figures", "References"]
    text = "\n".join(each.text for each in document.paragraphs)
    before, _, floats = text.partition("\nTables\n")
    mentioned = list(dict.fromkeys(re.findall(r"(?:Table|Figure) \d+", before)))
    assert sorted(mentioned, key=lambda name: name[0] == "F") == re.findall(r"^(?:Table|Figure) \d+$", floats, re.M)
    assert "(RSTD) learning model (Niv et al., 2012)" in before and "Niv, Y., Edlund" in floats
    assert "Simonsohn" not in text
    assert len(document.inline_shapes) == len(saved[0].figures)
    (memory,) = (each for each in document.paragraphs if "increased significantly with Surprise" in each.text)
    assert {"OR", "t", "p"} <= {run.text for run in memory.runs if run.italic}


def test_the_latex_twin_says_what_the_word_file_says(saved):
    document = docx.Document(saved[2] / "manuscript/manuscript.docx")
    latex = (saved[2] / "manuscript/manuscript.tex").read_text(encoding="utf-8")
    prose = re.sub(
        r"\\begin\{longtable\}.*?\\end\{longtable\}", "", latex.partition(r"\section*{Methods}")[2], flags=re.S
    )
    number = r"\d*\.\d+(?![\d.]|in\b)"
    assert re.findall(number, prose) == re.findall(number, " ".join(each.text for each in document.paragraphs))
    assert latex.count(r"\begin{longtable}") == len(document.tables)
    assert r"\input" not in latex
    assert all((saved[2] / "manuscript" / name).exists() for name in re.findall(r"\\fitted\{([\w.]+)\}", latex))


def test_a_table_too_wide_for_the_page_continues_with_its_rows_names():
    columns = {f"measure{number}": [1234.5678] for number in range(20)}
    table = tables.printed(pd.DataFrame({"term": ["x"], **columns}), str, Scale())
    parts = strips(table)
    assert len(parts) > 1
    assert all(part.columns[0] == 0 and sum(part.widths) <= TEXT_WIDTH + 1e-9 for part in parts)
    assert [column for part in parts for column in part.columns[1:]] == list(range(1, 21))


def test_an_analysis_named_manuscript_keeps_its_table(lab, tmp_path):
    append(lab / "study.toml", '[analyses.manuscript]\nkind = "describe"\ndata = "memory"\ncolumns = "rt"')
    rlmem.run_study(lab / "study.toml", tmp_path / "out")
    assert r"\documentclass" in (tmp_path / "out/manuscript/manuscript.tex").read_text(encoding="utf-8")
    assert r"\begin{table}" in (tmp_path / "out/manuscript/manuscript.table.tex").read_text(encoding="utf-8")


def test_figures_come_as_pdf_and_svg_and_nothing_shared_has_an_id(saved):
    report, _, out = saved
    files = contents(out)
    assert files["manuscript/result3.figure.pdf"].startswith(b"%PDF")
    assert b"<svg" in files["manuscript/result3.figure.svg"]
    shared = [report._repr_html_(), *(text.decode() for name, text in files.items() if name.endswith((".tex", ".txt")))]
    assert not re.findall(rf"\b({'|'.join(NAMES)})\b", re.sub(r"base64,[\w+/=]+", "", " ".join(shared)))


def test_saved_results_render_again_to_the_same_files(lab, tmp_path):
    with_correction(lab)
    rlmem.run_study(lab / "study.toml", tmp_path / "first")
    (lab / "raw/memory.csv").unlink()
    run = command("render", tmp_path / "first/results.json", "--out", tmp_path / "again")
    assert (run.returncode, run.stderr) == (0, "")
    assert contents(tmp_path / "again") == contents(tmp_path / "first")
    assert len(pd.read_csv(tmp_path / "again/tables/trials.csv")) == 960


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "cannot be read"),
        ("[]", "not written by rlmem"),
        ('{"rlmem_results": 3, "outputs": []}', "newer"),
        ('{"rlmem_results": 1, "outputs": []}', "damaged"),
    ],
)
def test_other_json_is_refused(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.load_results(tmp_path)
