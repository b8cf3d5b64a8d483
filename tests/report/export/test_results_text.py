"""The Results of a manuscript read as a paper's do."""

import docx
import numpy as np
import pytest

import rlmem
from lab import append, lab_trials, make_lab
from rlmem.report.figures.building import _explanations
from rlmem.report.panel import Panel
from rlmem.report.text.names import Names
from rlmem.report.text.prose.results import sentences_of

SLOW = """
[analyses.slow]
title = "Slowness"
kind = "t_test"
data = "learning"
columns = "points"
where = 'trial > 20 & left != "pink"'
"""


def test_the_results_hold_no_log_lines_and_no_stubs(tmp_path):
    lab = make_lab(tmp_path / "lab")
    append(lab / "study.toml", SLOW)
    rlmem.run_study(lab / "study.toml", lab / "out", jobs=1)
    paper = docx.Document(lab / "out/manuscript/manuscript.docx")
    texts = [paragraph.text for paragraph in paper.paragraphs]
    assert not [text for text in texts if "Kept " in text or "looks for" in text or ": figure" in text]
    assert "This rests on " in next(text for text in texts if text.startswith("Slowness. Mean"))
    assert any(text.startswith("recognition. ") and " and Figure " in text for text in texts)
    assert "240 of 960" in [cell.text for cell in paper.tables[0].column_cells(1)]


def test_d_prime_has_a_sentence_for_each_condition():
    trials = lab_trials().assign(half=np.where(lab_trials().trial > 40, "late", "early"))
    result = rlmem.d_prime(trials, participant="id", item="points", response="old", by="half")
    early, late = (sentence.text for sentence in sentences_of(result, Names({}, result)))
    hits = trials.query("half == 'late' and points == 1").groupby("id").old.mean()
    assert early.startswith("Across 12 participants in early, ")
    assert f"in late, the mean hit rate was {hits.mean():.2f} (SD = {hits.std():.2f})" in late


@pytest.mark.parametrize("analysis", [rlmem.anova, lambda fit: rlmem.equivalence_test(fit, bounds=1)])
def test_what_follows_a_model_counts_its_participants(analysis):
    assert analysis(rlmem.mixed_model("rt ~ left + (1 | id)", lab_trials())).summary["participants"] == 12


def test_a_caption_takes_the_panels_in_order():
    notes = [("All.", "Bars."), ("All.", "Lines."), ("All.", "Lines."), ("All.", "Dots.")]
    assert _explanations([Panel([], notes=own) for own in notes]) == ["All.", "A: Bars.", "B, C: Lines.", "D: Dots."]
