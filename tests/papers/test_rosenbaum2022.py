import os
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import command, contents
from loopback import serving
from pages import found, hidden_tests, opened
from rlmem.papers import catalogue

PAPER = catalogue.FOLDER / "rosenbaum2022"
SOURCE = tomllib.loads((PAPER / "source.toml").read_text(encoding="utf-8"))
AUTHORS_OUTPUT = ["AlphaPos", "AlphaNeg", "Beta_TDRS", "RPE", "AbsRPE", "PositiveRPE"]


@pytest.fixture(scope="module")
def data(shared, tmp_path_factory):
    """Only the pinned files, without the authors' model output, and with IDs like those of a real download."""
    folder = tmp_path_factory.mktemp("data")
    for name in SOURCE["sha256"]:
        (folder / name).parent.mkdir(exist_ok=True)
        text = (shared / "data/rosenbaum2022" / name).read_bytes()
        (folder / name).write_bytes(text.replace(b'\n"p', b'\n"WORKER').replace(b"\np", b"\nWORKER"))
    trials = folder / "data_Exp1/MemDF.csv"
    pd.read_csv(trials).drop(columns=AUTHORS_OUTPUT).to_csv(trials, index=False)
    return folder


@pytest.fixture(scope="module")
def out(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    run = command("reproduce", "rosenbaum2022", "--data", data, "--out", folder)
    assert (run.returncode, run.stderr) == (0, "")
    return folder


def test_every_number_that_the_data_can_give_is_accounted_for(out, shared):
    comparison = pd.read_csv(out / "comparison.csv", dtype={"printed": str})
    published = pd.read_csv(shared / "papers/rosenbaum2022/published.csv", dtype=str)
    assert list(comparison) == ["id", "printed", "computed", "verdict", "note"]
    assert comparison[["id", "printed"]].equals(published[["id", "printed"]])
    assert (comparison.verdict == "no_data").equals(published.kind == "no_data")
    assert comparison.verdict.isin(["match", "close", "explained"]).sum() == 490
    assert (comparison.verdict == "explained").sum() <= 35
    computed = comparison.set_index("id").computed.round(2)
    assert computed["exp1.memory.ai_x_abs_pe_x_valence.z"] == 3.45
    assert computed["exp2.memory.ai_x_abs_pe_x_valence.z"] == 2.17


def test_each_printed_number_keeps_its_verdict(out):
    pinned = pd.read_csv(Path(__file__).with_name("rosenbaum2022_verdicts.csv"), index_col="id").verdict
    verdicts = pd.read_csv(out / "comparison.csv", index_col="id").verdict
    assert verdicts.to_dict() == pinned.to_dict()
    assert pinned.value_counts().to_dict() == {"match": 445, "explained": 33, "close": 12, "no_data": 11}


def test_no_difference_changes_a_conclusion_and_the_manual_counts_what_each_value_rests_on(out):
    comparison = rlmem.load_results(out).comparison
    assert not comparison.changes_conclusion.any()
    manual = (Path(__file__).parents[2] / "docs/rosenbaum2022.md").read_text(encoding="utf-8")
    for basis, number in comparison.basis[comparison.verdict != "no_data"].value_counts().items():
        assert f"| `{basis}` | {number} |" in manual


def test_our_prediction_errors_are_the_authors(out, shared):
    keys = ["SubjectNumber", "TrialNum"]
    both = pd.read_csv(out / "tables/trials.csv").merge(
        pd.read_csv(shared / "data/rosenbaum2022/data_Exp1/MemDF.csv"), on=keys
    )
    assert len(both) == 11309
    np.testing.assert_allclose(both.pe, both.RPE, atol=1e-4)


def test_our_simulations_agree_with_the_authors(out):
    table1 = pd.read_csv(out / "tables/table1.csv")
    # Four standard errors of a correlation, on Fisher's scale, for 500 people.
    assert (np.arctanh(table1.our_r) - np.arctanh(table1.saved_r)).abs().max() < 4 / np.sqrt(497)
    checks = pd.read_csv(out / "tables/checks.csv")
    assert checks.our_rstd.corr(checks.saved_rstd) > 0.98


def test_crowd_worker_ids_reach_no_output(out):
    assert not [name for name, content in contents(out).items() if b"WORKER" in content]


def test_the_page_works_on_a_phone_and_finds_a_printed_number(out, browser):
    assert (out / "report.html").stat().st_size < 5_000_000
    with opened(browser, out / "report.html") as page:
        assert "z = 3.45" in page.inner_text(".findings li")
        text = page.text_content("main")
        assert all(f"Appendix figure {number}." in text for number in range(1, 16))
        assert all(f"Figure {number}." in text for number in range(2, 7))
        page.fill("#find", "−3.82")
        (row,) = page.locator("#all-values tbody tr:visible").all()
        assert "-3.520" in row.inner_text()
        row.get_by_role("link").click()
        assert page.locator("#r-ai_two_lines table").first.is_visible()


@pytest.mark.parametrize("width", [390, 1200, 1400])
def test_the_outcome_comes_first_and_no_table_hides_its_test(out, browser, width):
    with opened(browser, out / "report.html", width) as page:
        assert page.inner_text("#outcome").startswith("6 of the 7 claims are supported; of the paper’s 501 printed")
        tally = page.locator(".tally").bounding_box()
        assert tally["y"] + tally["height"] < page.viewport_size["height"]
        assert hidden_tests(page) == []


def test_a_search_finds_the_papers_own_rows(out, browser):
    published = pd.read_csv(PAPER / "published.csv")
    verdicts = pd.read_csv(out / "comparison.csv").verdict
    with opened(browser, out / "report.html") as page:
        assert len(found(page, "Table 1")) == (published["where"] == "Table 1").sum()
        assert len(found(page, "close")) == (verdicts == "close").sum()
        assert len(found(page, "AI × PE")) == published.term.str.contains("AI x PE").sum()
        assert len(found(page, "z = 3.45")) == ((published.statistic == "z") & (published.printed == 3.45)).sum() > 0
        assert "is.na" not in page.text_content("main")


def test_nothing_is_wider_than_a4_paper(out, browser):
    page = browser.new_page(viewport={"width": 680, "height": 900})
    page.goto((out / "report.html").as_uri())
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    page.close()


@pytest.mark.whole_example
def test_changed_data_give_other_verdicts(data, tmp_path):
    changed = shutil.copytree(data, tmp_path / "data")
    trials = pd.read_csv(changed / "data_Exp1/MemDF.csv")
    trials["RespOld"] = np.random.default_rng(0).permutation(trials.RespOld)
    trials[trials.SubjectNumber != 5].to_csv(changed / "data_Exp1/MemDF.csv", index=False)
    run = command("reproduce", "rosenbaum2022", "--data", changed, "--out", tmp_path / "out")
    assert (run.returncode, run.stderr) == (1, "")
    assert "Not supported: People better remembered" in run.stdout
    verdicts = rlmem.load_results(tmp_path / "out").comparison.set_index("id").verdict
    assert verdicts["exp1.memory.ai_x_abs_pe_x_valence.z"] == "differs"
    assert verdicts["exp2.memory.abs_pe.or"] == "match"


def test_the_pinned_checksums_are_the_manifests(shared):
    manifest = pd.read_csv(shared / "data/rosenbaum2022/manifest.csv").set_index("path").upstream_sha256
    assert SOURCE["sha256"] == manifest[list(SOURCE["sha256"])].to_dict()


def test_without_data_a_failed_download_is_an_error_and_nothing_is_written(tmp_path):
    with serving(dict.fromkeys(SOURCE["sha256"], b"not the file")) as (address, requested):
        environment = os.environ | {"RLMEM_MIRROR": address, "RLMEM_DATA": str(tmp_path / "cache")}
        run = command("reproduce", "rosenbaum2022", "--out", tmp_path / "out", env=environment)
    assert run.returncode == 2
    assert set(requested) == {next(iter(SOURCE["sha256"]))}
    assert all(part in run.stderr for part in ["checksum", *SOURCE["sha256"], str(tmp_path / "cache")])
    assert contents(tmp_path) == {}
